//! Kubernetes Events. kube's recorder writes them to `events.k8s.io`, which the RBAC of installs that
//! exist does not grant.

use evenkeel_core::text::one_line;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::PostParams;
use kube::{Api, Client};

use super::address::Address;

/// What one Event says.
#[derive(Debug)]
pub struct Notice {
    /// The object that it is about.
    pub about: Address,
    /// That object's uid, by which `kubectl describe` finds its Events.
    pub uid: Option<String>,
    /// Who says it.
    pub source: EventSource,
    /// What the Event's own name starts with.
    pub prefix: String,
    /// Whether someone should look into it.
    pub is_warning: bool,
    /// A stable word for it.
    pub reason: &'static str,
    /// The sentence.
    pub message: String,
    /// When it happened.
    pub at: Timestamp,
}

impl Notice {
    /// Creates the Event. One about a cluster-scoped object can only go in `default`.
    pub async fn publish(self, client: Client) -> kube::Result<()> {
        let api = Api::namespaced(client, self.about.namespace.as_deref().unwrap_or("default"));
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(self.prefix + "-"), ..Default::default() },
            involved_object: ObjectReference {
                api_version: Some(self.about.resource.api_version),
                kind: Some(self.about.resource.kind),
                namespace: self.about.namespace,
                name: Some(self.about.name),
                uid: self.uid,
                ..Default::default()
            },
            type_: Some(if self.is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(self.reason.into()),
            message: Some(one_line(&self.message, 1000)),
            source: Some(self.source),
            first_timestamp: Some(Time(self.at)),
            last_timestamp: Some(Time(self.at)),
            count: Some(1),
            ..Default::default()
        };
        api.create(&PostParams::default(), &event).await.map(drop)
    }
}
