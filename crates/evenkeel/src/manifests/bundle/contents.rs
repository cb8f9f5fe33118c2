//! Sorts an install's objects into a ClusterServiceVersion, and what goes beside it.

use evenkeel_core::install::container::{OLM_SERVICE, set_variable};
use evenkeel_core::install::olm_bundle::{self, OLDEST_KUBERNETES};
use evenkeel_core::olm::{CSV_KIND, CSV_VERSION, GROUP};
use serde_json::{Value, json};

use super::webhooks::Admissions;
use crate::declaration::Operator;
use crate::error::{Error, require};
use crate::manifests::install::Install;
use crate::manifests::set::Parts;

/// Stands for the namespace. It is left only in a CRD's conversion, which OLM sets.
pub(super) const NAMESPACE: &str = "namespace-set-by-olm";

pub(super) struct Contents {
    pub csv: Value,
    pub objects: Vec<Value>,
}

impl Contents {
    pub fn new(
        operator: &Operator,
        install: &Install,
        csv: &str,
        version: &str,
    ) -> Result<Self, Error> {
        let parts = Parts::new(operator, install)?;
        check(install, &parts)?;
        let admissions = Admissions::new(operator, install, &parts)?;
        let Parts { access, mut crds, mut pods, own, .. } = parts;
        let (name, service) = (operator.spec.name(), operator.service());
        let (more_crds, own): (Vec<_>, Vec<_>) =
            own.into_iter().partition(|object| object["kind"] == "CustomResourceDefinition");
        crds.extend(more_crds);

        let mut cluster_rules = Vec::new();
        let mut objects = Vec::new();
        for mut object in access {
            match object["kind"].as_str() {
                Some("ClusterRole") => cluster_rules.extend(rules_of(&object)),
                // A CSV's own `permissions` would hold in every namespace.
                Some("Role") => {
                    let more = olm_bundle::namespace_rules(service, csv);
                    object["rules"] = rules_of(&object).chain(more).collect();
                    objects.push(object);
                }
                Some("RoleBinding") => objects.push(object),
                // OLM makes the account, the other binding and the Service.
                _ => {}
            }
        }
        let mut has_guard = false;
        for crd in &mut crds {
            if olm_bundle::entrust(crd, service, &admissions.entries()) {
                cluster_rules.extend(olm_bundle::cluster_rules(crd));
                has_guard = true;
            }
        }
        let deployment = deployment(pods.remove(0), service);
        objects.extend(pods.into_iter().chain(own));
        objects.iter_mut().for_each(|object| olm_bundle::unplace(object, NAMESPACE));
        objects.iter().try_for_each(check_kind)?;

        let csv = json!({
            "apiVersion": format!("{GROUP}/{CSV_VERSION}"),
            "kind": CSV_KIND,
            "metadata": {"name": csv},
            "spec": {
                "displayName": name,
                "version": version,
                "minKubeVersion": OLDEST_KUBERNETES,
                "installModes": install_modes(),
                "customresourcedefinitions": {"owned": Vec::from_iter(crds.iter().flat_map(owned))},
                "install": {"strategy": "deployment", "spec": {
                    "clusterPermissions": [{"serviceAccountName": name, "rules": cluster_rules}],
                    "deployments": [deployment],
                }},
                "webhookdefinitions": admissions.definitions(operator, install, has_guard),
            },
        });
        require(!json!([&csv, &objects]).to_string().contains(NAMESPACE), || {
            "a bundle cannot know its namespace: take it out of what Install is given, and have the \
             pods read it from the downward API"
                .into()
        })?;
        Ok(Self { csv, objects: [crds, objects].concat() })
    }
}

fn check(install: &Install, parts: &Parts) -> Result<(), Error> {
    require(install.namespace == NAMESPACE && !parts.pods.is_empty(), || {
        "a bundle needs Install::in_cluster, with the namespace that the closure is given".into()
    })?;
    require(!install.steers && !install.has_bundle_guard, || {
        "OLM installs no admission policy: leave out Install::steer and Install::bundle_guard"
            .into()
    })?;
    parts.custom_resources.iter().try_for_each(check_kind)
}

fn check_kind(object: &Value) -> Result<(), Error> {
    let kind = object["kind"].as_str().unwrap_or_default();
    require(olm_bundle::can_hold(kind), || {
        let name = &object["metadata"]["name"];
        format!("OLM cannot install the {kind} {name} from this bundle: leave it out")
    })
}

fn rules_of(role: &Value) -> impl Iterator<Item = Value> {
    role["rules"].as_array().into_iter().flatten().cloned()
}

fn deployment(mut deployment: Value, service: &str) -> Value {
    let name = deployment["metadata"]["name"].clone();
    let containers = deployment.pointer_mut("/spec/template/spec/containers");
    for container in containers.and_then(Value::as_array_mut).into_iter().flatten() {
        if container["name"] == name {
            set_variable(container, OLM_SERVICE, service);
        }
    }
    json!({"name": name, "label": deployment["metadata"]["labels"], "spec": deployment["spec"]})
}

/// OLM takes a conversion webhook in no other mode.
fn install_modes() -> Value {
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    json!(modes.map(|mode| json!({"type": mode, "supported": mode == "AllNamespaces"})))
}

/// What the CSV says of each version of `crd`.
fn owned(crd: &Value) -> impl Iterator<Item = Value> {
    let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    versions.filter(|version| version["served"] != false).map(|version| {
        json!({
            "name": crd["metadata"]["name"],
            "version": version["name"],
            "kind": crd["spec"]["names"]["kind"],
        })
    })
}
