//! Tells of a change, on stdout and in an Event.

use evenkeel_core::text::one_line;
use jiff::Timestamp;
use kube::Client;
use serde_json::json;

use super::board::Change;
use crate::connection::{api_error, send};
use crate::output;

/// The only place for an Event about a cluster-scoped object.
const EVENTS: &str = "/api/v1/namespaces/default/events";

pub(super) async fn announce(client: &Client, change: &Change) {
    let Change { target, message, .. } = change;
    let (kind, reason) =
        if change.up { ("Normal", "WebhookUp") } else { ("Warning", "WebhookDown") };
    let now = format!("{:.0}", Timestamp::now());
    _ = output::line(format_args!("{now} {reason} {} {message}", target.reference()));
    let event = json!({
        "metadata": {"generateName": "evenkeel-monitor-"},
        "involvedObject": {
            "apiVersion": target.at("/apiVersion"),
            "kind": target.kind(),
            "name": target.name(),
            "uid": target.at("/metadata/uid"),
        },
        "type": kind,
        "reason": reason,
        "message": one_line(message, 1000),
        "source": {"component": "evenkeel-monitor"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    if let Err(error) =
        send(client, http::Request::post(EVENTS), event.to_string().into_bytes()).await
    {
        output::aside(format_args!("cannot create an event: {}", api_error(error)));
    }
}
