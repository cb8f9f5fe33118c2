//! The calls of `evenkeel inject` that cure a finding.

use evenkeel_objects::Object;

use crate::command::quoted;

/// For a bundle's folder, which a finding does not know.
pub const INTO_A_BUNDLE: &str = "evenkeel inject BUNDLE --image IMAGE --output-dir BUNDLE";

/// For the manifests that `object` came from, with these `flags`.
pub fn into_manifests(object: &Object, flags: &str) -> String {
    let input = match object.file.as_deref() {
        Some("stdin") => "-".into(),
        Some(file) => quoted(file),
        None => "MANIFESTS".into(),
    };
    format!("evenkeel inject {input} --image IMAGE{flags}")
}
