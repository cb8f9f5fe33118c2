//! The object of a CRD that made-up requests are for.

use evenkeel_core::review::specimen::NAME;
use serde_json::{Map, Value, json};

use crate::definition::{Definition, Version};
use crate::generate::Generator;

/// The smallest object of one version, with its defaults.
pub struct Example {
    /// Its members. Its metadata is only a name.
    pub members: Map<String, Value>,
    /// Whether it is known to be valid. Otherwise only the API server may be shown it.
    pub is_valid: bool,
}

impl Example {
    /// Nothing, if none was found.
    pub fn of(definition: &Definition, version: &Version) -> Option<Self> {
        let mut object = Generator::new(definition, version, 0).smallest()?;
        object.as_object_mut()?.insert("metadata".into(), json!({"name": NAME}));
        let mut doubts = version.schema.violations(&object);
        version.schema.open_questions(&object, "", &mut doubts);
        let members = std::mem::take(object.as_object_mut()?);
        Some(Self { members, is_valid: doubts.is_empty() })
    }
}
