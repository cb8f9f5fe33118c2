//! The objects that the sidecar needs beside its pod: an account, the least RBAC, the CRD guard.

use std::collections::BTreeSet;

use evenkeel_core::guard;
use evenkeel_core::install::rbac;
use evenkeel_core::registration::{ServiceRef, TargetKind};
use evenkeel_sidecar::Config;
use serde_json::{Value, json};

use super::draft::{Draft, Refusals, map, push, refusal, remove, set};
use super::site::{POD, Site};
use crate::hosting::account_of;
use crate::object::Object;

const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) fn grant(
    site: &Site<'_>,
    sidecar: &Config,
    draft: &mut Draft<'_>,
) -> Result<(), Refusals> {
    let (namespace, service) = (site.namespace(), &site.reference.name);
    let spec = sidecar.spec().map_err(|error| refusal(site.service, "", error))?;
    let (namespace_rules, cluster_rules) =
        (rbac::namespace_rules(&spec), rbac::cluster_rules(&spec));
    let (name, mut objects) = (format!("{service}-evenkeel"), Vec::new());

    let mut accounts = BTreeSet::new();
    for application in &site.applications {
        let account = account_of(application.workload.pod());
        if account == "default" {
            leave_default(site, application.object(), &name, draft);
        }
        if accounts.insert(if account == "default" { &name } else { account })
            && account == "default"
        {
            let mut account = default_account(site).unwrap_or_else(|| json!({}));
            let metadata = map(&mut account, "metadata");
            (metadata["name"], metadata["namespace"]) = (name.clone().into(), namespace.into());
            objects.push(object("v1", "ServiceAccount", account));
        }
    }
    let subjects = Vec::from_iter(accounts.into_iter().map(|account| subject(account, namespace)));
    let version = format!("{RBAC}/v1");
    for (kind, metadata, rules) in [
        ("Role", json!({"name": name, "namespace": namespace}), namespace_rules),
        (
            "ClusterRole",
            json!({"name": rbac::cluster_role_name(namespace, service)}),
            cluster_rules,
        ),
    ] {
        let role = json!({"apiGroup": RBAC, "kind": kind, "name": metadata["name"]});
        let binding = json!({"metadata": metadata, "roleRef": role, "subjects": subjects});
        objects.push(object(&version, kind, json!({"metadata": metadata, "rules": rules})));
        objects.push(object(&version, &format!("{kind}Binding"), binding));
    }
    if let Some(mut entry) = sidecar.guard() {
        entry.client_config.service =
            Some(ServiceRef::new(namespace, service, site.reference.port(), guard::PATH));
        let body = json!({"metadata": {"name": sidecar.crd_guard}, "webhooks": [entry]});
        let kind = TargetKind::Mutating;
        objects.push(object(&kind.api_version(), kind.row().name, body));
    }
    let first = site.applications[0].object();
    Refusals::unless_empty(objects.into_iter().filter_map(|o| draft.add(first, o).err()).collect())
}

/// Every pod in the namespace can have the default account, so it must not get the root's key.
fn leave_default(site: &Site<'_>, workload: &Object, account: &str, draft: &mut Draft<'_>) {
    let value = draft.change(workload, format!("runs as serviceaccount/{account}"));
    remove(value, POD, "serviceAccount");
    set(value, POD, "serviceAccountName", account);
    let namespace = site.namespace();
    let bindings =
        ["RoleBinding", "ClusterRoleBinding"].map(|kind| site.inventory.everywhere(kind));
    for binding in bindings.into_iter().flatten() {
        let is_default = |subject: &Value| {
            let home = subject["namespace"].as_str().unwrap_or(binding.namespace());
            (subject["kind"] == "ServiceAccount" && subject["name"] == "default")
                && ["", namespace].contains(&home)
        };
        if binding.items("/subjects").iter().any(is_default) {
            let value = draft.change(binding, format!("binds serviceaccount/{account} too"));
            let (new, subjects) = (subject(account, namespace), &value["subjects"]);
            if subjects.as_array().is_some_and(|subjects| !subjects.contains(&new)) {
                push(value, "subjects", new);
            }
        }
    }
    draft.warn(format!(
        "{} leaves the default ServiceAccount: give serviceaccount/{account} any role, pull \
         secret or cloud identity that it had from outside this input",
        workload.reference()
    ));
}

/// What the input gives the default account, such as pull secrets.
fn default_account(site: &Site<'_>) -> Option<Value> {
    let mut accounts = site.inventory.all("ServiceAccount", site.namespace());
    accounts.find(|account| account.name() == "default").map(|account| account.value.clone())
}

fn subject(account: &str, namespace: &str) -> Value {
    json!({"kind": "ServiceAccount", "name": account, "namespace": namespace})
}

fn object(api_version: &str, kind: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
    body
}
