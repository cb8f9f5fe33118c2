//! The fields of one schema that another cannot hold.

use super::node::{RESOURCE_FIELDS, Schema};

impl Schema {
    /// The paths of its fields that `other` prunes, or gives another type.
    pub fn fields_lost_in(&self, other: &Self) -> Vec<String> {
        let mut lost = Vec::new();
        self.collect_lost(other, "", &mut lost);
        lost
    }

    fn collect_lost(&self, other: &Self, path: &str, lost: &mut Vec<String>) {
        let is_widened = self.kind == "integer" && other.kind == "number";
        if !self.kind.is_empty() && !other.kind.is_empty() && self.kind != other.kind && !is_widened
        {
            return lost.push(path.into());
        }
        for (key, own) in &self.properties {
            if self.is_resource && RESOURCE_FIELDS.contains(&key.as_str()) {
                continue;
            }
            match other.member(key) {
                Some(theirs) => own.collect_lost(theirs, &self.path_to(path, key), lost),
                None if other.leaves_alone(key) => {}
                None => lost.push(self.path_to(path, key)),
            }
        }
        match (&self.values, &other.values) {
            (Some(own), Some(theirs)) => own.collect_lost(theirs, &format!("{path}.*"), lost),
            (Some(_), None) if !other.is_open => lost.push(format!("{path}.*")),
            _ => {}
        }
        if let Some((own, theirs)) = self.items.as_ref().zip(other.items.as_ref()) {
            own.collect_lost(theirs, &format!("{path}[*]"), lost);
        }
    }
}

#[test]
fn a_field_is_lost_where_it_is_missing_or_has_another_type() {
    use serde_json::{Value, json};
    let lost = |own: Value, theirs: Value| {
        let schema = |spec| serde_json::from_value(json!({"properties": {"spec": spec}})).unwrap();
        Schema::fields_lost_in(&schema(own), &schema(theirs))
    };
    let with = |kind: &str| json!({"properties": {"a": {"type": kind}}});
    assert_eq!(lost(with("string"), json!({})), ["spec.a"]);
    assert_eq!(lost(with("string"), with("integer")), ["spec.a"]);
    assert_eq!(lost(json!({"items": with("string")}), json!({"items": {}})), ["spec[*].a"]);
    assert_eq!(lost(json!({"additionalProperties": {}}), with("string")), ["spec.*"]);
    for holds_it in [
        with("number"),
        json!({"x-kubernetes-preserve-unknown-fields": true}),
        json!({"additionalProperties": {"type": "integer"}}),
    ] {
        assert!(lost(with("integer"), holds_it).is_empty());
    }
}
