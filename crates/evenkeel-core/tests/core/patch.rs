mod lazy;

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::patch::{diff_encoded, encode};
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Like a generated Kubernetes type: it has defaults and nulls, and drops what it doesn't know.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Item {
    name: String,
    image: Option<String>,
    weight: u32,
    labels: BTreeMap<String, String>,
    args: Vec<String>,
    children: Vec<Item>,
    /// Not in the JSON: the test's own record of which raw item this was.
    #[serde(skip)]
    origin: Option<String>,
}

/// `raw` after the edit, and the number of operations.
fn patched<T: Serialize + DeserializeOwned>(
    raw: &Value,
    edit: impl FnOnce(&mut T),
) -> (Value, usize) {
    let mut typed = T::deserialize(raw).unwrap();
    let before = encode(&typed, 0).unwrap();
    edit(&mut typed);
    let patch = diff_encoded(&raw.to_string(), &[], &before, &encode(&typed, 0).unwrap()).unwrap();
    let mut result = raw.clone();
    json_patch::patch(
        &mut result,
        &serde_json::from_value::<json_patch::Patch>(json!(patch)).unwrap(),
    )
    .unwrap();
    (result, patch.len())
}

fn word(rng: &mut Rng) -> String {
    rng.choice(["a", "b", "a/b", "~0", "~1", "", "-", "0", "é"]).unwrap().into()
}

fn random_raw(rng: &mut Rng, depth: u32) -> Value {
    let name = format!("item{}", rng.u64(..));
    let mut raw = json!({"name": name, "unknown": {"of": name}});
    let children: Vec<_> = (0..rng.u32(..=2 * depth)).map(|_| random_raw(rng, depth - 1)).collect();
    for (key, value) in [
        ("image", if rng.bool() { word(rng).into() } else { Value::Null }),
        ("weight", rng.u32(..3).into()),
        ("labels", (0..rng.u8(..3)).map(|_| (word(rng), word(rng))).collect()),
        ("args", (0..rng.u8(..4)).map(|_| word(rng)).collect()),
        ("children", children.into()),
    ] {
        if rng.u8(..4) > 0 {
            raw[key] = value;
        }
    }
    raw
}

fn random_edit(rng: &mut Rng, item: &mut Item) {
    item.origin = Some(item.name.clone());
    item.children.iter_mut().for_each(|child| random_edit(rng, child));
    let children = &mut item.children;
    // A removal beside an insertion could be taken for a rename, and rightly so.
    let grows = rng.bool();
    for _ in 0..rng.u8(..4) {
        match rng.u8(..9) {
            0 => item.image = rng.bool().then(|| word(rng)),
            1 => item.weight += 1,
            2 => _ = item.labels.insert(word(rng), word(rng)),
            3 => _ = item.labels.pop_first(),
            4 => item.args.insert(rng.usize(..=item.args.len()), word(rng)),
            5 => item.args.retain(|_| rng.bool()),
            6 => rng.shuffle(children),
            _ if grows => {
                let new = Item { name: format!("new{}", rng.u64(..)), ..Item::default() };
                children.insert(rng.usize(..=children.len()), new);
            }
            _ => children.retain(|_| rng.u8(..3) > 0),
        }
    }
}

fn assert_matches(result: &Value, intended: &Item, seed: u64) {
    let expected = intended.origin.as_ref().map_or(Value::Null, |name| json!({"of": name}));
    assert_eq!(result["unknown"], expected, "seed {seed}");
    for (index, child) in intended.children.iter().enumerate() {
        assert_matches(&result["children"][index], child, seed);
    }
}

#[test]
fn a_patch_gives_the_intended_edit_and_keeps_unknown_fields() {
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let (raw, mut intended) = (random_raw(&mut rng, 2), Item::default());
        let (result, _) = patched(&raw, |item: &mut Item| {
            random_edit(&mut rng, item);
            intended = item.clone();
        });
        assert_eq!(json!(Item::deserialize(&result).unwrap()), json!(intended), "seed {seed}");
        assert_matches(&result, &intended, seed);
        assert_eq!(patched(&raw, |_: &mut Item| {}).1, 0, "seed {seed}");
    }
}

#[test]
fn inserting_ahead_is_one_operation() {
    let raw = json!({"children": [{"name": "app", "unknown": 1}]});
    let sidecar = Item { name: "sidecar".into(), ..Item::default() };
    let (result, operations) = patched(&raw, |item: &mut Item| item.children.insert(0, sidecar));
    assert_eq!((&result["children"][1], operations), (&raw["children"][0], 1));
    assert!(
        result["children"][0].get("unknown").is_none()
            && result["children"][0].get("image").is_none()
    );
}

#[test]
fn a_renamed_item_keeps_its_unknown_fields_and_a_replaced_one_does_not() {
    let raw = json!({
        "children": [{"name": "app", "image": "a", "weight": 1, "args": ["x"], "unknown": 1}],
    });
    let (renamed, _) = patched(&raw, |item: &mut Item| item.children[0].name = "main".into());
    assert_eq!(renamed["children"][0]["unknown"], 1);
    let (replaced, _) = patched(&raw, |item: &mut Item| {
        item.children[0] = Item { name: "other".into(), ..Item::default() }
    });
    assert!(replaced["children"][0].get("unknown").is_none());
}

#[test]
fn items_with_no_merge_key_are_followed_by_their_fields() {
    #[derive(Serialize, Deserialize)]
    struct Rule {
        host: String,
        limit: u32,
    }
    let raw = json!([
        {"host": "a", "limit": 1, "unknown": "a"},
        {"host": "b", "limit": 2, "unknown": "b"},
    ]);
    let (result, _) = patched(&raw, |rules: &mut Vec<Rule>| {
        rules.iter_mut().for_each(|rule| rule.limit += 10);
        rules.insert(0, Rule { host: "c".into(), limit: 0 });
    });
    let [a, b] = [("a", 11), ("b", 12)]
        .map(|(host, limit)| json!({"host": host, "limit": limit, "unknown": host}));
    assert_eq!(result, json!([{"host": "c", "limit": 0}, a, b]));
}

#[test]
fn a_list_that_the_type_reorders_is_replaced_whole() {
    let (result, _) =
        patched(&json!(["c", "a", "b"]), |set: &mut BTreeSet<String>| _ = set.remove("a"));
    assert_eq!(result, json!(["b", "c"]));
}

#[test]
fn a_long_list_keeps_its_unknown_fields() {
    let children: Vec<_> =
        (0..5000).map(|n| json!({"name": n.to_string(), "unknown": n})).collect();
    let (result, _) = patched(&json!({"children": children}), |item: &mut Item| {
        item.children.reverse();
        item.children.iter_mut().for_each(|child| child.weight = 1);
    });
    assert_eq!(result["children"][0], json!({"name": "4999", "unknown": 4999, "weight": 1}));
}

#[test]
fn an_edit_that_makes_an_item_equal_its_neighbour_is_no_move() {
    #[derive(Serialize, Deserialize)]
    struct Route {
        weight: u32,
    }
    let routes = |weights: [u32; 3]| {
        weights
            .iter()
            .zip(["a", "b", "c"])
            .map(|(w, host)| json!({"host": host, "weight": w}))
            .collect()
    };
    let raw: Value = routes([1, 2, 3]);
    let (raised, _) = patched(&raw, |routes: &mut Vec<Route>| {
        routes.iter_mut().for_each(|route| route.weight += 1)
    });
    assert_eq!(raised, routes([2, 3, 4]));
    let (reversed, _) = patched(&raw, |routes: &mut Vec<Route>| routes.reverse());
    assert_eq!(reversed[0], raw[2]);
}

#[test]
fn editing_only_the_merge_key_keeps_the_item() {
    let raw = json!([{"name": "data", "mountPath": "/a", "readOnly": true}]);
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Mount {
        name: String,
        mount_path: String,
    }
    let (result, _) = patched(&raw, |mounts: &mut Vec<Mount>| mounts[0].mount_path = "/b".into());
    assert_eq!(result, json!([{"name": "data", "mountPath": "/b", "readOnly": true}]));
}

#[test]
fn an_edit_in_a_set_that_is_sorted_by_a_number_lands_on_its_own_item() {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    struct Port {
        port: u16,
        open: bool,
    }
    let raw = json!([{"port": 90, "open": false}, {"port": 80, "open": false}]);
    let (result, _) = patched(&raw, |ports: &mut BTreeSet<Port>| {
        ports.pop_first();
        ports.insert(Port { port: 80, open: true });
    });
    assert_eq!(result, json!([{"port": 80, "open": true}, {"port": 90, "open": false}]));
}

#[test]
fn removing_an_item_and_appending_another_moves_no_unknown_field() {
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Source {
        secret_ref: Option<Value>,
        host: Option<String>,
        protocol: Option<String>,
    }
    let shapes: [fn(&str) -> Value; 3] = [
        |name| json!({"secretRef": {"name": name}}),
        |name| json!({"host": name}),
        |name| json!({"host": name, "protocol": "TCP"}),
    ];
    for item in shapes {
        let mut raw = json!([item("old"), item("own")]);
        raw[0]["later"] = "x".into();
        let (result, _) = patched(&raw, |sources: &mut Vec<Source>| {
            sources.remove(0);
            sources.push(Source::deserialize(item("new")).unwrap());
        });
        assert_eq!(result, json!([item("own"), item("new")]));
    }
}

#[test]
fn items_that_look_the_same_keep_their_places_and_lend_nothing_once_one_has_gone() {
    #[derive(Serialize, Deserialize)]
    struct Container {
        image: String,
    }
    let raw = json!([{"image": "a", "name": "one"}, {"image": "a", "name": "two"}]);
    let (edited, _) = patched(&raw, |all: &mut Vec<Container>| all[0].image = "b".into());
    assert_eq!(edited, json!([{"image": "b", "name": "one"}, raw[1]]));
    let (fewer, _) = patched(&raw, |all: &mut Vec<Container>| _ = all.remove(0));
    assert_eq!(fewer, json!([{"image": "a"}]));
}

#[test]
fn a_null_in_a_free_form_field_is_a_value_and_a_none_is_not() {
    #[derive(Serialize, Deserialize)]
    struct Release {
        note: Option<String>,
        values: Value,
    }
    let raw = json!({"note": "a", "values": {"kept": null, "gone": null, "set": 1}});
    let (result, _) = patched(&raw, |release: &mut Release| {
        release.note = None;
        release.values = json!({"kept": null, "set": null, "new": {"inner": null}});
    });
    assert_eq!(result, json!({"values": {"kept": null, "set": null, "new": {"inner": null}}}));
}

#[test]
fn what_an_item_refers_to_is_not_its_name() {
    #[derive(Serialize, Deserialize)]
    struct Route {
        path: String,
        backend: Value,
    }
    let route =
        |path: &str, name: &str| json!({"path": path, "backend": {"name": name}, "unknown": path});
    let raw = json!([route("/admin", "blue"), route("/", "green")]);
    let (result, _) = patched(&raw, |routes: &mut [Route; 2]| {
        let [one, other] = routes;
        std::mem::swap(&mut one.backend, &mut other.backend);
    });
    assert_eq!(result, json!([route("/admin", "green"), route("/", "blue")]));
}

/// A conversion or a mutator writes back what it read, so a float that is read a little off is stored so.
#[test]
fn a_float_is_decoded_to_its_last_digit() {
    for float in (1..2000).map(|n| 1.0 / f64::from(n)).chain([4.2222222222222227e74]) {
        let text = serde_json::value::to_raw_value(&float).unwrap();
        assert_eq!(evenkeel_core::review::decode::<f64>(&text).unwrap(), float);
    }
}
