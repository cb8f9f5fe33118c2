//! Reads and writes the `fieldsV1` of a `managedFields` entry.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// Steps as `fieldsV1` writes them, such as `f:spec` and `k:{"name":"a"}`.
pub(crate) type Path = Vec<String>;

/// The members of a `fieldsV1`. Go and serde write the JSON in a step differently.
pub(crate) fn paths(fields: &Value) -> BTreeSet<Path> {
    let mut found = BTreeSet::new();
    for (step, within) in fields.as_object().into_iter().flatten().filter(|(step, _)| *step != ".")
    {
        let json = step.split_at_checked(2).filter(|(prefix, _)| *prefix != "f:");
        let json = json
            .and_then(|(prefix, json)| Some(format!("{prefix}{}", json.parse::<Value>().ok()?)));
        let step = vec![json.unwrap_or(step.clone())];
        found.extend(paths(within).into_iter().map(|rest| [step.clone(), rest].concat()));
        if *within == json!({}) || within.get(".").is_some() {
            found.insert(step);
        }
    }
    found
}

pub(crate) fn tree(paths: &BTreeSet<Path>) -> Value {
    let mut root = json!({});
    // The longest first, so that a member which has parts is marked as such.
    for path in paths.iter().rev() {
        let node = path.iter().fold(&mut root, |node, step| &mut node[step]);
        if node.is_null() { *node = json!({}) } else { node["."] = json!({}) }
    }
    root
}
