//! Takes the steps that keep and renew [OLM's Secret](secret).

use std::time::Duration;

use evenkeel_core::backoff::doubled;
use evenkeel_core::olm::secret::{self, Step};
use evenkeel_core::olm::{CSV_KIND, CSV_RESOURCE, CSV_VERSION, GROUP, secret_of};
use evenkeel_core::registration::Slot;
use evenkeel_core::trust::Reading;
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::Client;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::board::Board;
use crate::api::{self, Address};
use crate::trust::store::{Change, Store};
use crate::trust::watches::Watches;
use crate::view::TrustView;

const TASK: &str = "secret";
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A renewal comes due by the clock, months before it is needed.
const LOOK_EVERY: Duration = Duration::from_secs(600);
const CSV_TIMEOUT: Duration = Duration::from_secs(20);

/// Two replicas often take one step at once, and OLM writes the bundles one by one. So a step is a problem
/// only once it has failed for this long.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Custodian {
    client: Client,
    store: Store,
    secret: Address,
    service: Address,
    board: Board,
}

enum Progress {
    AtRest,
    /// There may be another step to take.
    UnderWay,
}

impl Custodian {
    pub fn new(client: &Client, namespace: &str, service: &str, board: Board) -> Self {
        // OLM deletes the old CSV, and with it the Secret, once the new pods are Ready.
        board.set_unfinished(TASK, Some("it has yet to look at OLM's Secret".into()));
        Self {
            client: client.clone(),
            store: Store::new(client.clone()),
            secret: Address::of::<Secret>(namespace, &secret_of(service)),
            service: Address::of::<Service>(namespace, service),
            board,
        }
    }

    /// Never ends.
    pub async fn run(self, mut trust: watch::Receiver<TrustView>) {
        let mut watches = Watches::new(self.client.clone());
        watches.follow([self.secret.clone()].into());
        let (mut steps, mut failing_since) = (0_u32, None);
        loop {
            let slots = trust.borrow_and_update().slots.clone();
            let taken = self.step(&slots).await;
            steps = if matches!(taken, Ok(Progress::AtRest)) { 0 } else { steps.saturating_add(1) };
            failing_since = taken.is_err().then(|| failing_since.unwrap_or_else(Instant::now));
            if failing_since.is_none_or(|since| since.elapsed() >= PATIENCE) {
                self.board.set_unfinished(TASK, None);
                self.board.set_problem(TASK, taken.err());
            }
            let pause =
                if steps == 0 { LOOK_EVERY } else { doubled(FIRST_PAUSE, steps, LONGEST_PAUSE) };
            tokio::select! {
                () = watches.await_change() => {}
                true = async { trust.wait_for(|view| view.slots != slots).await.is_ok() } => {}
                () = sleep(pause) => {}
            }
        }
    }

    async fn step(&self, slots: &[Slot]) -> Result<Progress, String> {
        let (Some(secret), Some(service)) =
            (self.read(&self.secret).await?, self.read(&self.service).await?)
        else {
            return Ok(Progress::UnderWay);
        };
        let Some(csv) = secret::csv_of(&service).filter(|_| secret::is_of_olm(&secret)) else {
            return Ok(Progress::AtRest);
        };
        if let Some(patch) = secret::owning(&secret, &service) {
            return self.patch(patch, "now lasts as long as its Service").await;
        }
        let step = secret::renewal(&secret, slots, self.store.now());
        match step.map_err(|error| format!("cannot renew {}: {error}", self.secret))? {
            Step::Rest => Ok(Progress::AtRest),
            Step::Stage(patch) => self.patch(patch, "has a new CA beside the old").await,
            Step::Await(webhook) => Err(format!(
                "the renewal of {} waits for the webhook {webhook}, whose caBundle OLM has not \
                 written: give it all of olmCAKey, or delete it",
                self.secret
            )),
            Step::Swap(patch) => self.patch(patch, "has a new certificate").await,
            Step::Reinstall => {
                self.reinstall(csv).await.map(|()| Progress::UnderWay).map_err(|it| {
                    let cause = api::describe(&it);
                    format!(
                        "the renewal of {} waits for OLM to install {csv} again: {cause}",
                        self.secret
                    )
                })
            }
        }
    }

    async fn read(&self, address: &Address) -> Result<Option<Value>, String> {
        match self.store.get(address).await {
            Reading::Present(object) => Ok(Some(object)),
            Reading::Absent => Ok(None),
            Reading::Failed(cause) => Err(cause),
        }
    }

    async fn patch(&self, patch: Value, effect: &str) -> Result<Progress, String> {
        let written = self.store.write::<Value>(&self.secret, Change::Patch(patch)).await;
        written.map_err(|error| error.to_string())?;
        tracing::info!("{} {effect}", self.secret);
        Ok(Progress::UnderWay)
    }

    async fn reinstall(&self, name: &str) -> kube::Result<()> {
        let kind = GroupVersionKind::gvk(GROUP, CSV_VERSION, CSV_KIND);
        let resource = ApiResource::from_gvk_with_plural(&kind, CSV_RESOURCE);
        let namespace = self.service.namespace.as_deref();
        let csvs = api::collection::<DynamicObject>(&self.client, &resource, namespace);
        let csv = api::within(CSV_TIMEOUT, csvs.get_status(name)).await?;
        if let Some(patch) = secret::reinstalling(&json!(csv)) {
            let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
            api::within(CSV_TIMEOUT, csvs.patch_status(name, &params, &patch)).await?;
            tracing::info!("OLM is asked to copy the CAs in {} into the bundles", self.secret);
        }
        Ok(())
    }
}
