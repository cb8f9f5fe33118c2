//! Tells of each action and warning: in the log, the metrics and an Event.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::registration::FIELD_MANAGER;
use evenkeel_core::spec::Spec;
use evenkeel_core::trust::Reason;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{EventSource, Secret, Service};
use kube::Client;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::api::{Address, Notice, describe};
use crate::metrics::Metrics;
use crate::settings::Settings;

/// How often a warning that still holds is repeated.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

/// Events are a courtesy. They are dropped before they pile up or hold up a repair.
const MAX_PENDING: usize = 32;
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Reporter {
    client: Client,
    metrics: Arc<Metrics>,
    makes_events: bool,
    operator: String,
    source: EventSource,
    /// An Event about a cluster-scoped target would have to go in another namespace, and need RBAC
    /// there. So all are about the root Secret, or the Service where there is none.
    about: Address,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    uid: Option<String>,
    warned: HashMap<String, Instant>,
    pending: JoinSet<()>,
}

impl Reporter {
    pub fn new(spec: &Spec, settings: &Settings, client: Client, metrics: Arc<Metrics>) -> Self {
        let namespace = settings.namespace_for(&client);
        let about = match spec.certificates().has_own_root() {
            true => Address::of::<Secret>(namespace, spec.secret()),
            false => Address::of::<Service>(namespace, &spec.services()[0]),
        };
        Self {
            client,
            metrics,
            makes_events: !spec.follows_application(),
            operator: spec.name().into(),
            source: EventSource {
                component: Some(FIELD_MANAGER.into()),
                host: Some(settings.pod_name.clone()),
            },
            about,
            recent: Mutex::default(),
        }
    }

    /// Says which Secret the Events are about from now on.
    pub fn set_uid(&self, uid: Option<String>) {
        self.recent.lock().uid = uid;
    }

    pub fn record(&self, reason: &Reason, now: Timestamp) {
        let (message, mut recent) = (reason.to_string(), self.recent.lock());
        if reason.is_warning() {
            recent.warned.retain(|_, at| at.elapsed() < REPEAT_AFTER);
            if recent.warned.contains_key(&message) {
                return;
            }
            recent.warned.insert(message.clone(), Instant::now());
            tracing::warn!(reason = reason.code(), "{message}");
        } else {
            tracing::info!(reason = reason.code(), "{message}");
        }
        self.metrics.count_reason(reason);
        while recent.pending.try_join_next().is_some() {}
        if self.makes_events && recent.pending.len() < MAX_PENDING {
            let notice = Notice {
                about: self.about.clone(),
                uid: recent.uid.clone(),
                source: self.source.clone(),
                prefix: self.operator.clone(),
                is_warning: reason.is_warning(),
                reason: reason.code(),
                message,
                at: now,
            };
            let published = timeout(PUBLISH_TIMEOUT, notice.publish(self.client.clone()));
            recent.pending.spawn(async move {
                if let Ok(Err(error)) = published.await {
                    tracing::warn!("cannot create an event: {}", describe(&error));
                }
            });
        }
    }
}
