//! Gives an object what the API server prunes and defaults: unknown fields, nulls and gaps.

use fastrand::Rng;
use serde_json::{Value, json};

/// Changes about one in `odds` of the objects, members and items in `value`.
pub fn roughen(value: &mut Value, odds: u32, rng: &mut Rng) {
    let change = |part: &mut Value, rng: &mut Rng| {
        if rng.u32(..odds * 4) == 0 {
            *part = Value::Null;
        }
        roughen(part, odds, rng);
    };
    // The API server refuses an embedded resource without these.
    let is_needed = |key: &str| ["apiVersion", "kind", "metadata"].contains(&key);
    match value {
        Value::Object(members) => {
            members.retain(|key, _| is_needed(key) || rng.u32(..odds * 4) > 0);
            for (key, member) in members.iter_mut() {
                if !is_needed(key) {
                    change(member, rng);
                } else if key == "metadata" && member.get("name").is_some() {
                    member["unheardOf"] = 1.into();
                }
            }
            if rng.u32(..odds) == 0 {
                let unknown =
                    [json!({"a": {"b": 1}, "c": null}), json!([{"a": 1}, [{"b": 2}]]), Value::Null];
                members.extend(rng.choice(unknown).map(|it| ("unheardOf".into(), it)));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| change(item, rng)),
        _ => {}
    }
}
