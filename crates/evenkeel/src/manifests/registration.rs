//! The webhook configurations, CRDs and APIServices: static, fail-closed, and with no `caBundle`.

use std::collections::BTreeSet;

use evenkeel_core::registration::{
    ClientConfig, Entry, KindRow, MatchCondition, NOT_OWN_INSTALL, NOT_OWN_REPAIR, Selector,
    ServiceRef, TargetId, TargetKind, WAIVE_ANNOTATION,
};
use evenkeel_core::text::comma_separated;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{ApiResource, DynamicObject};
use serde::Deserialize;
use serde_json::{Value, json};

use super::install::{Install, Placement};
use super::object::{defines, object};
use super::traps;
use crate::declaration::Operator;
use crate::error::{Error, require};
use crate::handlers::{Admission, Conversion, Hook, Scope};

/// The built-in groups with a dot in their name that have namespaced kinds. A CRD's group always
/// has a dot.
const DOTTED_BUILT_IN_GROUPS: [&str; 9] = [
    "authentication.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "storage.k8s.io",
];

/// Without it AKS adds to each `namespaceSelector` and so owns it, and the next server-side apply
/// conflicts. What AKS would add is to skip `kube-system`, which ours does where it matters.
const AKS_OPT_OUT: &str = "admissions.enforcer/disabled";

const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

const SKIPPED: &str = "a webhook on built-in kinds skips its own namespace, kube-node-lease, and \
    without Hook::include_kube_system, kube-system";

pub(super) fn configurations(operator: &Operator, install: &Install) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    let mut kinds = Vec::new();
    for target in &operator.configurations {
        require(!kinds.contains(&target.kind), || {
            format!(
                "{target} is the second of its kind, and generated manifests have one: write your \
                 own"
            )
        })?;
        kinds.push(target.kind);
        let admissions =
            operator.admissions.iter().filter(|admission| admission.kind == target.kind);
        let hooks = Vec::from_iter(admissions.clone().map(|admission| &admission.hook));
        let entries = admissions.map(|admission| entry(admission, operator, install));
        let entries = entries.collect::<Result<Vec<_>, _>>()?;
        let body = json!({"webhooks": entries});
        let configuration = match target.kind {
            TargetKind::Mutating => object::<MutatingWebhookConfiguration>,
            _ => object::<ValidatingWebhookConfiguration>,
        };
        let mut configuration =
            annotated(configuration(operator, &target.name, None, body), install);
        // What is on purpose, lint and the replicas are told of.
        let is_dormant =
            entries.iter().any(|it| it.rules.is_empty() || install.phased_in.contains(&it.name));
        let blocks_system =
            hooks.iter().any(|it| it.includes_kube_system && !it.entry.fails_open());
        let waived =
            [is_dormant.then_some("empty-rules"), blocks_system.then_some("blocks-system")];
        let waived = Vec::from_iter(waived.into_iter().flatten());
        if !waived.is_empty() {
            configuration["metadata"]["annotations"][WAIVE_ANNOTATION] = waived.join(",").into();
        }
        if entries.iter().any(|entry| !entry.namespace_selector.is_empty())
            || hooks.iter().any(|hook| hook.includes_kube_system)
        {
            configuration["metadata"]["annotations"][AKS_OPT_OUT] = "true".into();
        }
        objects.push(configuration);
    }
    Ok(objects)
}

pub(super) fn crds(operator: &Operator, install: &Install) -> Vec<Value> {
    let crd = |conversion: &Conversion| {
        let mut crd = json!(*conversion.crd);
        crd["metadata"]["name"] = conversion.crd_name.clone().into();
        crd["metadata"]["labels"]["app.kubernetes.io/name"] = operator.spec.name().into();
        if conversion.needs_webhook() {
            let config = client_config(&conversion.path, operator, install);
            let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": config});
            crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
            crd = annotated(crd, install);
        }
        install.common.apply(&mut crd);
        protect_from_pruning(&mut crd["metadata"]["annotations"]);
        crd
    };
    operator.conversions.iter().map(crd).collect()
}

/// Deleting a CRD deletes all its objects, so neither Argo CD nor Flux may do that on its own. What the
/// author has said of it stands.
fn protect_from_pruning(annotations: &mut Value) {
    let mut options = comma_separated(annotations[ARGO_OPTIONS].as_str().unwrap_or_default());
    for option in ["Prune=", "Delete="] {
        if !options.iter().any(|own| own.starts_with(option)) {
            options.push(format!("{option}false"));
        }
    }
    annotations[ARGO_OPTIONS] = options.join(",").into();
    if annotations.get(FLUX_PRUNE).is_none() {
        annotations[FLUX_PRUNE] = "disabled".into();
    }
}

pub(super) fn api_services(operator: &Operator, install: &Install) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    for target in operator.spec.targets().iter().filter(|it| it.kind == TargetKind::ApiService) {
        require(matches!(install.placement, Placement::Pods { .. }), || {
            format!(
                "{target} can point only at a Service, and not at a URL: install in the cluster"
            )
        })?;
        let (group, version) = target.served_api();
        let spec = json!({
            "group": group,
            "version": version,
            // As for a CRD.
            "groupPriorityMinimum": 1000,
            "versionPriority": 100,
            "service": {
                "namespace": install.namespace,
                "name": operator.service(),
                "port": install.port_of_service(),
            },
        });
        let api = object::<APIService>(operator, &target.name, None, json!({"spec": spec}));
        objects.push(annotated(api, install));
    }
    Ok(objects)
}

fn entry(admission: &Admission, operator: &Operator, install: &Install) -> Result<Entry, Error> {
    let hook = &admission.hook;
    let mut entry = Entry { rules: hook.rules(), ..hook.entry.clone() };
    require(
        !entry.rules.is_empty() && entry.rules.iter().all(|it| !it.operations.is_empty()),
        || {
            format!(
                "{} would never be called: give its Hook a resource and an operation",
                entry.name
            )
        },
    )?;

    if let Some(scope) = hook.scope {
        let scope = match scope {
            Scope::Namespaced => "Namespaced",
            Scope::Cluster => "Cluster",
        };
        entry.rules.iter_mut().for_each(|rule| rule.scope = Some(scope.into()));
    }
    traps::check(admission, &entry)?;
    entry.client_config = client_config(&admission.path, operator, install);
    entry.timeout_seconds = hook.timeout.as_secs().try_into().ok();
    entry.namespace_selector = selector(&entry.name, &hook.namespace_selector)?;
    entry.object_selector = selector(&entry.name, &hook.object_selector)?;
    check_selectors(&entry, "take out one of its terms on that label")?;
    skip_own_namespaces(&mut entry, hook, install)?;
    check_selectors(&entry, SKIPPED)?;
    if !entry.fails_open() {
        entry.match_conditions.extend(own_repairs_exempt(&entry, operator, install));
        entry.match_conditions.extend(own_install_exempt(&entry, operator, install));
    }
    if admission.kind != TargetKind::Mutating {
        entry.reinvocation_policy = None;
    }
    if install.dormant.contains(&entry.name) {
        entry.rules.clear();
    }
    Ok(entry)
}

fn selector(webhook: &str, selector: &LabelSelector) -> Result<Selector, Error> {
    serde_json::from_value(json!(selector))
        .map_err(|error| Error::Declaration(format!("a selector of {webhook} is invalid: {error}")))
}

fn check_selectors(entry: &Entry, way_out: &'static str) -> Result<(), Error> {
    for (selector, terms) in [
        ("namespaceSelector", &entry.namespace_selector),
        ("objectSelector", &entry.object_selector),
    ] {
        if let Some(label) = terms.contradiction() {
            let (webhook, label) = (entry.name.clone(), label.into());
            return Err(Error::NeverMatches { webhook, selector, label, way_out });
        }
    }
    Ok(())
}

/// A webhook on built-in kinds skips its own namespace, where its pods, Secret and endpoints are,
/// and those that the cluster needs in order to run them. This label cannot be forged.
fn skip_own_namespaces(entry: &mut Entry, hook: &Hook, install: &Install) -> Result<(), Error> {
    let built_in = |group: &str| !group.contains('.') || DOTTED_BUILT_IN_GROUPS.contains(&group);
    if !entry.groups().any(built_in) {
        return Ok(());
    }
    require(!hook.includes_kube_system || install.namespace != "kube-system", || {
        format!(
            "{} cannot include kube-system, where its own pods would be: install it in another \
             namespace",
            entry.name
        )
    })?;
    let mut skipped = BTreeSet::from(["kube-node-lease", &install.namespace]);
    skipped.extend((!hook.includes_kube_system).then_some("kube-system"));
    let skipped = skipped.into_iter().map(String::from).collect();
    entry.namespace_selector.exclude("kubernetes.io/metadata.name", skipped);
    Ok(())
}

/// No selector can skip a CRD, so a webhook on CRDs would block the write that makes it trusted.
fn own_repairs_exempt(
    entry: &Entry,
    operator: &Operator,
    install: &Install,
) -> Option<MatchCondition> {
    let account = format!("system:serviceaccount:{}:{}", install.namespace, operator.spec.name());
    let expression = format!(
        "request.resource.group != 'apiextensions.k8s.io' || request.userInfo.username != \
         '{account}'"
    );
    entry
        .groups()
        .any(|group| ["*", "apiextensions.k8s.io"].contains(&group))
        .then(|| MatchCondition { name: NOT_OWN_REPAIR.into(), expression })
}

/// Nor can one skip the objects with no namespace that the install creates before any pod can answer.
fn own_install_exempt(
    entry: &Entry,
    operator: &Operator,
    install: &Install,
) -> Option<MatchCondition> {
    let mut created = BTreeSet::new();
    for TargetId { kind, name } in
        operator.spec.targets().iter().filter(|it| !it.kind.is_admission())
    {
        let KindRow { group, resource, .. } = kind.row();
        created.insert([group, resource, name.as_str()].map(String::from));
    }
    let crds = Vec::from_iter(operator.conversions.iter().map(|own| json!(*own.crd)));
    let is_its_kind = |object: &Value| crds.iter().any(|crd| defines(crd, object));
    let own = install.objects.iter().flatten().filter(|object| !is_its_kind(object));
    created.extend(own.filter_map(without_a_namespace));
    let is_blocked = |[group, resource, _]: &&[String; 3]| {
        entry.rules.iter().any(|it| it.lists("CREATE", group, resource) && it.takes("v1", false))
    };
    let blocked = Vec::from_iter(created.iter().filter(is_blocked).map(|it| it.join("/")));
    let expression = format!(
        "request.operation != 'CREATE' || !has(request.name) || \
         (has(request.namespace) && request.resource.resource != 'namespaces') || \
         !(request.resource.group + '/' + request.resource.resource + '/' + request.name in {})",
        json!(blocked)
    );
    (!blocked.is_empty()).then(|| MatchCondition { name: NOT_OWN_INSTALL.into(), expression })
}

/// The group, resource and name of `object`, unless it has a namespace.
fn without_a_namespace(object: &Value) -> Option<[String; 3]> {
    let object = DynamicObject::deserialize(object).ok()?;
    let resource = ApiResource::from_gvk(&object.types?.try_into().ok()?);
    let name = object.metadata.name.filter(|_| object.metadata.namespace.is_none())?;
    Some([resource.group, resource.plural, name])
}

fn client_config(path: &str, operator: &Operator, install: &Install) -> ClientConfig {
    let mut config = ClientConfig::default();
    match &install.placement {
        Placement::Url(url) => config.url = Some(format!("{}{path}", url.trim_end_matches('/'))),
        Placement::Pods { .. } => {
            let (namespace, port) = (&install.namespace, install.port_of_service());
            config.service = Some(ServiceRef::new(namespace, operator.service(), port, path));
        }
    }
    config
}

fn annotated(mut object: Value, install: &Install) -> Value {
    for (key, value) in &install.annotations {
        object["metadata"]["annotations"][key] = value.clone().into();
    }
    object
}
