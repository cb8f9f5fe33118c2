//! Drops a CRD's schemas, which are most of its size.

use evenkeel_versions::{Definition, Example};
use serde_json::Value;

use crate::object::Object;

/// The member of a CRD's version that takes the place of its schema: an object that fits it.
pub const EXAMPLE: &str = "example";

/// The member beside it that says whether that object is known to be valid.
pub const EXAMPLE_IS_VALID: &str = "exampleIsValid";

impl Object {
    /// The object, with an example in place of each of a CRD's schemas.
    pub fn without_schemas(mut self) -> Self {
        let is_crd = self.kind() == "CustomResourceDefinition";
        let Some(definition) = is_crd.then(|| Definition::read(&self.value).ok()).flatten() else {
            return self;
        };
        self.note_schemas();
        let listed = self.value["spec"]["versions"].as_array_mut().into_iter().flatten();
        for (listed, version) in listed.filter_map(Value::as_object_mut).zip(&definition.versions) {
            listed.remove("schema");
            if let Some(example) = Example::of(&definition, version) {
                listed.insert(EXAMPLE.into(), example.members.into());
                listed.insert(EXAMPLE_IS_VALID.into(), example.is_valid.into());
            }
        }
        self
    }
}
