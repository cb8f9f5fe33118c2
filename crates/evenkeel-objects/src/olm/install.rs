//! The objects that OLM makes of a bundle, so that the tools see them as in any other install.

use std::collections::BTreeMap;
use std::path::Path;

use evenkeel_core::guard;
use evenkeel_core::install::olm_bundle::{SHARED_FIELDS, converts};
use evenkeel_core::olm::{FIELD_MANAGER, OWNER_LABEL, service_of};
use evenkeel_core::registration::TargetKind;
use serde_json::{Value, json};

use super::csv::{
    CLUSTER_PERMISSIONS, Csv, DEFINITIONS, DEPLOYMENTS, Definition, PERMISSIONS, Permission,
    is_a_csv,
};
use crate::matching::NAME_LABEL;
use crate::object::{BadInput, Object};

const RBAC: &str = "rbac.authorization.k8s.io";
const CRD: &str = "CustomResourceDefinition";

/// The namespace that `csv` is taken to be installed in, unless the user has `named` one.
pub fn namespace_for<'a>(csv: &'a Object, named: Option<&'a str>) -> &'a str {
    named.or(csv.annotation("operatorframework.io/suggested-namespace")).unwrap_or("operators")
}

/// The `objects` in their order, as OLM leaves them, and then what it makes of each CSV among them. A
/// CSV's bundle is the objects in its folder, or all of them if it is the only one.
pub fn installed(
    mut objects: Vec<Object>,
    namespace: Option<&str>,
) -> Result<Vec<Object>, BadInput> {
    let csvs = Vec::from_iter(objects.iter().filter(|it| is_a_csv(it)).cloned());
    let mut by_folder = BTreeMap::<_, Vec<&mut Object>>::new();
    let key = |object: &Object| folder(object).filter(|_| csvs.len() > 1).map(Path::to_owned);
    for object in objects.iter_mut().filter(|_| !csvs.is_empty()) {
        by_folder.entry(key(object)).or_default().push(object);
    }
    let mut made = Vec::new();
    for object in &csvs {
        let maker = Maker { csv: Csv::read(object)?, namespace: namespace_for(object, namespace) };
        let bundle = by_folder.entry(key(object)).or_default();
        bundle.iter_mut().for_each(|object| maker.place(object));
        made.extend(maker.access());
        made.extend(maker.workloads());
        made.extend(maker.registrations(bundle));
    }
    objects.extend(made);
    Ok(objects)
}

struct Maker<'a> {
    csv: Csv<'a>,
    namespace: &'a str,
}

impl Maker<'_> {
    fn place(&self, object: &mut Object) {
        if object.row().is_some_and(|kind| kind.is_namespaced)
            && let Some(metadata) = object.value["metadata"].as_object_mut()
        {
            metadata.insert("namespace".into(), self.namespace.into());
        }
    }

    /// An object that is described at `origin` in the CSV, and so has the CSV's file, lines and waivers.
    fn object(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        origin: &str,
        mut body: Value,
    ) -> Object {
        let csv = self.csv.object;
        let mut annotations = csv.labels("/metadata/annotations");
        annotations.retain(|key, _| key.starts_with("evenkeel.dev/"));
        body["apiVersion"] = api_version.into();
        body["kind"] = kind.into();
        body["metadata"]["name"] = name.into();
        body["metadata"]["annotations"] = json!(annotations);
        body["metadata"]["labels"][OWNER_LABEL] = csv.name().into();
        let mut object = Object { file: csv.file.clone(), ..Object::live(body) };
        object.lines.extend(csv.line_of(origin).map(|line| (String::new(), line)));
        self.place(&mut object);
        object
    }

    fn access(&self) -> Vec<Object> {
        let mut objects = Vec::new();
        let version = &format!("{RBAC}/v1");
        for (kind, origin, permissions) in [
            ("Role", PERMISSIONS, &self.csv.permissions),
            ("ClusterRole", CLUSTER_PERMISSIONS, &self.csv.cluster_permissions),
        ] {
            for (at, Permission { service_account_name: account, rules }) in
                permissions.iter().enumerate()
            {
                let (name, origin) =
                    (&format!("{}-{at}", self.csv.object.name()), &format!("{origin}/{at}"));
                let binding = json!({
                    "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                    "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.namespace}],
                });
                objects.push(self.object("v1", "ServiceAccount", account, origin, json!({})));
                objects.push(self.object(version, kind, name, origin, json!({"rules": rules})));
                objects.push(self.object(
                    version,
                    &format!("{kind}Binding"),
                    name,
                    origin,
                    binding,
                ));
            }
        }
        objects
    }

    /// Each Deployment, with its Service and its APIServices.
    fn workloads(&self) -> Vec<Object> {
        let mut objects = Vec::new();
        for (at, deployment) in self.csv.deployments.iter().enumerate() {
            let (name, origin) = (&deployment.name, &format!("{DEPLOYMENTS}/{at}"));
            let body = json!({"metadata": {"labels": deployment.label}, "spec": deployment.spec});
            let workload = self.object("apps/v1", "Deployment", name, origin, body);
            let service = &service_of(name);
            let mut ports = BTreeMap::new();
            for (_, it) in self.csv.definitions.iter().filter(|(_, it)| it.deployment_name == *name)
            {
                ports.entry(it.container_port).or_insert_with(|| it.target_port());
            }
            for api in self.csv.api_services.iter().filter(|it| it.deployment_name == *name) {
                let port = api.container_port.unwrap_or(443);
                ports.entry(port).or_insert(port.into());
                let to = json!({"namespace": self.namespace, "name": service, "port": port});
                let (name, body) =
                    (format!("{}.{}", api.version, api.group), json!({"spec": {"service": to}}));
                objects.push(self.object(
                    &TargetKind::ApiService.api_version(),
                    "APIService",
                    &name,
                    origin,
                    body,
                ));
            }
            let entry = |(port, target): (u16, Value)| json!({"name": port.to_string(), "port": port, "targetPort": target});
            let ports = Vec::from_iter(ports.into_iter().map(entry));
            if !ports.is_empty() {
                let spec = json!({"selector": workload.labels("/spec/selector/matchLabels"), "ports": ports});
                objects.push(self.object("v1", "Service", service, origin, json!({"spec": spec})));
            }
            objects.push(workload);
        }
        objects
    }

    /// The configurations. The CRDs in `bundle` get their conversions, and those that it lacks a stand-in.
    fn registrations(&self, bundle: &mut [&mut Object]) -> Vec<Object> {
        let mut objects = Vec::new();
        for (at, (kind, definition)) in self.csv.definitions.iter().enumerate() {
            let origin = &format!("{DEFINITIONS}/{at}");
            if kind.is_admission() {
                objects.push(self.configuration(*kind, definition, origin));
                continue;
            }
            for name in &definition.conversion_crds {
                match bundle.iter_mut().find(|it| it.kind() == CRD && it.name() == name) {
                    Some(crd) => self.convert(crd, definition, origin),
                    None => {
                        let mut crd = self.stand_in(name, origin);
                        self.convert(&mut crd, definition, origin);
                        objects.push(crd);
                    }
                }
            }
        }
        objects
    }

    fn configuration(&self, kind: TargetKind, definition: &Definition, origin: &str) -> Object {
        let (name, written) = (&definition.generate_name, self.csv.object.at(origin));
        let mut entry = json!({"name": name, "clientConfig": self.client_config(definition)});
        for key in SHARED_FIELDS.into_iter().filter(|key| !written[key].is_null()) {
            entry[key] = written[key].clone();
        }
        // In the other modes OLM selects the namespaces that the admin has chosen.
        if !self.csv.supports("AllNamespaces") {
            let chosen = if self.csv.supports("OwnNamespace") { self.namespace } else { "default" };
            entry["namespaceSelector"] = json!({"matchLabels": {NAME_LABEL: chosen}});
        }
        let body = json!({"webhooks": [entry]});
        let mut object = self.object(&kind.api_version(), kind.row().name, name, origin, body);
        for key in SHARED_FIELDS {
            let line = self.csv.object.line_of(&format!("{origin}/{key}"));
            object.lines.extend(line.map(|line| (format!("/webhooks/0/{key}"), line)));
        }
        object
    }

    /// Nothing is known of it, so it is taken to be as the CSV needs it.
    fn stand_in(&self, name: &str, origin: &str) -> Object {
        let mut definitions = self.csv.object.items(DEFINITIONS).iter();
        let guard = definitions.find(|it| it["generateName"] == guard::NAME);
        let labels = guard.and_then(|it| it["objectSelector"]["matchLabels"].as_object());
        let body = json!({"metadata": {"labels": labels}, "spec": {"conversion": {"strategy": "Webhook"}}});
        self.object(&TargetKind::Crd.api_version(), CRD, name, origin, body)
    }

    /// Sets the conversion, and records what OLM had to change, as the API server would.
    fn convert(&self, crd: &mut Object, definition: &Definition, origin: &str) {
        if !crd.at("/spec").is_object() {
            return;
        }
        let mut changed = json!({"f:webhook": {}});
        if !converts(&crd.value) {
            changed["f:strategy"] = json!({});
        }
        let fields = json!({"f:spec": {"f:conversion": changed}});
        crd.value["metadata"]["managedFields"] =
            json!([{"manager": FIELD_MANAGER, "fieldsV1": fields}]);
        let versions = self.csv.object.items(&format!("{origin}/admissionReviewVersions"));
        crd.value["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {
            "clientConfig": self.client_config(definition),
            "conversionReviewVersions": versions,
        }});
    }

    fn client_config(&self, definition: &Definition) -> Value {
        json!({"service": {
            "namespace": self.namespace,
            "name": service_of(&definition.deployment_name),
            "port": definition.container_port,
            "path": definition.webhook_path.as_deref().unwrap_or("/"),
        }})
    }
}

fn folder(object: &Object) -> Option<&Path> {
    Path::new(object.file.as_deref()?).parent()
}
