use evenkeel::testing::assert_round_trip;
use evenkeel::{Conversion, Hub, Webhooks};
use kube::api::DynamicObject;
use kube::{CustomResourceExt, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::review;
use crate::running::Running;

pub mod v1 {
    use super::*;

    #[derive(kube::CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "demo.test", version = "v1", kind = "Widget", namespaced)]
    pub struct WidgetSpec {
        pub replicas: u32,
        pub color: Option<String>,
    }
}

mod v1alpha1 {
    use super::*;

    #[derive(kube::CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "demo.test", version = "v1alpha1", kind = "Widget", namespaced)]
    pub struct WidgetSpec {
        pub size: u8,
    }
}

// These two forget the metadata and the color, as a first attempt might.
impl From<v1alpha1::Widget> for v1::Widget {
    fn from(old: v1alpha1::Widget) -> Self {
        Self::new("", v1::WidgetSpec { replicas: old.spec.size.into(), color: None })
    }
}

impl TryFrom<v1::Widget> for v1alpha1::Widget {
    type Error = std::num::TryFromIntError;

    fn try_from(new: v1::Widget) -> Result<Self, Self::Error> {
        Ok(Self::new("", v1alpha1::WidgetSpec { size: new.spec.replicas.try_into()? }))
    }
}

pub fn hub() -> Hub<v1::Widget> {
    Hub::new().spoke::<v1alpha1::Widget>()
}

const PATH: &str = "/convert/widgets.demo.test";

fn batch(desired: &str, objects: Value) -> Value {
    let mut sent = review("conversion-v1-to-v1alpha1");
    sent["request"]["desiredAPIVersion"] = desired.into();
    sent["request"]["objects"] = objects;
    sent
}

fn widget(version: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "ns", "uid": name});
    json!({
        "apiVersion": format!("demo.test/{version}"),
        "kind": "Widget",
        "metadata": metadata,
        "spec": spec,
    })
}

#[tokio::test]
async fn real_reviews_convert_in_both_directions_and_versions() {
    let server = Running::start(Webhooks::new("test").convert(hub())).await;
    for name in ["conversion-v1-to-v1alpha1", "conversion-v1alpha1-to-v1"] {
        for version in ["apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"] {
            let mut sent = review(name);
            sent["apiVersion"] = version.into();
            let reply = server.review(PATH, &sent).await;
            assert_eq!(
                (&reply["apiVersion"], &reply["kind"]),
                (&sent["apiVersion"], &sent["kind"])
            );
            assert_eq!(reply["response"]["uid"], sent["request"]["uid"]);
            assert_eq!(
                reply["response"]["convertedObjects"][0]["apiVersion"],
                sent["request"]["desiredAPIVersion"]
            );
        }
    }
}

#[tokio::test]
async fn a_batch_keeps_its_order_and_each_objects_identity() {
    let server = Running::start(Webhooks::new("test").convert(hub())).await;
    let already = widget("v1alpha1", "b", json!({"size": 2, "unknown": true}));
    let sent =
        batch("demo.test/v1alpha1", json!([widget("v1", "a", json!({"replicas": 1})), already]));
    let converted = &server.review(PATH, &sent).await["response"]["convertedObjects"];
    assert_eq!(*converted, json!([widget("v1alpha1", "a", json!({"size": 1})), already]));
}

#[tokio::test]
async fn a_failure_names_the_object_and_the_cause() {
    let server = Running::start(Webhooks::new("test").convert(hub())).await;
    for (desired, object, says) in [
        (
            "demo.test/v1alpha1",
            widget("v1", "big", json!({"replicas": 999})),
            r#"Widget "big" from v1 to v1alpha1: out of range"#,
        ),
        (
            "demo.test/v1",
            widget("v1alpha1", "odd", json!({"size": "x"})),
            "spec.size: invalid type",
        ),
        ("demo.test/v9", widget("v1", "a", json!({})), "cannot convert widgets.demo.test/v9"),
        ("other.test/v1", widget("v1", "a", json!({})), "no version of widgets.demo.test"),
        ("demo.test/v1", json!(7), "does not say what it is"),
    ] {
        let result =
            &server.review(PATH, &batch(desired, json!([object]))).await["response"]["result"];
        assert!(
            result["status"] == "Failure" && result["message"].as_str().unwrap().contains(says),
            "{result}"
        );
    }
    for series in [
        r#"widgets.demo.test",type="conversion",outcome="failed"} 4"#,
        r#"webhook="",type="conversion",outcome="failed"} 1"#,
    ] {
        server.shows("/metrics", series).await;
    }
}

#[tokio::test]
async fn an_untyped_conversion_can_share_a_path() {
    let mut crd =
        kube::core::crd::merge_crds(vec![v1::Widget::crd(), v1alpha1::Widget::crd()], "v1")
            .unwrap();
    (crd.spec.names.kind, crd.spec.names.plural) = ("Gadget".into(), "gadgets".into());
    let gadgets = Conversion::untyped(crd, async |mut gadget: DynamicObject, version| {
        gadget.labels_mut().insert("as".into(), version);
        Ok::<_, String>(gadget)
    });
    let server =
        Running::start(Webhooks::new("test").convert(hub()).convert(gadgets.path(PATH))).await;
    let mut gadget = widget("v1", "a", json!({}));
    gadget["kind"] = "Gadget".into();
    let reply = server.review(PATH, &batch("demo.test/v1alpha1", json!([gadget]))).await;
    gadget["apiVersion"] = "demo.test/v1alpha1".into();
    gadget["metadata"]["labels"] = json!({"as": "v1alpha1"});
    assert_eq!(reply["response"]["convertedObjects"], json!([gadget]));
}

#[tokio::test]
#[should_panic(expected = "a trip through v1alpha1 changed the object")]
async fn the_round_trip_assertion_catches_a_lost_field() {
    assert_round_trip(
        hub().losing_fields(),
        &v1::Widget::new("a", v1::WidgetSpec { replicas: 1, color: Some("red".into()) }),
    )
    .await;
}

#[tokio::test]
async fn the_guard_lets_through_a_crd_that_it_cannot_read() {
    let deep = (0..200).fold(json!({}), |schema, _| json!({"items": schema}));
    let review = evenkeel::testing::Review::update(&json!({}), &deep);
    let webhooks = Webhooks::new("test").convert(hub());
    assert!(review.send(&webhooks, "crd-guard.evenkeel.dev").await.allowed());
}
