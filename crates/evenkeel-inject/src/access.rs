//! The objects that the sidecar needs beside its pod: an account, the least RBAC and its
//! restraint, the CRD guard.

use std::collections::BTreeSet;

use evenkeel_core::guard;
use evenkeel_core::install::rbac;
use evenkeel_core::install::restraint::Restraint;
use evenkeel_core::install::steering::{self, Steerers};
use evenkeel_core::registration::{ServiceRef, TargetKind};
use evenkeel_core::spec::Spec;
use evenkeel_objects::{Binding, Workload, added_name, items};
use evenkeel_sidecar::Config;
use serde_json::{Value, json};

use crate::draft::{Draft, Refusals, map, push, refusal, remove, set};
use crate::group::Group;
use crate::sidecar::Sidecar;
use crate::site::{Application, Site};

const RBAC: &str = "rbac.authorization.k8s.io";

pub(crate) fn grant(
    group: &Group<'_>,
    sidecars: &[Sidecar],
    draft: &mut Draft<'_>,
) -> Result<(), Refusals> {
    let first = &group.sites[0];
    let own_account = added_name(&first.name);
    let mut objects = Vec::new();
    let on_default =
        Vec::from_iter(group.members().filter(|it| it.workload.spec.account() == "default"));
    for member in &on_default {
        leave_default(first, &member.workload, &own_account, draft);
    }
    if !on_default.is_empty() {
        // It keeps what the input gives the default account, such as pull secrets.
        let mut account =
            first.find("ServiceAccount", "default").map_or(json!({}), |it| it.value.clone());
        let metadata = map(&mut account, "metadata");
        metadata["name"] = own_account.clone().into();
        metadata["namespace"] = first.namespace().into();
        objects.push(object("v1", "ServiceAccount", account));
    }
    for (site, Sidecar { config, .. }) in group.sites.iter().zip(sidecars) {
        let spec =
            config.spec().map_err(|error| refusal(site.routes[0].service.object, "", error))?;
        let accounts = accounts(&site.applications, &own_account);
        objects.extend(restraint(site, &spec, &accounts));
        objects.extend(roles(site, &spec, &accounts));
        objects.extend(for_steering(site, &spec, &own_account));
        objects.extend(crd_guard(site, config));
    }
    let ahead_of = first.applications[0].object();
    Refusals::unless_empty(objects.into_iter().filter_map(|it| draft.add(ahead_of, it).err()))
}

/// Those that some applications' sidecars run as. `own_account` replaces the default one.
fn accounts<'a, 'o: 'a>(
    applications: impl IntoIterator<Item = &'a Application<'o>>,
    own_account: &'a str,
) -> Vec<&'a str> {
    let accounts = applications.into_iter().map(|it| it.workload.spec.account());
    let accounts = accounts.map(|it| if it == "default" { own_account } else { it });
    BTreeSet::from_iter(accounts).into_iter().collect()
}

fn restraint(site: &Site<'_>, spec: &Spec, accounts: &[&str]) -> Vec<Value> {
    let namespace = site.namespace();
    let restraint = Restraint { name: &site.name, namespace, accounts, is_library: false };
    restraint.objects(spec, |target| {
        let mut webhooks = site.webhooks().filter(|webhook| webhook.target() == *target);
        let rbac = &site.inventory.rbac;
        webhooks.any(|of| accounts.iter().all(|it| rbac.may_write(it, Some(namespace), &of.object)))
    })
}

/// The roles of one site's sidecars and their bindings.
fn roles(site: &Site<'_>, spec: &Spec, accounts: &[&str]) -> Vec<Value> {
    let namespace = site.namespace();
    let counted = site.applications.iter().filter(|it| it.workload.as_owner().deployment.is_some());
    let mut rules =
        rbac::namespace_rules(spec, &Vec::from_iter(counted.map(|it| it.object().name())));
    if site.applications.iter().any(|it| it.checks_route() && !it.may_proxy) {
        rules.push(json!({"apiGroups": [""], "resources": ["pods/proxy"], "verbs": ["get"]}));
    }
    let role = json!({"name": added_name(&site.name), "namespace": namespace});
    let cluster_role = json!({"name": rbac::cluster_role_name(namespace, &site.name)});
    let wide =
        bound_role("ClusterRole", cluster_role, rbac::cluster_rules(spec), accounts, namespace);
    [bound_role("Role", role, rules, accounts, namespace), wide].concat()
}

fn for_steering(site: &Site<'_>, spec: &Spec, own_account: &str) -> Vec<Value> {
    let steering = Vec::from_iter(site.applications.iter().filter(|it| it.tuning.steer));
    if steering.is_empty() {
        return Vec::new();
    }
    let namespace = site.namespace();
    let accounts = accounts(steering.iter().copied(), own_account);
    let rbac = &site.inventory.rbac;
    let mut old_accounts = steering.iter().map(|it| it.workload.spec.account());
    let may_patch_pods = old_accounts.all(|it| rbac.may_on_pods(it, namespace, "patch", "status"));
    let steerers = Steerers { name: &site.name, namespace, accounts: &accounts, may_patch_pods };
    let role = json!({"name": format!("{}-steer", added_name(&site.name)), "namespace": namespace});
    [steerers.policy(spec), bound_role("Role", role, steering::rules(spec), &accounts, namespace)]
        .concat()
}

/// A role of this `kind`, and its binding to the `accounts` in `namespace`.
fn bound_role(
    kind: &str,
    metadata: Value,
    rules: Vec<Value>,
    accounts: &[&str],
    namespace: &str,
) -> Vec<Value> {
    let subjects = Vec::from_iter(accounts.iter().map(|account| subject(account, namespace)));
    let role = json!({"apiGroup": RBAC, "kind": kind, "name": metadata["name"]});
    let binding = json!({"metadata": metadata, "roleRef": role, "subjects": subjects});
    let version = format!("{RBAC}/v1");
    vec![
        object(&version, kind, json!({"metadata": metadata, "rules": rules})),
        object(&version, &format!("{kind}Binding"), binding),
    ]
}

fn crd_guard(site: &Site<'_>, config: &Config) -> Option<Value> {
    // Under OLM the CSV declares it.
    let mut entry = config.guard().filter(|_| !config.olm)?;
    let route = &site.routes[0].reference;
    entry.client_config.service =
        Some(ServiceRef::new(&route.namespace, &route.name, route.port(), guard::PATH));
    let body = json!({"metadata": {"name": config.crd_guard}, "webhooks": [entry]});
    let kind = TargetKind::Mutating;
    Some(object(&kind.api_version(), kind.row().name, body))
}

/// Every pod in the namespace can have the default account, so it must not get to read a key.
fn leave_default(site: &Site<'_>, workload: &Workload<'_>, account: &str, draft: &mut Draft<'_>) {
    let value = draft.change(workload.object, format!("runs as serviceaccount/{account}"));
    remove(value, &workload.pod_pointer(), "serviceAccount");
    set(value, &workload.pod_pointer(), "serviceAccountName", account);
    let new = subject(account, site.namespace());
    for Binding { object, account_namespace } in site.inventory.rbac.bindings_of("default") {
        if ["", site.namespace()].contains(&account_namespace.as_str()) {
            let value = draft.change(object, format!("binds serviceaccount/{account} too"));
            if !items(&value["subjects"]).contains(&new) {
                push(value, "subjects", new.clone());
            }
        }
    }
    draft.warn(format!(
        "{} leaves the default ServiceAccount: give serviceaccount/{account} any role, pull \
         secret or cloud identity that it had from outside this input",
        workload.object.reference()
    ));
}

fn subject(account: &str, namespace: &str) -> Value {
    json!({"kind": "ServiceAccount", "name": account, "namespace": namespace})
}

fn object(api_version: &str, kind: &str, mut body: Value) -> Value {
    body["apiVersion"] = api_version.into();
    body["kind"] = kind.into();
    body
}
