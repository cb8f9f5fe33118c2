use evenkeel::testing::Review;
use evenkeel::{Denial, Hook, Lazy, Request, Webhooks};
use k8s_openapi::api::core::v1::{EnvVar, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::review;

const HOOK: &str = "test.example.com";

fn hook() -> Hook {
    Hook::new(HOOK).resource("", "v1", "pods")
}

fn variable() -> EnvVar {
    EnvVar { name: "CLUSTER".into(), value: Some("test".into()), value_from: None }
}

async fn stamp(mut pod: Pod, _: Request<Pod>) -> Result<Pod, Denial> {
    pod.annotations_mut().insert("example.com/checked".into(), "true".into());
    pod.labels_mut().remove("run");
    for container in pod.spec.iter_mut().flat_map(|spec| &mut spec.containers) {
        container.env.get_or_insert_default().push(variable());
    }
    Ok(pod)
}

async fn stamp_lazily(mut pod: Lazy, _: Request<Lazy>) -> Result<Lazy, Denial> {
    pod["metadata"]["annotations"]["example.com/checked"].set("true")?;
    pod["metadata"]["labels"].remove("run")?;
    for container in pod["spec"]["containers"].items_mut()? {
        container["env"].push(variable())?;
    }
    Ok(pod)
}

async fn describe(pod: Lazy, request: Request<Lazy>) -> Result<(), Denial> {
    let label = |pod: &Lazy| pod["metadata"]["labels"]["a"].get::<String>();
    let old = request.old_object()?.as_ref().map(label).transpose()?;
    let name: String = pod["metadata"]["name"].get()?.unwrap_or_default();
    request.warn(format!("{name}: {old:?} to {:?}", label(&pod)?));
    Ok(())
}

#[tokio::test]
async fn a_lazy_mutator_does_to_real_objects_what_a_typed_one_does() {
    let typed = Webhooks::new("test").mutate(HOOK, stamp);
    let lazy = Webhooks::new("test").mutate_lazily(hook(), stamp_lazily);
    for name in ["pod-create", "pod-update", "pod-update-status"] {
        let expected: Value = Review::from_json(review(name)).send(&typed, HOOK).await.object();
        assert_ne!(expected, review(name)["request"]["object"]);
        let reply = Review::from_json(review(name)).send(&lazy, HOOK).await;
        assert_eq!(reply.object::<Value>(), expected, "{name}");
    }
}

#[tokio::test]
async fn a_lazy_handler_sees_the_old_object_and_its_edit_of_a_deletion_is_no_patch() {
    let webhooks = Webhooks::new("test").validate_lazily(hook(), describe);
    for (name, expected) in [
        ("pod-create", "p1: None to None"),
        ("pod-update", r#"p1: Some(None) to Some("b")"#),
        ("pod-delete", r#"p1: Some(Some("b")) to Some("b")"#),
    ] {
        let reply = Review::from_json(review(name)).send(&webhooks, HOOK).await;
        assert_eq!(reply.warnings(), [expected], "{name}");
    }
    let webhooks = Webhooks::new("test").mutate_lazily(hook(), stamp_lazily);
    let reply = Review::from_json(review("pod-delete")).send(&webhooks, HOOK).await;
    assert!(reply.allowed(), "{:?}", reply.denial());
    assert_eq!(reply.object::<Value>(), Value::Null);
}

#[tokio::test]
async fn a_field_that_does_not_fit_denies_with_its_path_unless_the_hook_fails_open() {
    let mut sent = review("pod-create");
    sent["request"]["object"]["spec"]["containers"][0]["env"] = "A=b".into();
    let cause = "spec.containers[0].env: expected a list";

    let closed = Webhooks::new("test").mutate_lazily(hook(), stamp_lazily);
    let reply = Review::from_json(sent.clone()).send(&closed, HOOK).await;
    assert_eq!(reply.denial(), Some(cause));

    let open = Webhooks::new("test").mutate_lazily(hook().fail_open(), stamp_lazily);
    let reply = Review::from_json(sent.clone()).send(&open, HOOK).await;
    assert!(reply.warnings()[0].ends_with(cause), "{:?}", reply.warnings());
    assert_eq!(reply.object::<Value>(), sent["request"]["object"]);
}

#[tokio::test]
async fn a_mutator_can_set_a_null_only_where_that_can_be_data() {
    let typed = Webhooks::new("test").mutate_as(hook(), async |mut object: Value, _| {
        object["spec"]["values"] = json!({"unset": null});
        object["metadata"]["labels"] = json!({"kept": "a", "unset": null});
        Ok(object)
    });
    let lazy = Webhooks::new("test").mutate_lazily(hook(), async |mut object: Lazy, _| {
        object["spec"]["values"]["unset"].set(Value::Null)?;
        object["spec"]["values"]["none"].set(None::<u8>)?;
        object["metadata"]["labels"].set(json!({"kept": "a", "unset": null}))?;
        Ok(object)
    });
    for (name, values) in [("widget-create", json!({"unset": null})), ("pod-create", json!({}))] {
        for webhooks in [&typed, &lazy] {
            let object: Value = Review::from_json(review(name)).send(webhooks, HOOK).await.object();
            assert_eq!(object["spec"]["values"], values, "{name}");
            assert_eq!(object["metadata"]["labels"], json!({"kept": "a"}), "{name}");
        }
    }
}
