use evenkeel::testing::{RoundTrips, convert, generate};
use evenkeel::{Conversion, Hub, Install, Webhooks};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, ObjectMeta};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "demo.test", version = "v2", kind = "Team", root = "Current")]
struct NewSpec {
    size: u8,
    motto: Option<String>,
    members: Vec<Member>,
    rooms: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Member {
    name: String,
    role: Option<String>,
}

/// It has no motto, no roles, and one room.
#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "demo.test", version = "v1", kind = "Team", root = "Old")]
struct OldSpec {
    count: u8,
    names: Vec<String>,
    room: Option<String>,
}

impl From<Old> for Current {
    fn from(Old { metadata, spec }: Old) -> Self {
        let members = spec.names.into_iter().map(|name| Member { name, role: None }).collect();
        let rooms = spec.room.into_iter().collect();
        Self { metadata, spec: NewSpec { size: spec.count, motto: None, members, rooms } }
    }
}

impl From<Current> for Old {
    fn from(Current { metadata, spec }: Current) -> Self {
        let names = spec.members.into_iter().map(|member| member.name).collect();
        Self {
            metadata,
            spec: OldSpec { count: spec.size, names, room: spec.rooms.into_iter().next() },
        }
    }
}

fn lossy() -> Hub<Current> {
    keeping().losing_fields()
}

fn keeping() -> Hub<Current> {
    Hub::new().spoke::<Old>()
}

fn team() -> Value {
    let members =
        json!([{"name": "a", "role": "lead"}, {"name": "b"}, {"name": "c", "role": "cook"}]);
    let spec = json!({"size": 3, "motto": "go", "members": members, "rooms": ["x", "y"]});
    json!({"apiVersion": "demo.test/v2", "kind": "Team", "metadata": {"name": "t"}, "spec": spec})
}

/// The spec in v2, after `field` has been set in v1.
async fn after_edit(hub: fn() -> Hub<Current>, team: &Value, field: &str, value: Value) -> Value {
    let mut old: Value = convert(hub(), team, "v1").await;
    old["spec"][field] = value;
    let new: Value = convert(hub(), &old, "v2").await;
    assert!(!new["metadata"].to_string().contains("evenkeel.dev"), "{new}");
    evenkeel_core::patch::without_nulls(&new["spec"])
}

#[tokio::test]
async fn what_a_spoke_cannot_hold_is_kept_for_any_object() {
    RoundTrips::of(keeping()).count(500).assert().await;
}

#[tokio::test]
#[should_panic(expected = "spec.members[*].role, from v2 through v1: it does not come back")]
async fn a_loss_is_reported_by_its_path() {
    RoundTrips::of(lossy()).waive("spec.motto").assert().await;
}

#[tokio::test]
async fn known_losses_can_be_waived() {
    RoundTrips::of(lossy())
        .waive("spec.motto")
        .waive("spec.members.role")
        .waive("spec.rooms")
        .assert()
        .await;
}

#[test]
fn a_seed_gives_one_object() {
    let [one, same, other] = [1, 1, 2].map(|seed| json!(generate::<Current>(seed)));
    assert!(one == same && one != other);
}

#[tokio::test]
async fn an_edit_in_the_old_version_wins_and_what_was_kept_follows_its_item() {
    let (a, b, c) = (
        json!({"name": "a", "role": "lead"}),
        json!({"name": "b"}),
        json!({"name": "c", "role": "cook"}),
    );
    for (field, value, changed, expected) in [
        ("count", json!(9), "size", json!(9)),
        ("names", json!(["c", "a", "b"]), "members", json!([c, a, b])),
        ("names", json!(["b", "c"]), "members", json!([b, c])),
        ("names", json!(["d", "a"]), "members", json!([{"name": "d"}, a])),
        ("names", json!(["d", "b", "c"]), "members", json!([{"name": "d"}, b, c])),
        ("names", json!([]), "members", json!([])),
        ("room", json!("z"), "rooms", json!(["z", "y"])),
        ("room", json!("y"), "rooms", json!(["y"])),
        ("room", Value::Null, "rooms", json!([])),
    ] {
        let mut spec = team()["spec"].take();
        spec[changed] = expected;
        assert_eq!(
            after_edit(keeping, &team(), field, value.clone()).await,
            spec,
            "{field}: {value}"
        );
    }
}

#[tokio::test]
async fn fields_of_a_later_release_get_through_with_no_opt_in() {
    let mut team = team();
    team["spec"] = json!({"size": 1, "rooms": [], "flag": {"on": true}, "members": [{"name": "a", "age": 3}, {"name": "b"}]});
    let spec = after_edit(lossy, &team, "names", json!(["b", "a"])).await;
    assert_eq!(spec["members"], json!([{"name": "b"}, {"name": "a", "age": 3}]));
    assert_eq!(spec["flag"], json!({"on": true}));
    // A later release has kept them itself.
    let mut old: Value = convert(lossy(), &self::team(), "v1").await;
    let kept = json!({"whole": {"spec": {"flag": 1}}, "left": {"spec": {}}});
    old["metadata"]["annotations"] = json!({"evenkeel.dev/kept": kept.to_string()});
    assert_eq!(convert::<Value>(keeping(), &old, "v2").await["spec"]["flag"], 1);
}

#[tokio::test]
async fn an_object_without_a_required_field_converts_and_gains_none() {
    let mut team = team();
    team["spec"] = json!({"members": [{"name": "a"}], "rooms": ["x"]});
    let old: Value = convert(lossy(), &team, "v1").await;
    assert_eq!(old["spec"], json!({"names": ["a"], "room": "x"}));
}

#[tokio::test]
#[should_panic(expected = "all annotations together may have 262144 bytes: use a version that has")]
async fn too_much_to_keep_in_the_storage_version_is_a_clear_error() {
    let mut team = team();
    team["spec"]["motto"] = "a".repeat(256 << 10).into();
    convert::<Value>(keeping().stored_as("v1"), &team, "v1").await;
}

/// A type whose `crd()` lists both versions, with v1 first and stored.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Listed<K>(K);

impl<K: kube::Resource<DynamicType = ()>> kube::Resource for Listed<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(_: &()) -> std::borrow::Cow<'_, str> {
        K::kind(&())
    }
    fn group(_: &()) -> std::borrow::Cow<'_, str> {
        K::group(&())
    }
    fn version(_: &()) -> std::borrow::Cow<'_, str> {
        K::version(&())
    }
    fn plural(_: &()) -> std::borrow::Cow<'_, str> {
        K::plural(&())
    }
    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}

impl<K: CustomResourceExt> CustomResourceExt for Listed<K> {
    fn crd() -> CustomResourceDefinition {
        kube::core::crd::merge_crds(vec![Old::crd(), Current::crd()], "v1").unwrap()
    }
    fn crd_name() -> &'static str {
        K::crd_name()
    }
    fn api_resource() -> ApiResource {
        K::api_resource()
    }
    fn shortnames() -> &'static [&'static str] {
        &[]
    }
}

/// The versions in its manifest, each with whether it is stored.
fn versions_of(conversion: impl Into<Conversion>) -> Vec<(String, bool)> {
    let manifests =
        Webhooks::new("test").convert(conversion).manifests(Install::in_cluster("a", "b")).unwrap();
    let crd = manifests.objects().iter().find(|it| it.data["spec"]["versions"].is_array()).unwrap();
    let versions = crd.data["spec"]["versions"].as_array().unwrap();
    versions.iter().map(|it| (it["name"].as_str().unwrap().into(), it["storage"] == true)).collect()
}

#[tokio::test]
async fn a_hand_written_crd_binds_each_type_to_its_own_version() {
    let hub = || {
        Hub::<Listed<Current>>::new().spoke_with(
            async |old: Listed<Old>| Ok::<_, String>(Listed(Current::from(old.0))),
            async |new: Listed<Current>| Ok(Listed(Old::from(new.0))),
        )
    };
    assert_eq!(convert::<Old>(hub(), &team(), "v1").await.spec.count, 3);
    assert_eq!(versions_of(hub()), [("v2".into(), false), ("v1".into(), true)]);
}

#[test]
fn stored_as_may_come_before_its_spoke() {
    for hub in [lossy().stored_as("v1"), Hub::new().stored_as("v1").spoke::<Old>()] {
        assert_eq!(versions_of(hub), [("v2".into(), false), ("v1".into(), true)]);
    }
}
