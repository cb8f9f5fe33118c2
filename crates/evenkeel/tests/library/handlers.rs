use evenkeel::testing::Review;
use evenkeel::{Denial, Operation, Request, Webhooks};
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::{ConfigMap, Container, Pod};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::review;

const HOOK: &str = "test.example.com";

async fn describe(object: DynamicObject, request: Request<DynamicObject>) -> Result<(), Denial> {
    let options: Option<Value> = request.options()?;
    request.warn(format!(
        "{:?} {}/{} {} old={} dry={} options={}",
        request.operation(),
        request.resource().resource,
        request.subresource().unwrap_or("-"),
        object.types.unwrap().kind,
        request.old_object()?.is_some(),
        request.dry_run(),
        options.is_some(),
    ));
    request.audit("user", &request.user().username);
    Ok(())
}

#[tokio::test]
async fn every_operation_and_subresource_reaches_a_handler_in_both_versions() {
    let webhooks = Webhooks::new("test").validate_as(HOOK, describe);
    for (name, expected) in [
        (
            "configmap-deletecollection",
            "Delete configmaps/- ConfigMap old=true dry=false options=true",
        ),
        (
            "deployment-update-scale",
            "Update deployments/scale Scale old=true dry=false options=true",
        ),
        ("pod-connect-exec", "Connect pods/exec PodExecOptions old=false dry=false options=false"),
        ("pod-create", "Create pods/- Pod old=false dry=false options=true"),
        ("pod-create-binding", "Create pods/binding Binding old=false dry=false options=true"),
        ("pod-create-dryrun", "Create pods/- Pod old=false dry=true options=true"),
        ("pod-create-dryrun-generatename", "Create pods/- Pod old=false dry=true options=true"),
        ("pod-create-eviction", "Create pods/eviction Eviction old=false dry=false options=true"),
        ("pod-delete", "Delete pods/- Pod old=true dry=false options=true"),
        ("pod-update", "Update pods/- Pod old=true dry=false options=true"),
        ("pod-update-status", "Update pods/status Pod old=true dry=false options=true"),
        ("widget-create", "Create widgets/- Widget old=false dry=false options=true"),
        (
            "widget-create-equivalent-version",
            "Create widgets/- Widget old=false dry=false options=true",
        ),
    ] {
        for version in ["v1", "v1beta1"] {
            let mut sent = review(name);
            sent["apiVersion"] = format!("admission.k8s.io/{version}").into();
            let reply = Review::from_json(sent.clone()).send(&webhooks, HOOK).await;
            assert!(reply.allowed(), "{name}: {:?}", reply.denial());
            assert_eq!(reply.warnings(), [expected], "{name}");
            assert_eq!(reply.audit()["user"], sent["request"]["userInfo"]["username"]);
        }
    }
}

#[tokio::test]
async fn a_typed_mutator_that_changes_nothing_leaves_real_objects_as_they_are() {
    let webhooks = Webhooks::new("test").mutate(HOOK, async |pod: Pod, _| Ok(pod));
    for name in ["pod-create", "pod-update", "pod-update-status"] {
        let reply = Review::from_json(review(name)).send(&webhooks, HOOK).await;
        assert_eq!(reply.object::<Value>(), review(name)["request"]["object"]);
    }
}

#[tokio::test]
async fn unknown_fields_stay_with_their_container() {
    let webhooks = Webhooks::new("test").mutate(HOOK, async |mut pod: Pod, _| {
        let containers = &mut pod.spec.as_mut().unwrap().containers;
        containers[0].image = Some("mirrored".into());
        containers.insert(0, Container { name: "sidecar".into(), ..Container::default() });
        Ok(pod)
    });
    let mut sent = review("pod-create");
    sent["request"]["object"]["spec"]["containers"][0]["fromTheFuture"] = true.into();
    let mut expected = sent["request"]["object"].clone();
    expected["spec"]["containers"][0]["image"] = "mirrored".into();
    expected["spec"]["containers"].as_array_mut().unwrap().insert(0, json!({"name": "sidecar"}));
    assert_eq!(Review::from_json(sent).send(&webhooks, HOOK).await.object::<Value>(), expected);
}

#[tokio::test]
async fn a_deletion_gives_the_old_object_and_takes_no_patch() {
    let webhooks =
        Webhooks::new("test").mutate(HOOK, async |mut map: ConfigMap, request: Request<_>| {
            assert_eq!((request.operation(), request.name()), (Operation::Delete, None));
            request.warn(map.name_any());
            map.labels_mut().insert("too".into(), "late".into());
            Ok(map)
        });
    let reply = Review::from_json(review("configmap-deletecollection")).send(&webhooks, HOOK).await;
    assert_eq!(
        (reply.object::<Value>(), reply.warnings()),
        (Value::Null, vec!["kube-root-ca.crt".into()])
    );
}

#[tokio::test]
async fn a_subresource_can_be_typed() {
    let webhooks = Webhooks::new("test").validate_as(HOOK, async |scale: Scale, _| {
        Denial::for_fields(scale.spec.map(|_| ("spec.replicas", "is frozen")))
    });
    let reply = Review::from_json(review("deployment-update-scale")).send(&webhooks, HOOK).await;
    assert_eq!(reply.denial(), Some("spec.replicas: is frozen"));
}

#[tokio::test]
async fn an_object_that_does_not_fit_is_denied_with_its_field() {
    let webhooks = Webhooks::new("test").validate(HOOK, async |_: Pod, _| Ok(()));
    let mut sent = review("pod-update");
    sent["request"]["oldObject"]["spec"] = "unreadable".into();
    assert!(Review::from_json(sent.clone()).send(&webhooks, HOOK).await.allowed());
    sent["request"]["object"]["spec"]["containers"][0]["ports"] =
        json!([{"containerPort": "http"}]);
    let reply = Review::from_json(sent).send(&webhooks, HOOK).await;
    let expected =
        r#"spec.containers[0].ports[0].containerPort: invalid type: string "http", expected i32"#;
    assert_eq!((reply.allowed(), reply.denial()), (false, Some(expected)));
}

#[tokio::test]
async fn remarks_survive_a_denial_in_a_form_that_the_api_server_keeps() {
    let webhooks = Webhooks::new("test").validate(HOOK, async |_: Pod, request: Request<_>| {
        request.warn("two\nlines");
        request.audit(&format!("a/b{}", "c".repeat(80)), "value");
        Err(Denial::forbidden("no"))
    });
    let reply = Review::create(&Pod::default()).send(&webhooks, HOOK).await;
    assert_eq!(reply.warnings(), ["two lines"]);
    assert_eq!(Vec::from_iter(reply.audit().into_keys()), [format!("a-b{}", "c".repeat(60))]);
}

#[tokio::test]
async fn a_test_can_close_a_gate_and_has_no_cluster_unless_it_gives_one() {
    let look_up = async |_: Pod, request: Request<Pod>| {
        kube::Api::<Pod>::default_namespaced(request.client())
            .get("a")
            .await
            .map(drop)
            .map_err(Denial::failed)
    };
    let webhooks = Webhooks::new("test")
        .validate(evenkeel::Hook::new("a.example.com").needs("cache"), look_up);
    let review = evenkeel::testing::Review::create(&Pod::default());
    for (review, says) in
        [(review.clone(), "has no cluster"), (review.gate_closed("cache"), "waiting for cache")]
    {
        let reply = review.send(&webhooks, "a.example.com").await;
        assert!(reply.denial().unwrap().contains(says), "{reply:?}");
    }
}

#[tokio::test]
async fn a_decoder_that_panics_fails_its_call_with_a_reply() {
    struct Touchy;
    impl<'de> serde::Deserialize<'de> for Touchy {
        fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            panic!("as asked")
        }
    }
    let webhooks = Webhooks::new("test").validate_as("a.example.com", async |_: Touchy, _| Ok(()));
    let reply =
        evenkeel::testing::Review::create(&Pod::default()).send(&webhooks, "a.example.com").await;
    assert!(reply.denial().unwrap().contains("panicked"));
}

#[tokio::test]
async fn a_hook_without_managed_fields_sees_none_and_its_patch_leaves_them() {
    let count = async |mut pod: Pod, request: Request<Pod>| {
        let counts = [&pod, &request.old_object()?.unwrap()].map(|it| it.managed_fields().len());
        pod.labels_mut().insert("managers".into(), format!("{counts:?}"));
        Ok(pod)
    };
    let managers = json!([{"manager": "a\"]", "fieldsV1": {"f:metadata": {"managedFields": []}}}]);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"managedFields": managers}});
    let hook = || evenkeel::Hook::new(HOOK);
    for (hook, counts) in [(hook(), "[1, 1]"), (hook().without_managed_fields(), "[0, 0]")] {
        let webhooks = Webhooks::new("test").mutate(hook, count);
        let patched: Value = Review::update(&pod, &pod).send(&webhooks, HOOK).await.object();
        let expected = json!({"labels": {"managers": counts}, "managedFields": managers});
        assert_eq!(patched["metadata"], expected);
    }

    let rewrite = async |mut pod: evenkeel::Lazy, _| {
        let mut metadata: Value = pod["metadata"].get()?.unwrap();
        metadata["name"] = "a".into();
        pod["metadata"].set(metadata).map(|()| pod)
    };
    let hook = hook().resource("", "v1", "pods").without_managed_fields();
    let webhooks = Webhooks::new("test").mutate_lazily(hook, rewrite);
    let patched: Value = Review::create(&pod).send(&webhooks, HOOK).await.object();
    assert_eq!(patched["metadata"], json!({"name": "a", "managedFields": managers}));
}
