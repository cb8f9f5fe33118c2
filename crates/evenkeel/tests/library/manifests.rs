use std::time::Duration;

use evenkeel::{Certificates, Hook, Install, Stage, Webhooks};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::conversion::hub;

pub fn with_hook(hook: impl Into<Hook>) -> Webhooks {
    Webhooks::new("test").validate(hook, async |_: Pod, _| Ok(()))
}

pub fn webhooks() -> Webhooks {
    with_hook("pods.example.com").convert(hub())
}

pub fn install() -> Install {
    Install::in_cluster("ns", "example.com/test:1")
}

pub fn find(webhooks: &Webhooks, install: Install, kind: &str) -> Value {
    let manifests = webhooks.manifests(install).unwrap();
    json!(manifests.objects().iter().find(|object| object.types.as_ref().unwrap().kind == kind))
}

fn kinds(install: Install) -> String {
    let manifests = webhooks().manifests(install).unwrap();
    manifests
        .objects()
        .iter()
        .map(|object| object.types.clone().unwrap().kind)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_configurations_come_before_the_crd() {
    let registration =
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration CustomResourceDefinition";
    let access = "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ServiceAccount Role \
                  RoleBinding ClusterRole ClusterRoleBinding";
    assert_eq!(
        kinds(install()),
        format!("{access} Service {registration} Deployment PodDisruptionBudget")
    );
    assert_eq!(kinds(Install::at_url("ns", "https://[::1]:9443/")), registration);
}

#[test]
fn only_a_write_is_restrained_and_the_bundle_guard_is_only_for_those_who_ask() {
    let following = webhooks().certificates(Certificates::from_secret("theirs"));
    assert_eq!(find(&following, install(), "ValidatingAdmissionPolicy"), Value::Null);
    let injecting = webhooks().certificates(Certificates::from_secret("theirs").inject_bundles());
    let policy = find(&injecting, install(), "ValidatingAdmissionPolicy");
    assert_eq!(policy["metadata"]["name"], "test.ns.evenkeel.dev");
    let guard =
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration";
    assert!(kinds(install().bundle_guard()).contains(guard));
}

#[test]
fn they_fail_closed_hold_no_bundle_and_never_vary() {
    let yaml = webhooks().manifests(install()).unwrap().to_string();
    assert_eq!(yaml, webhooks().manifests(install()).unwrap().to_string());
    assert!(!yaml.contains("caBundle:") && !yaml.contains("kind: Secret"));
    let entry = &find(&webhooks(), install(), "ValidatingWebhookConfiguration")["webhooks"][0];
    assert_eq!(
        (&entry["failurePolicy"], &entry["rules"][0]["resources"]),
        (&json!("Fail"), &json!(["pods"]))
    );
}

#[test]
fn rbac_is_by_name_wherever_names_are_known() {
    let rules = |webhooks: &Webhooks| {
        let roles =
            ["Role", "ClusterRole"].map(|kind| find(webhooks, install(), kind)["rules"].take());
        roles.iter().flat_map(|rules| rules.as_array().unwrap().clone()).collect::<Vec<_>>()
    };
    let unnamed = rules(&webhooks()).into_iter().filter(|rule| rule["resourceNames"][0].is_null());
    let unnamed: Vec<_> = unnamed.map(|rule| json!([rule["resources"], rule["verbs"]])).collect();
    assert_eq!(json!(unnamed), json!([[["endpointslices"], ["list"]], [["events"], ["create"]]]));
    let following = webhooks().certificates(Certificates::from_secret("theirs"));
    assert!(!json!(rules(&following)).to_string().contains("patch"));
}

#[test]
fn the_pod_can_be_edited_and_the_users_text_stays_text() {
    let tricky = [
        "no",
        "y",
        "1e3",
        "0o17",
        "1_000",
        "null",
        "*",
        "a: b",
        "#",
        "two\nlines",
        "---",
        " ",
        "2026-01-01",
        "",
    ];
    let install = || {
        install().args(tricky).without_user_id().edit_pod(|pod| {
            pod.spec.as_mut().unwrap().priority_class_name = Some("high".into());
        })
    };
    let pod = &find(&webhooks(), install(), "Deployment")["spec"]["template"]["spec"];
    assert_eq!(
        (&pod["priorityClassName"], &pod["securityContext"]["runAsUser"]),
        (&json!("high"), &Value::Null)
    );
    let manifests = webhooks().manifests(install()).unwrap();
    let read: Vec<Value> = serde_saphyr::from_multiple(&manifests.to_string()).unwrap();
    assert_eq!(json!(read), json!(manifests.objects()));
}

#[test]
fn what_cannot_work_is_refused_with_the_way_out() {
    let named = || Hook::new("pods.example.com");
    let untyped = Webhooks::new("test").validate_as(named(), async |_: Value, _| Ok(()));
    for (webhooks, install, says) in [
        (Webhooks::new("test"), install(), "has no webhooks"),
        (Webhooks::new("My Operator"), install(), "cannot be called \"My Operator\""),
        (with_hook("short.name"), install(), "check.pods.example.com"),
        (with_hook(named().path("/Bad_Path")), install(), "lowercase"),
        (with_hook(named().path("/readyz")), install(), "uses the path /readyz itself"),
        (with_hook(named().timeout(Duration::from_secs(31))), install(), "from 1 to 30"),
        (
            with_hook(named()).validate(named(), async |_: Pod, _| Ok(())),
            install(),
            "two webhooks are called",
        ),
        (untyped, install(), "would never be called"),
        (webhooks().convert(hub()), install(), "converted twice"),
        (with_hook(named()).convert(hub().stored_as("v9")), install(), "one storage version"),
        (
            webhooks().certificates(Certificates::adopting("test-root")),
            install(),
            "both adopted and ours",
        ),
        (webhooks(), Install::in_cluster("ns'", "image"), "a namespace cannot be called"),
        (webhooks(), Install::in_cluster("ns", "a b"), "not an image reference"),
        (webhooks(), install().replicas(0), "at least 1"),
        (webhooks(), install().dormant("typo.example.com"), "no webhook has that name"),
        (webhooks(), Install::at_url("ns", "http://host"), "must be https://HOST"),
        (webhooks(), Install::at_url("ns", "https://host/prefix"), "with no path"),
        (webhooks(), Install::at_url("ns", "https://host:99999"), "must be https://HOST"),
    ] {
        let error = webhooks.manifests(install).unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
}

#[test]
fn a_dormant_webhook_passes_lint() {
    use evenkeel_objects::{Inventory, Source, manifest};
    let findings = |yaml: &str| {
        let objects = manifest::read("test", yaml.as_bytes()).unwrap().into_iter().map(Into::into);
        let inventory = Inventory::new(objects, Source::Files).unwrap();
        evenkeel_diagnose::lint(&inventory, jiff::Timestamp::now()).findings.len()
    };
    let yaml = webhooks().manifests(install().dormant("pods.example.com")).unwrap().to_string();
    assert_eq!([findings(&yaml), findings(&yaml.replace("evenkeel.dev/waive", "a"))], [0, 1]);
}

#[test]
fn the_users_own_objects_come_last_and_must_say_what_they_are() {
    let own = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}});
    assert!(kinds(install().object(own)).ends_with("PodDisruptionBudget ConfigMap"));
    let error = webhooks().manifests(install().object(json!({"kind": "A"}))).unwrap_err();
    assert!(error.to_string().contains("lacks its apiVersion"), "{error}");
}

#[test]
fn a_name_may_start_with_a_digit() {
    assert_eq!(
        find(&webhooks().service("3scale"), install(), "Service")["metadata"]["name"],
        "3scale"
    );
}

/// An object of the kind that the CRD of [`webhooks`] defines.
pub fn custom_resource() -> Value {
    let spec = &find(&webhooks(), install(), "CustomResourceDefinition")["spec"];
    let version = format!("{}/v1", spec["group"].as_str().unwrap());
    json!({"apiVersion": version, "kind": spec["names"]["kind"], "metadata": {"name": "own"}})
}

#[test]
fn the_stages_are_the_manifests_in_parts_and_each_has_its_sync_wave() {
    let own = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}});
    let all = webhooks().manifests(install().object(custom_resource()).object(own)).unwrap();
    let mut joined = String::new();
    for (stage, count, wave) in [
        (Stage::Registration, 10, json!("-1")),
        (Stage::Operator, 4, Value::Null),
        (Stage::CustomResources, 1, json!("1")),
    ] {
        let part = all.stage(stage);
        let waves = part.objects().iter().map(|object| {
            json!(object.metadata.annotations)["argocd.argoproj.io/sync-wave"].take()
        });
        assert_eq!(Vec::from_iter(waves), vec![wave; count]);
        joined += &part.to_string();
    }
    assert_eq!(joined, all.to_string());
}

#[test]
fn neither_argo_cd_nor_flux_may_prune_a_crd_unless_its_author_says_so() {
    let (argo, flux) = ("argocd.argoproj.io/sync-options", "kustomize.toolkit.fluxcd.io/prune");
    let of_the_crd = |install: Install| {
        let manifests = webhooks().manifests(install).unwrap();
        let crd = manifests.objects().iter().find(|it| it.data["spec"]["versions"].is_array());
        let annotations = crd.unwrap().metadata.annotations.clone().unwrap_or_default();
        [argo, flux].map(|key| annotations.get(key).cloned().unwrap_or_default())
    };
    let install = || Install::in_cluster("a", "b");
    assert_eq!(of_the_crd(install()), ["Prune=false,Delete=false", "disabled"]);
    let own = install()
        .annotation(argo, "ServerSideApply=true,Prune=confirm")
        .annotation(flux, "enabled");
    assert_eq!(of_the_crd(own), ["ServerSideApply=true,Prune=confirm,Delete=false", "enabled"]);
}

#[test]
fn the_replica_is_told_of_its_pod_as_the_edits_have_left_that() {
    let told = |install: Install| {
        let mut deployment = find(&webhooks(), install, "Deployment");
        let variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"].take();
        ["EVENKEEL_GRACE", "EVENKEEL_WORKLOAD"].map(|name| {
            let mut variables = variables.as_array().unwrap().iter();
            variables.find(|variable| variable["name"] == name).unwrap()["value"].clone()
        })
    };
    assert_eq!(told(install()), ["150s", "deployment/test"]);
    let edited = install().edit_pod(|pod| {
        let spec = pod.spec.as_mut().unwrap();
        (spec.termination_grace_period_seconds, spec.host_network) = (Some(600), Some(true));
    });
    assert_eq!(told(edited), ["600s", "other"]);
    let refusal = webhooks().manifests(Install::at_url("ns", "https://[::1]:9443").steer());
    assert!(refusal.unwrap_err().to_string().contains("no Service to steer"));
}
