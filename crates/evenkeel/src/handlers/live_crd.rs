//! The CRD as the cluster has it, which in a rollout is newer than this release's.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_runtime::api::{Address, describe, within};
use evenkeel_versions::Definition;
use kube::Client;
use kube::api::DynamicObject;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// How long an answer counts as recent, and how long a failure keeps the next request back.
const FRESH_FOR: Duration = Duration::from_secs(1);

const TIME_LIMIT: Duration = Duration::from_secs(2);

/// It is read only for an object of which something is kept, with one request at a time. While it cannot
/// be read, the last answer stands.
pub(super) struct LiveCrd {
    client: Client,
    name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With its `resourceVersion`.
    last: Option<(Option<String>, Arc<Definition>)>,
    /// Nothing needs a new request that began before this.
    good_until: Option<Instant>,
}

impl LiveCrd {
    pub fn new(client: &Client, name: &str) -> Self {
        Self { client: client.clone(), name: name.into(), state: Mutex::default() }
    }

    /// As it was within the last second. Nothing, if it has never been read.
    pub async fn recent(&self) -> Option<Arc<Definition>> {
        let now = Instant::now();
        self.since(now.checked_sub(FRESH_FOR).unwrap_or(now)).await
    }

    /// As it was at `moment`, or later.
    pub async fn since(&self, moment: Instant) -> Option<Arc<Definition>> {
        let mut state = self.state.lock().await;
        if state.good_until.is_none_or(|until| until < moment) {
            let asked = Instant::now();
            state.good_until = Some(match self.refresh(&mut state).await {
                Ok(()) => asked,
                Err(cause) => {
                    tracing::warn!(crd = self.name, cause, "cannot read the CRD");
                    Instant::now() + FRESH_FOR
                }
            });
        }
        state.last.as_ref().map(|(_, definition)| definition.clone())
    }

    /// A CRD can have a megabyte, so its metadata are asked first.
    async fn refresh(&self, state: &mut State) -> Result<(), String> {
        let target = TargetId { kind: TargetKind::Crd, name: self.name.clone() };
        let api = Address::of_target(&target).api::<DynamicObject>(&self.client);
        if let Some((revision, _)) = &state.last {
            let now = within(TIME_LIMIT, api.get_metadata(&self.name)).await;
            if now.map_err(|error| describe(&error))?.metadata.resource_version == *revision {
                return Ok(());
            }
        }
        let crd =
            within(TIME_LIMIT, api.get(&self.name)).await.map_err(|error| describe(&error))?;
        let definition =
            Definition::read(&serde_json::json!(crd)).map_err(|bad| bad.to_string())?;
        state.last = Some((crd.metadata.resource_version, Arc::new(definition)));
        Ok(())
    }
}
