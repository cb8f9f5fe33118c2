//! Parts of the JSON patches that change a registration.

use serde_json::{Value, json};

use crate::registration::{MatchCondition, Placed};

/// `operations` as a patch that conflicts if `object` has been written since it was read.
pub fn unless_changed(object: &Value, mut operations: Vec<Value>) -> Option<Value> {
    if operations.is_empty() {
        return None;
    }
    let revision = &object["metadata"]["resourceVersion"];
    operations.push(json!({"op": "add", "path": "/metadata/resourceVersion", "value": revision}));
    Some(operations.into())
}

/// Leaves the fields that `manager` has written with no owner, so that any apply may change them.
pub fn disown(object: &Value, manager: &str) -> Vec<Value> {
    let mut owners = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let index = owners.position(|owner| owner["manager"] == manager);
    let remove = |at| json!({"op": "remove", "path": format!("/metadata/managedFields/{at}")});
    Vec::from_iter(index.map(remove))
}

/// Gives the entry's match condition `name` this `expression`, or takes it out. An installer merges
/// conditions by their names, and so leaves alone one that it does not know.
pub(super) fn set_condition(
    placed: &Placed,
    name: &str,
    expression: Option<String>,
) -> Option<Value> {
    let mut conditions = placed.entry.match_conditions.clone();
    conditions.retain(|condition| condition.name != name);
    if placed.entry.condition(name) == expression.as_deref() {
        return None;
    }
    conditions
        .extend(expression.map(|expression| MatchCondition { name: name.into(), expression }));
    let path = format!("{}/matchConditions", placed.pointer);
    Some(json!({"op": "add", "path": path, "value": conditions}))
}
