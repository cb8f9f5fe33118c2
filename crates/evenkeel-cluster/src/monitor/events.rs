//! Tells of a change, to the caller and in an Event.

use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_runtime::api::{Address, Notice};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::EventSource;
use kube::Client;

use super::board::Change;
use crate::api::{api_error, in_time};
use crate::progress::{Progress, Tell};

const COMPONENT: &str = "evenkeel-monitor";

pub(super) async fn announce(client: &Client, change: &Change, tell: Tell<'_>) {
    let Change { target, message, up } = change;
    let reason = if *up { "WebhookUp" } else { "WebhookDown" };
    let now = Timestamp::now();
    tell(Progress::Event(format!("{now:.0} {reason} {} {message}", target.reference())));
    let Some(kind) = TargetKind::of(target.group(), target.kind()) else { return };
    let notice = Notice {
        about: Address::of_target(&TargetId { kind, name: target.name().into() }),
        uid: Some(target.text("/metadata/uid").into()),
        source: EventSource { component: Some(COMPONENT.into()), host: None },
        prefix: COMPONENT.into(),
        is_warning: !up,
        reason,
        message: message.clone(),
        at: now,
    };
    if let Err(error) = in_time(notice.publish(client.clone())).await {
        tell(Progress::Note(format!("cannot create an event: {}", api_error(error))));
    }
}
