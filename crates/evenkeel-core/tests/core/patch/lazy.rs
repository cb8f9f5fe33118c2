//! The patch of a `Lazy`, with that of a typed object as the judge.

use std::sync::Arc;

use evenkeel_core::lazy::{self, Lazy};
use evenkeel_core::patch::{diff_encoded, without_nulls};
use evenkeel_core::review::Denial;
use fastrand::Rng;
use serde_json::{Value, json};

use super::{Item, patched, random_raw, word};

type Edited = Result<(), Denial>;

fn review_of(object: &str) -> Arc<String> {
    let request = format!(r#"{{"uid": "1", "operation": "CREATE", "object": {object}}}"#);
    Arc::new(format!(
        r#"{{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {request}}}"#
    ))
}

fn read(object: &str) -> Lazy {
    lazy::parse(&review_of(object)).unwrap().1.unwrap()
}

/// The patch for an edit of `object`. Applied, it must give what the edited value reads as.
fn patch_for(object: &str, edit: impl FnOnce(&mut Lazy) -> Edited) -> Result<Value, Denial> {
    let review = review_of(object);
    let mut lazy = lazy::parse(&review).unwrap().1.unwrap();
    edit(&mut lazy)?;
    let patch = json!(lazy::patch(&review, &lazy)?);
    assert_eq!(applied(object, &patch), lazy.get::<Value>()?.unwrap());
    Ok(patch)
}

fn applied(object: &str, patch: &Value) -> Value {
    let mut result = serde_json::from_str(object).unwrap();
    let patch: json_patch::Patch = serde_json::from_value(patch.clone()).unwrap();
    json_patch::patch(&mut result, &patch).unwrap();
    result
}

/// Makes the same random edits in both forms.
fn edit_both(rng: &mut Rng, item: &mut Item, lazy: &mut Lazy) -> Edited {
    for (child, lazy_child) in item.children.iter_mut().zip(lazy["children"].items_mut()?) {
        edit_both(rng, child, lazy_child)?;
    }
    // The typed form could take a removal beside an insertion for a rename.
    let grows = rng.bool();
    for _ in 0..rng.u8(..4) {
        match rng.u8(..9) {
            0 => {
                item.image = rng.bool().then(|| word(rng));
                lazy["image"].set(&item.image)?;
            }
            1 => {
                item.weight += 1;
                let weight: u32 = lazy["weight"].get()?.unwrap_or_default();
                lazy["weight"].set(weight + 1)?;
            }
            2 => {
                let (key, value) = (word(rng), word(rng));
                lazy["labels"][&key].set(&value)?;
                item.labels.insert(key, value);
            }
            3 => {
                let key = word(rng);
                item.labels.remove(&key);
                lazy["labels"].remove(&key)?;
            }
            4 => {
                let (index, arg) = (rng.usize(..=item.args.len()), word(rng));
                lazy["args"].insert(index, &arg)?;
                item.args.insert(index, arg);
            }
            5 => {
                let unwanted = word(rng);
                item.args.retain(|arg| *arg != unwanted);
                lazy["args"].retain(|arg| Ok(arg.get::<String>()?.as_ref() != Some(&unwanted)))?;
            }
            6 => {
                rng.clone().shuffle(&mut item.children);
                rng.shuffle(lazy["children"].items_mut()?);
            }
            _ if grows => {
                let new = Item { name: format!("new{}", rng.u64(..)), ..Item::default() };
                let index = rng.usize(..=item.children.len());
                lazy["children"].insert(index, &new)?;
                item.children.insert(index, new);
            }
            _ => {
                let mut twin = rng.clone();
                item.children.retain(|_| twin.bool());
                lazy["children"].retain(|_| Ok(rng.bool()))?;
            }
        }
    }
    Ok(())
}

#[test]
fn an_edit_gives_what_the_same_edit_of_a_typed_object_gives() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let raw = random_raw(&mut rng, 2);
        let text = if rng.bool() { raw.to_string() } else { format!("{raw:#}") };
        let mut patch = Value::Null;
        let (expected, _) = patched(&raw, |item: &mut Item| {
            patch = patch_for(&text, |lazy| edit_both(&mut rng, item, lazy)).unwrap();
        });
        assert_eq!(without_nulls(&applied(&text, &patch)), without_nulls(&expected), "seed {seed}");
    }
}

#[test]
fn looking_and_setting_what_is_there_make_no_patch() {
    let patch = patch_for(r#"{"a": {"b": "c", "none": null}, "list": [1]}"#, |object| {
        object["a"]["b"].set("c")?;
        object["a"]["none"].set(Value::Null)?;
        object["absent"]["deeper"].remove("key")?;
        object["absent"]["list"].retain(|_| Ok(false))?;
        object["list"].items_mut().map(drop)
    });
    assert_eq!(patch.unwrap(), json!([]));
}

#[test]
fn each_edit_is_one_operation_and_missing_parents_are_made() {
    let patch = patch_for(r#"{"list": [{"name": "app"}], "map": null, "old": 1}"#, |object| {
        object["list"].insert(0, json!({"name": "first", "unset": null}))?;
        object["list"].items_mut()?[1]["a/b"].set(true)?;
        object["map"]["deep"]["list"].push(1)?;
        object.remove("old")
    });
    let expected = json!([
        {"op": "add", "path": "/list/0", "value": {"name": "first", "unset": null}},
        {"op": "add", "path": "/list/1/a~1b", "value": true},
        {"op": "add", "path": "/map", "value": {"deep": {"list": [1]}}},
        {"op": "remove", "path": "/old"},
    ]);
    assert_eq!(patch.unwrap(), expected);
}

#[test]
fn values_that_are_moved_copied_or_replaced_are_followed() {
    let object = r#"{"a": {"x": 1}, "b": {"y": [2, 3]}}"#;
    let result = |edit: fn(&mut Lazy) -> Edited| applied(object, &patch_for(object, edit).unwrap());
    let copied = result(|object| {
        object["a"] = object["b"].clone();
        object["a"]["y"].push(4)
    });
    assert_eq!(copied, json!({"a": {"y": [2, 3, 4]}, "b": {"y": [2, 3]}}));
    let unwrapped = result(|object| {
        *object = object["b"].clone();
        Ok(())
    });
    assert_eq!(unwrapped, json!({"y": [2, 3]}));
    assert_eq!(result(|object| object.set(json!({"a": {"x": 2}}))), json!({"a": {"x": 2}}));
}

#[test]
fn a_key_is_the_same_however_it_is_escaped() {
    let object = r#"{"\u0061": {"\u003c\"}": "old"}, "{": "}"}"#;
    assert_eq!(read(object)["a"]["<\"}"].get::<String>().unwrap().unwrap(), "old");
    let patch = patch_for(object, |object| object["a"]["<\"}"].set("new")).unwrap();
    assert_eq!(applied(object, &patch), json!({"a": {"<\"}": "new"}, "{": "}"}));
}

#[test]
fn a_value_of_another_type_is_refused_with_its_path() {
    let text = r#"{"spec": {"containers": [{"image": "a"}, {"image": 5}]}}"#;
    let object = read(text);
    let containers = &object["spec"]["containers"];
    let image = &containers.items().unwrap()[1]["image"];
    for (refusal, expected) in [
        (image.get::<String>().err(), "spec.containers[1].image: invalid type: integer `5`"),
        (image.items().err(), "spec.containers[1].image: expected a list"),
        (containers.members().err(), "spec.containers: expected a map"),
        (containers["image"]["tag"].get::<String>().err(), "spec.containers: expected a map"),
        (containers.get::<Vec<Item>>().err(), "spec.containers[1].image: invalid type"),
        (patch_for(text, |it| it["spec"].push(1)).err(), "spec: expected a list"),
        (
            patch_for(text, |it| it["spec"]["containers"]["a"].set(1)).err(),
            "spec.containers: expected a map",
        ),
    ] {
        let refusal = refusal.expect(expected).to_string();
        assert!(refusal.starts_with(expected), "{refusal}");
    }
}

/// Either answer would have some policy admit what it should deny.
#[test]
fn a_key_into_a_list_is_neither_absent_nor_there() {
    let object = read(r#"{"containers": [{"privileged": true}]}"#);
    assert!(object["containers"]["privileged"].is_absent().is_err());
    assert!(object["volumes"]["hostPath"].is_absent().unwrap());
    assert!(!object["containers"].is_absent().unwrap());
}

#[test]
fn an_assignment_by_key_into_a_list_is_refused_also_if_the_list_is_new() {
    for list in ["old", "new"] {
        let patch = patch_for(r#"{"old": [1], "value": 2}"#, |object| {
            object[list].push(1)?;
            object[list]["key"] = object["value"].clone();
            Ok(())
        });
        assert!(patch.unwrap_err().to_string().ends_with("expected a map"), "{list}");
    }
}

#[test]
fn a_number_is_never_read_in_part() {
    let object = read(r#"{"huge": 1e+30, "fraction": 1.5}"#);
    assert!(object["huge"].get::<u128>().is_err() && object["fraction"].get::<i128>().is_err());
}

#[test]
fn an_item_that_is_only_moved_keeps_its_nulls() {
    let object = r#"{"list": [{"values": {"unset": null}}, null, "last"]}"#;
    let patch = patch_for(object, |object| object["list"].items_mut().map(<[Lazy]>::reverse));
    let expected = json!({"list": ["last", null, {"values": {"unset": null}}]});
    assert_eq!(applied(object, &patch.unwrap()), expected);
}

#[test]
fn an_object_or_an_edit_that_is_too_deep_for_the_stack_is_refused() {
    let nested = |depth, leaf| format!("{}{leaf}{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    let parse = |depth| lazy::parse(&review_of(&nested(depth, 1))).unwrap().1;
    assert!(parse(128).is_ok());
    assert!(parse(129).unwrap_err().to_string().ends_with("more than 128 levels deep"));
    let (before, after) = (nested(9000, 1), nested(9000, 2));
    let error = diff_encoded(&before, &[], &before, &after).unwrap_err();
    assert!(error.to_string().ends_with("more than 128 levels deep"));
}

#[test]
fn a_long_list_is_edited_item_by_item() {
    let items = Vec::from_iter((0..20_000).map(|n| json!({"name": n})));
    let patch = patch_for(&json!({"items": items}).to_string(), |object| {
        // An error that looked for its path from the top would make this take minutes.
        object["items"].retain(|item| Ok(item["name"].items().is_err()))?;
        object["items"].retain(|item| Ok(item["name"].get::<u32>()? != Some(7)))?;
        object["items"].items_mut()?[19_998]["seen"].set(true)
    });
    let expected = json!([
        {"op": "remove", "path": "/items/7"},
        {"op": "add", "path": "/items/19998/seen", "value": true},
    ]);
    assert_eq!(patch.unwrap(), expected);
}

#[test]
fn a_review_that_is_cut_off_is_refused_and_so_is_reading_what_is_not_json() {
    let review = review_of(r#"{"good": 1, "bad": tru}"#);
    for length in 0..review.len() {
        assert!(lazy::parse(&Arc::new(review[..length].to_owned())).is_err(), "{length}");
    }
    let object = lazy::parse(&review).unwrap().1.unwrap();
    assert_eq!(object["good"].get::<u8>().unwrap(), Some(1));
    assert!(object["bad"].get::<bool>().unwrap_err().to_string().starts_with("bad: "));
}

#[test]
fn a_review_with_two_objects_is_refused() {
    for objects in [r#"{"a": 1}, "object": {"a": 2}"#, r#"null, "\u006fbject": {"a": 2}"#] {
        let refusal = lazy::parse(&review_of(objects)).unwrap_err();
        assert!(refusal.to_string().contains("duplicate field `object`"), "{refusal}");
    }
}

#[test]
fn a_null_stays_beside_an_edit_and_in_a_copy_until_it_is_removed() {
    let object = r#"{"a": {"unset": null, "gone": null}}"#;
    let patch = patch_for(object, |object| {
        object["a"].remove("gone")?;
        object["b"] = object["a"].clone();
        object["b"]["item"].set(Item::default())
    });
    let result = applied(object, &patch.unwrap());
    assert_eq!(
        (&result["a"], result["b"].get("unset")),
        (&json!({"unset": null}), Some(&Value::Null))
    );
    assert_eq!(result["b"]["item"].get("image"), None);
}
