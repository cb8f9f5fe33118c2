//! Drops a CRD's schemas, which are most of its size.

use serde_json::Value;

use crate::object::Object;
use crate::specimen;

/// The member of a CRD's version that takes the place of its schema: an object that fits it.
pub(crate) const EXAMPLE: &str = "example";

impl Object {
    /// The object, with an example in place of each of a CRD's schemas.
    pub fn without_schemas(mut self) -> Self {
        let versions = self.value.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
        for version in versions.into_iter().flatten().filter_map(Value::as_object_mut) {
            if let Some(schema) = version.remove("schema") {
                version.insert(EXAMPLE.into(), specimen::of_schema(&schema["openAPIV3Schema"]));
            }
        }
        self
    }
}
