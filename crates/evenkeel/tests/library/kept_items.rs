//! Lists and objects with no name to go by, whose kept parts only the evidence can place.

use evenkeel::Hub;
use evenkeel::testing::{RoundTrips, convert};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "demo.test", version = "v2", kind = "Site", root = "Current")]
struct NewSpec {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rules: Vec<Rule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    peers: Vec<Peer>,
    resources: Option<Resources>,
    contact: Option<Contact>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    extra: Option<Resources>,
}

/// The old version has all but the secret.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Rule {
    #[serde(flatten)]
    shown: OldRule,
    secret: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct OldRule {
    host: Option<String>,
    port: Option<u16>,
    backend: Option<Backend>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    methods: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Backend {
    name: String,
}

/// The old version has only the address.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Peer {
    r#type: String,
    address: String,
    secret: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Resources {
    cpu: Option<String>,
    memory: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Contact {
    team: String,
    email: Option<String>,
}

#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "demo.test", version = "v1", kind = "Site", root = "Old")]
struct OldSpec {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rules: Vec<OldRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    peers: Vec<String>,
    cpu: Option<String>,
    team: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    extra: Option<Resources>,
}

fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true})
}

impl From<Old> for Current {
    fn from(Old { metadata, spec }: Old) -> Self {
        let peer = |address| Peer { r#type: "Host".into(), address, secret: None };
        let spec = NewSpec {
            rules: spec.rules.into_iter().map(|shown| Rule { shown, secret: None }).collect(),
            peers: spec.peers.into_iter().map(peer).collect(),
            resources: spec.cpu.map(|cpu| Resources { cpu: Some(cpu), memory: None }),
            contact: spec.team.map(|team| Contact { team, email: None }),
            extra: spec.extra,
        };
        Self { metadata, spec }
    }
}

impl From<Current> for Old {
    fn from(Current { metadata, spec }: Current) -> Self {
        let spec = OldSpec {
            rules: spec.rules.into_iter().map(|rule| rule.shown).collect(),
            peers: spec.peers.into_iter().map(|peer| peer.address).collect(),
            cpu: spec.resources.and_then(|it| it.cpu),
            team: spec.contact.map(|it| it.team),
            extra: spec.extra,
        };
        Self { metadata, spec }
    }
}

fn hub() -> Hub<Current> {
    Hub::new().spoke::<Old>()
}

/// The hub's spec, after a client of the old version has read `stored` and written `edited`.
async fn after_edit(stored: Value, edited: Value) -> Value {
    let new = json!({"apiVersion": "demo.test/v2", "kind": "Site", "metadata": {"name": "s"}, "spec": stored});
    let mut old: Value = convert(hub(), &new, "v1").await;
    old["spec"] = edited;
    convert::<Value>(hub(), &old, "v2").await["spec"].take()
}

/// From words such as `a:443` and `a>blue`: a host, and its port or its backend.
fn rules(words: &str) -> Vec<Value> {
    let rule = |word: &str| match (word.split_once(':'), word.split_once('>')) {
        (Some((host, port)), _) => json!({"host": host, "port": port.parse::<u16>().unwrap()}),
        (_, Some((host, backend))) => json!({"host": host, "backend": {"name": backend}}),
        _ => json!({"methods": Vec::from_iter(word.split(','))}),
    };
    words.split_whitespace().map(rule).collect()
}

#[tokio::test]
async fn a_secret_stays_with_its_rule_through_an_edit_and_never_goes_to_another() {
    for (stored, edited, expected) in [
        ("a:443 b:80", "b:443", "1"),
        ("a:443 b:80", "a:443 b:8080", "0 1"),
        ("a:443", "z:443", "-"),
        ("a>blue b>green", "a>red b>green", "0 1"),
        ("a>blue b>green", "a>green b>blue", "0 1"),
        ("a>blue b>blue", "b>blue c>blue", "1 -"),
        ("GET", "GET,PUT", "0"),
    ] {
        let mut whole = rules(stored);
        whole.iter_mut().enumerate().for_each(|(at, rule)| rule["secret"] = at.to_string().into());
        let spec = after_edit(json!({"rules": whole}), json!({"rules": rules(edited)})).await;
        let secrets =
            spec["rules"].as_array().unwrap().iter().map(|it| it["secret"].as_str().unwrap_or("-"));
        assert_eq!(Vec::from_iter(secrets).join(" "), expected, "{stored} to {edited}");
    }
}

#[tokio::test]
async fn a_key_that_the_conversion_fills_in_makes_no_two_items_one() {
    let stored = json!({"peers": [{"type": "Host", "address": "a", "secret": "of a"}]});
    let spec = after_edit(stored, json!({"peers": ["b"]})).await;
    assert_eq!(spec, json!({"peers": [{"type": "Host", "address": "b"}]}));
}

#[tokio::test]
async fn removing_a_field_leaves_its_unseen_siblings_if_they_can_stand_alone() {
    let stored =
        json!({"resources": {"cpu": "1", "memory": "4Gi"}, "contact": {"team": "a", "email": "b"}});
    assert_eq!(after_edit(stored, json!({})).await, json!({"resources": {"memory": "4Gi"}}));
}

#[tokio::test]
async fn a_free_form_field_gains_no_null_from_its_type_and_keeps_its_own() {
    let spec = json!({"extra": {"cpu": "1"}});
    assert_eq!(after_edit(json!({}), spec.clone()).await, spec);
    assert_eq!(after_edit(json!({"extra": null}), json!({})).await, json!({"extra": null}));
}

#[tokio::test]
async fn round_trips_find_no_fault_in_such_a_hub() {
    RoundTrips::of(hub()).count(300).waive("spec.extra").assert().await;
}
