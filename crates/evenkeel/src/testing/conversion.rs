//! Conversions, run with no server between.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::json::to_json;
use crate::handlers::Conversion;

/// `object`, of any version, converted to `version`, such as `v1`.
///
/// # Panics
///
/// If the conversion fails, a version is unknown, or the result does not fit `T`.
pub async fn convert<T: DeserializeOwned>(
    conversion: impl Into<Conversion>,
    object: &impl Serialize,
    version: &str,
) -> T {
    let (conversion, object) = (conversion.into(), to_json(object));
    let index_of = |version: &str| {
        let index = conversion.versions.iter().position(|known| known == version);
        index.unwrap_or_else(|| panic!("{version:?} is not a version in {conversion:?}"))
    };
    let (from, to) = (index_of(version_of(&object)), index_of(version));
    let raw = serde_json::value::to_raw_value(&object).expect("JSON encodes");
    let converted = conversion.convert(&raw, from, to).await;
    let converted = converted.unwrap_or_else(|error| panic!("{error}"));
    serde_json::from_str(converted.get())
        .unwrap_or_else(|error| panic!("the object does not fit: {error}"))
}

/// Asserts that `object`, of any version, comes back unchanged from every other version.
///
/// # Panics
///
/// If a conversion fails or changes the object, or its version is unknown.
pub async fn assert_round_trip(conversion: impl Into<Conversion>, object: &impl Serialize) {
    let (conversion, original) = (conversion.into(), to_json(object));
    for version in &conversion.versions {
        let away: Value = convert(conversion.clone(), &original, version).await;
        let returned = convert(conversion.clone(), &away, version_of(&original)).await;
        let (sent, returned) = (as_stored(original.clone()), as_stored(returned));
        let patch = json_patch::diff(&sent, &returned);
        let paths = patch.iter().map(|operation| {
            let (pointer, show) = (operation.path().as_str(), |it: Option<&Value>| {
                it.map_or("nothing".into(), Value::to_string)
            });
            format!(
                "\n  {}: {} became {}",
                pointer[1..].replace('/', "."),
                show(sent.pointer(pointer)),
                show(returned.pointer(pointer))
            )
        });
        assert!(
            patch.is_empty(),
            "a trip through {version} changed the object:{}",
            String::from_iter(paths)
        );
    }
}

fn version_of(object: &Value) -> &str {
    object["apiVersion"].as_str().and_then(|both| both.rsplit('/').next()).unwrap_or_default()
}

/// The API server stores empty labels or annotations as none.
fn as_stored(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|_, value| *value != json!({}));
    }
    object
}
