//! Finds the targets that trust a Secret's roots, and what its replicas complain of.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use evenkeel_core::pki::{Bundle, Certificate};
use evenkeel_core::registration::{Entry, TargetId, TargetKind};
use evenkeel_core::trust::Record;
use evenkeel_diagnose::is_rbac_refusal;
use evenkeel_objects::Object;
use evenkeel_runtime::api::target_resource;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client};

use crate::api::api_error;
use crate::progress::{Progress, Tell};
use crate::snapshot;

/// A replica repeats a warning that still holds every minute.
const COMPLAINT_LIFE: Duration = Duration::from_secs(90);

pub(super) struct Observer {
    client: Client,
    secret: String,
    /// What the Secret held at the start.
    record: Record,
    targets: Vec<TargetId>,
}

impl Observer {
    /// The Secret doesn't list its targets, so they are found by the roots in their bundles.
    pub async fn begin(
        client: &Client,
        secret: &str,
        record: Record,
        tell: Tell<'_>,
    ) -> Result<Self> {
        let mut this =
            Self { client: client.clone(), secret: secret.into(), record, targets: Vec::new() };
        let is_forbidden = |error: &anyhow::Error| is_rbac_refusal(&error.root_cause().to_string());
        for kind in TargetKind::all() {
            let listed = snapshot::Query::new(target_resource(kind)).list(client).await;
            // Few installs have an APIService, so leave to list those is not demanded.
            if !kind.has_webhooks() && listed.as_ref().is_err_and(is_forbidden) {
                let note = "any APIService is not waited for, since you may not list those";
                tell(Progress::Note(note.into()));
                continue;
            }
            let listed =
                listed.context("cannot look for the targets, so run this without --wait")?;
            this.targets.extend(this.ours(&listed.objects)?.into_iter().map(|(target, _)| target));
        }
        this.targets.dedup();
        Ok(this)
    }

    /// The targets' bundles that hold a root of the Secret, as they are now.
    pub async fn bundles(&self) -> Result<Vec<(TargetId, Bundle)>> {
        let mut objects = Vec::new();
        for target in &self.targets {
            objects.extend(snapshot::get_target(&self.client, target).await?);
        }
        self.ours(&objects)
    }

    /// The latest warning of each kind from each replica. Only replicas can see each other, so
    /// this is how one that holds things up is named.
    pub async fn complaints(&self) -> Vec<String> {
        let about =
            format!("type=Warning,involvedObject.kind=Secret,involvedObject.name={}", self.secret);
        let api = Api::<Event>::default_namespaced(self.client.clone());
        let mut events =
            match api.list(&ListParams::default().fields(&about)).await.map_err(api_error) {
                Ok(events) => events.items,
                Err(error) => {
                    return vec![format!("perhaps a replica, but events can't be read: {error}")];
                }
            };
        let at = |event: &Event| event.last_timestamp.as_ref().map(|time| time.0);
        let since = jiff::Timestamp::now().checked_sub(COMPLAINT_LIFE).ok();
        events.retain(|event| at(event) >= since);
        events.sort_by_key(at);
        let mut latest = BTreeMap::new();
        for Event { source, reason, message, .. } in events {
            let Some(replica) = source.and_then(|source| source.host) else { continue };
            let complaint = message.map(|message| format!("what {replica} reports: {message}"));
            latest.insert((replica, reason), complaint);
        }
        latest.into_values().flatten().collect()
    }

    fn ours(&self, objects: &[Arc<Object>]) -> Result<Vec<(TargetId, Bundle)>> {
        let namespace = self.client.default_namespace();
        let owner = format!("{namespace}/{}", self.secret);
        let is_ours = |root: &Certificate| root.is_root_of(&owner) || self.record.owns(root);
        let mut bundles = Vec::new();
        for object in objects {
            let Some(kind) = TargetKind::of(object.group(), object.kind()) else { continue };
            let target = TargetId { kind, name: object.name().into() };
            for placed in Entry::all_in(kind, &object.value).with_context(|| target.to_string())? {
                let config = placed.entry.client_config;
                // The install that the Secret was copied from has the same roots, and is not ours to
                // wait for.
                let is_here = config.service.as_ref().is_none_or(|it| it.namespace == namespace);
                let bundle = config.bundle().filter(|it| is_here && it.iter().any(is_ours));
                bundles.extend(bundle.map(|bundle| (target.clone(), bundle)));
            }
        }
        Ok(bundles)
    }
}
