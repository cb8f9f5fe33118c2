//! Drops a CRD's schemas, which are most of its size.

use evenkeel_versions::{Definition, Generator};
use serde_json::Value;

use crate::object::Object;

/// The member of a CRD's version that takes the place of its schema: an object that fits it.
pub(crate) const EXAMPLE: &str = "example";

impl Object {
    /// The object, with an example in place of each of a CRD's schemas.
    pub fn without_schemas(mut self) -> Self {
        let is_crd = self.kind() == "CustomResourceDefinition";
        let Some(definition) = is_crd.then(|| Definition::read(&self.value).ok()).flatten() else {
            return self;
        };
        let listed = self.value["spec"]["versions"].as_array_mut().into_iter().flatten();
        for (listed, version) in listed.filter_map(Value::as_object_mut).zip(&definition.versions) {
            listed.remove("schema");
            listed.extend(
                Generator::new(&definition, version, 0).smallest().map(|it| (EXAMPLE.into(), it)),
            );
        }
        self
    }
}
