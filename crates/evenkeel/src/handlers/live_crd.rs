//! The CRD as the cluster has it, which in a rollout is newer than this release's.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_runtime::api::{Address, describe, within};
use evenkeel_versions::Definition;
use kube::Client;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// How long an answer is used again, and so the least time between two requests.
const FRESH_FOR: Duration = Duration::from_secs(1);

const TIME_LIMIT: Duration = Duration::from_secs(2);

/// It is read only when an object has a field that this release does not know.
pub(super) struct LiveCrd {
    client: Client,
    name: String,
    last: Mutex<Option<(Instant, Option<Arc<Definition>>)>>,
}

impl LiveCrd {
    pub fn new(client: &Client, name: &str) -> Self {
        Self { client: client.clone(), name: name.into(), last: Mutex::default() }
    }

    /// Nothing, while it cannot be read.
    pub async fn get(&self) -> Option<Arc<Definition>> {
        let mut last = self.last.lock().await;
        if last.as_ref().is_none_or(|(at, _)| at.elapsed() > FRESH_FOR) {
            let read = self.read().await;
            let read = read
                .inspect_err(|cause| tracing::warn!(crd = self.name, cause, "cannot read the CRD"));
            *last = Some((Instant::now(), read.ok().map(Arc::new)));
        }
        last.as_ref()?.1.clone()
    }

    async fn read(&self) -> Result<Definition, String> {
        let target = TargetId { kind: TargetKind::Crd, name: self.name.clone() };
        let api = Address::of_target(&target).api::<kube::api::DynamicObject>(&self.client);
        let crd =
            within(TIME_LIMIT, api.get(&self.name)).await.map_err(|error| describe(&error))?;
        Definition::read(&crd.data).map_err(|bad| bad.to_string())
    }
}
