//! The Widget's versions, and the conversions between them.

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a `v1alpha1` Widget keeps the color that it has no field for.
const COLOR_ANNOTATION: &str = "example.com/color";

/// What the controller reports.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WidgetStatus {
    /// The Widget in words.
    pub summary: String,
}

/// The first version.
pub mod v1alpha1 {
    use super::*;

    /// A number of widgets.
    #[derive(kube::CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "example.com", version = "v1alpha1", kind = "Widget")]
    #[kube(namespaced, status = "WidgetStatus", doc = "A number of widgets.")]
    pub struct WidgetSpec {
        /// How many there are.
        pub size: u32,
    }
}

/// The storage version.
pub mod v1 {
    use super::*;

    /// A number of widgets of one color.
    #[derive(kube::CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "example.com", version = "v1", kind = "Widget")]
    #[kube(namespaced, status = "WidgetStatus", doc = "A number of widgets of one color.")]
    pub struct WidgetSpec {
        /// How many there are.
        pub replicas: u32,
        /// Their color: blue by default.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub color: Option<String>,
    }
}

impl From<v1alpha1::Widget> for v1::Widget {
    fn from(mut old: v1alpha1::Widget) -> Self {
        let color = old.annotations_mut().remove(COLOR_ANNOTATION);
        let spec = v1::WidgetSpec { replicas: old.spec.size, color };
        Self { metadata: old.metadata, spec, status: old.status }
    }
}

impl From<v1::Widget> for v1alpha1::Widget {
    fn from(new: v1::Widget) -> Self {
        let spec = v1alpha1::WidgetSpec { size: new.spec.replicas };
        let mut old = Self { metadata: new.metadata, spec, status: new.status };
        if let Some(color) = new.spec.color {
            old.annotations_mut().insert(COLOR_ANNOTATION.into(), color);
        }
        old
    }
}
