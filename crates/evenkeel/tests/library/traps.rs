//! What a new user gets wrong, and is told of before it reaches a cluster.

use std::collections::BTreeMap;

use evenkeel::testing::Review;
use evenkeel::{ChartValue, Denial, Hook, Lazy, Operation, Request, Webhooks};
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::api::policy::v1::Eviction;
use kube::core::PartialObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::manifests::{find, install, with_hook};

const NAME: &str = "pods.example.com";

fn on(group: &str, resource: &str) -> Hook {
    Hook::new(NAME).resource(group, "v1", resource)
}

fn untyped(hook: Hook) -> Webhooks {
    Webhooks::new("test").validate_as(hook, async |_: Value, _| Ok(()))
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema, kube::CustomResource)]
#[kube(group = "example.com", version = "v1", kind = "Widget")]
struct WidgetSpec {}

#[test]
fn a_hook_that_could_never_work_is_refused() {
    let test = || Webhooks::new("test");
    let scalers = Hook::new(NAME).resource("autoscaling", "*", "horizontalpodautoscalers");
    let condition = |name: &str| Hook::new(NAME).match_condition(name, "true");
    for (webhooks, says) in [
        (
            with_hook(on("apps", "deployments")),
            "takes a Pod of v1, and is registered for deployments in apps/v1",
        ),
        (with_hook(on("", "pods/eviction")), "do not fit"),
        (with_hook(on("", "*")), "do not fit"),
        (test().validate(on("*", "deployments"), async |_: Widget, _| Ok(())), "do not fit"),
        (test().validate(scalers, async |_: HorizontalPodAutoscaler, _| Ok(())), "do not fit"),
        (untyped(on("", "pods/exec")), "never gets CREATE or UPDATE: give it CONNECT"),
        (untyped(on("", "pods/status").operations([Operation::Create])), "give it UPDATE"),
        (untyped(on("", "pods/log")), "only read"),
        (with_hook(condition("not nodes")), "cannot be called \"not nodes\""),
        (with_hook(condition("evenkeel.dev/rules")), "cannot be called"),
        (with_hook(condition("a").match_condition("a", "false")), "are called a: rename one"),
        (with_hook(NAME).cache::<Pod>().cache::<PartialObjectMeta<Pod>>(), "declared twice"),
    ] {
        let error = webhooks.manifests(install()).unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
    for webhooks in [
        with_hook(on("", "pods/ephemeralcontainers")),
        test().validate(on("", "pods/eviction"), async |_: Eviction, _| Ok(())),
        test().validate(on("apps", "deployments/scale"), async |_: Scale, _| Ok(())),
        test().validate(on("apps", "*"), async |_: PartialObjectMeta<Pod>, _| Ok(())),
    ] {
        webhooks.manifests(install()).unwrap();
    }
}

#[test]
fn a_value_that_helm_could_not_keep_apart_is_refused() {
    let level = || ChartValue::new("level", "info");
    for (values, says) in [
        (vec![ChartValue::new("log-level", "a")], "such as logLevel"),
        (vec![ChartValue::new("image", "a")], "every chart has the value image"),
        (vec![ChartValue::new("a", Value::Null)], "needs a default"),
        (vec![level().one_of(["warn"])], "not among its choices"),
        (vec![level().env("EVENKEEL_POD_NAME")], "evenkeel sets"),
        (vec![level().env("A"), ChartValue::new("other", 1).env("A")], "of another"),
    ] {
        let install = |namespace: &str| {
            values
                .into_iter()
                .fold(evenkeel::Install::in_cluster(namespace, "a"), |it, value| it.value(value))
        };
        let error = with_hook(NAME).chart("1.0.0", install).unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
}

#[test]
fn each_resource_can_have_its_own_operations() {
    let hook = on("", "pods").resource_for("", "v1", "pods/exec", [Operation::Connect]);
    let configuration = find(&untyped(hook), install(), "ValidatingWebhookConfiguration");
    let operations =
        |index: usize| configuration["webhooks"][0]["rules"][index]["operations"].clone();
    assert_eq!([0, 1].map(operations), [json!(["CREATE", "UPDATE"]), json!(["CONNECT"])]);
}

#[derive(Serialize, Deserialize)]
struct Partial<S> {
    spec: S,
}

#[test]
fn a_type_that_fills_in_what_kubernetes_leaves_out_is_refused() {
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        #[serde(default)]
        automount_service_account_token: bool,
    }
    let webhooks =
        Webhooks::new("test").mutate_as(on("", "pods"), async |it: Partial<Spec>, _| Ok(it));
    let error = webhooks.manifests(install()).unwrap_err().to_string();
    assert!(error.contains("fills in spec.automountServiceAccountToken"), "{error}");
}

#[test]
fn a_type_that_cannot_say_false_or_0_is_refused_for_a_built_in_kind() {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Spec {
        metadata: kube::core::ObjectMeta,
        jobs: Vec<Spec>,
        tree: Option<Tree>,
        #[serde(alias = "bounds")]
        limits: BTreeMap<String, Vec<Limit>>,
    }
    #[derive(Serialize, Deserialize)]
    struct Tree(Vec<Tree>);
    #[derive(Serialize, Deserialize)]
    struct Limit {
        address: std::net::IpAddr,
        #[serde(default, skip_serializing_if = "is_zero")]
        most: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        least: Option<u32>,
        #[serde(default, skip_serializing)]
        _only_read: bool,
    }
    fn is_zero(count: &u32) -> bool {
        *count == 0
    }
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Flat {
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        automount_service_account_token: bool,
        #[serde(flatten)]
        rest: Value,
    }
    let nested = |hook| Webhooks::new("test").mutate_as(hook, async |it: Partial<Spec>, _| Ok(it));
    let flat = Webhooks::new("test").mutate_as(on("", "pods"), async |it: Partial<Flat>, _| Ok(it));
    for (webhooks, says) in [
        (
            nested(on("storage.k8s.io", "csinodes")),
            "leaves out spec.limits.*[0].most at its default",
        ),
        (flat, "leaves out automountServiceAccountToken at its default"),
    ] {
        let error = webhooks.manifests(install()).unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
    nested(on("gateway.networking.k8s.io", "httproutes")).manifests(install()).unwrap();
    Webhooks::new("test").mutate(NAME, async |it: Pod, _| Ok(it)).manifests(install()).unwrap();
}

#[tokio::test]
async fn a_lazy_works_in_the_methods_for_any_type() {
    let label = async |mut pod: Lazy, _| pod["metadata"]["name"].set("a").map(|()| pod);
    let webhooks = Webhooks::new("test").mutate_as(on("", "pods"), label);
    let reply = Review::create(&Pod::default()).send(&webhooks, NAME).await;
    assert_eq!(*reply.patch(), json!([{"op": "add", "path": "/metadata/name", "value": "a"}]));
}

#[tokio::test]
async fn a_value_that_the_type_leaves_out_is_set_and_a_none_is_removed() {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Spec {
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        enable_service_links: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        host_users: Option<bool>,
    }
    let clear = async |_: Partial<Spec>, _| Ok(Partial { spec: Spec::default() });
    let webhooks = Webhooks::new("test").mutate_as(on("", "pods"), clear);
    let pod = json!({"spec": {"enableServiceLinks": true, "hostUsers": true}});
    let reply = Review::create(&pod).send(&webhooks, NAME).await;
    let patch = json!([
        {"op": "replace", "path": "/spec/enableServiceLinks", "value": false},
        {"op": "remove", "path": "/spec/hostUsers"},
    ]);
    assert_eq!(*reply.patch(), patch);
}

#[tokio::test]
async fn a_denial_has_its_code_even_where_the_hook_fails_open() {
    let deny = async |_: Pod, request: Request<Pod>| {
        let options: Value = request.options()?.unwrap_or_default();
        Err(Denial::with_code(options["code"].as_u64().unwrap() as u16, "no"))
    };
    let webhooks = Webhooks::new("test").validate(Hook::new(NAME).fail_open(), deny);
    for (asked, got) in [(429, 429), (409, 409), (200, 500)] {
        let review = Review::create(&Pod::default()).options(&json!({"code": asked}));
        assert_eq!(review.send(&webhooks, NAME).await.code(), Some(got));
    }
}

#[tokio::test]
async fn a_cache_that_was_never_declared_fails_the_call_and_says_so() {
    let read = async |_: Pod, request: Request<Pod>| request.cache::<ConfigMap>().await.map(drop);
    let webhooks = Webhooks::new("test").validate(NAME, read);
    let reply = Review::create(&Pod::default()).send(&webhooks, NAME).await;
    assert!(reply.denial().unwrap().contains("add one with Webhooks::cache"));
    assert!(
        Review::create(&Pod::default()).send(&webhooks.cache::<ConfigMap>(), NAME).await.allowed()
    );
}

#[test]
fn the_compiler_names_the_method_for_a_handlers_type() {
    let built = std::env::current_exe().unwrap().with_file_name("");
    let is_library = |name: &str| name.starts_with("libevenkeel-") && name.ends_with(".rlib");
    let files = std::fs::read_dir(&built).unwrap().flatten();
    let libraries = files.filter(|file| is_library(&file.file_name().to_string_lossy()));
    let library =
        libraries.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (method, taken, says) in [
        ("validate", "kube::api::DynamicObject", "use `validate_as` or `mutate_as`"),
        ("validate", "Lazy", "use `validate_lazily` or `mutate_lazily`"),
        ("mutate", "Lazy", "use `validate_lazily` or `mutate_lazily`"),
    ] {
        let program = format!(
            "use evenkeel::*;
             fn main() {{ _ = Webhooks::new(\"a\").{method}(\"b\", async |_: {taken}, _| todo!()); }}"
        );
        std::fs::write(folder.path().join("main.rs"), program).unwrap();
        let mut rustc = std::process::Command::new("rustc");
        rustc.args(["--edition=2024", "--emit=metadata", "main.rs", "-L"]).arg(&built);
        rustc.arg(format!("--extern=evenkeel={}", library.path().display()));
        let said = String::from_utf8(rustc.current_dir(&folder).output().unwrap().stderr).unwrap();
        assert!(said.contains(says), "{said}");
    }
}

#[test]
fn a_webhook_that_is_phased_in_can_be_switched_on_under_an_outside_issuer_too() {
    let webhooks = with_hook(NAME).certificates(evenkeel::Certificates::from_secret("tls"));
    let text = |install| webhooks.manifests(install).unwrap().to_string();
    for word in ["patch", "ValidatingAdmissionPolicy"] {
        assert!(!text(install()).contains(word) && text(install().phase_in(NAME)).contains(word));
    }
}
