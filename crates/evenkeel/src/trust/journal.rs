//! Tells of each action and warning: in the log, the metrics and an Event.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::text::one_line;
use evenkeel_core::trust::Reason;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::Api;
use kube::api::PostParams;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::api::{MANAGER, describe};
use crate::replica::Replica;

/// How often a warning that still holds is repeated.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

/// Events are a courtesy. They are dropped before they pile up or hold up a repair.
const MAX_PENDING: usize = 32;
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Journal {
    replica: Arc<Replica>,
    /// The root Secret's uid, by which `kubectl describe` finds its Events.
    pub secret_uid: Option<String>,
    warned: HashMap<String, Instant>,
    pending: JoinSet<()>,
}

impl Journal {
    pub fn new(replica: Arc<Replica>) -> Self {
        Self { replica, secret_uid: None, warned: HashMap::new(), pending: JoinSet::new() }
    }

    pub fn record(&mut self, reason: &Reason, now: Timestamp) {
        let message = reason.to_string();
        if reason.is_warning() {
            self.warned.retain(|_, at| at.elapsed() < REPEAT_AFTER);
            if self.warned.contains_key(&message) {
                return;
            }
            self.warned.insert(message.clone(), Instant::now());
            tracing::warn!(reason = reason.code(), "{message}");
        } else {
            tracing::info!(reason = reason.code(), "{message}");
        }
        self.replica.metrics.count_reason(reason);
        while self.pending.try_join_next().is_some() {}
        if self.pending.len() < MAX_PENDING {
            let api = Api::namespaced(self.replica.client.clone(), &self.replica.namespace);
            let event = self.event(reason, now);
            self.pending.spawn(async move {
                if let Ok(Err(error)) =
                    timeout(PUBLISH_TIMEOUT, api.create(&PostParams::default(), &event)).await
                {
                    tracing::warn!("cannot create an event: {}", describe(&error));
                }
            });
        }
    }

    /// An Event about a cluster-scoped target would have to go in another namespace, and need RBAC
    /// there. So all are about the root Secret, or the Service where there is none.
    fn event(&self, reason: &Reason, now: Timestamp) -> Event {
        let Replica { webhooks, options, namespace, .. } = &*self.replica;
        let (kind, name) = match webhooks.certificates.has_own_root() {
            true => ("Secret", &webhooks.secret),
            false => ("Service", &webhooks.service),
        };
        Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", webhooks.name)),
                ..Default::default()
            },
            involved_object: ObjectReference {
                api_version: Some("v1".into()),
                kind: Some(kind.into()),
                namespace: Some(namespace.clone()),
                name: Some(name.clone()),
                uid: self.secret_uid.clone(),
                ..Default::default()
            },
            type_: Some(if reason.is_warning() { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.code().into()),
            message: Some(one_line(&reason.to_string(), 1000)),
            source: Some(EventSource {
                component: Some(MANAGER.into()),
                host: Some(options.pod_name.clone()),
            }),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..Default::default()
        }
    }
}
