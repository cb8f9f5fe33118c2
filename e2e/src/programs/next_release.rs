//! What a later release of the example adds: a CRD version and a webhook.

use evenkeel::{Denial, Gate, Request};
use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use widget_operator::widget::{WidgetStatus, v1};

#[derive(kube::CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v2", kind = "Widget", namespaced, status = "WidgetStatus")]
pub struct WidgetSpec {
    count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    color: Option<String>,
}

impl From<v1::Widget> for Widget {
    fn from(old: v1::Widget) -> Self {
        let spec = WidgetSpec { count: old.spec.replicas, color: old.spec.color };
        Self { metadata: old.metadata, spec, status: old.status }
    }
}

impl From<Widget> for v1::Widget {
    fn from(new: Widget) -> Self {
        let spec = v1::WidgetSpec { replicas: new.spec.count, color: new.spec.color };
        Self { metadata: new.metadata, spec, status: new.status }
    }
}

pub async fn check_color(widget: v1::Widget, _: Request<v1::Widget>) -> Result<(), Denial> {
    match widget.spec.color.as_deref() {
        Some("plaid") => Err(Denial::field("spec.color", "must be one color")),
        _ => Ok(()),
    }
}

/// Watches the new version, as the release's controller would, and opens `synced` once it has
/// listed every Widget in it.
pub async fn watch(client: Client, synced: Gate) {
    let events = watcher(Api::<Widget>::all(client), watcher::Config::default()).default_backoff();
    events
        .for_each(async |event| {
            if let Ok(watcher::Event::InitDone) = event {
                synced.open();
            }
        })
        .await;
}
