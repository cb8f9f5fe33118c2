//! Puts the Secret's CA into the targets' bundles, and waits until calls get through.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evenkeel_core::certgen::replace_bundles;
use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::{FailurePolicy, TargetId, TargetKind};
use evenkeel_diagnose::{Probed, Route};
use kube::{Client, Config};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::store;
use super::store::{Place, Verb};
use crate::api::{api_error, in_time};
use crate::probe::{POLL, Probe, Reach};
use crate::progress::Progress::{Event, Note};
use crate::progress::Tell;
use crate::snapshot::Named;

/// The CA to trust, and the targets that are to trust it.
#[expect(missing_docs, reason = "named as the command's flags")]
pub struct Patch<'a> {
    pub secret_name: &'a str,
    pub ca_name: &'a str,
    pub targets: &'a [TargetId],
    pub failure_policy: Option<FailurePolicy>,
    pub verb: Verb,
    pub client: &'a Client,
    pub tell: Tell<'a>,
}

impl Patch<'_> {
    /// Writes the bundles. The Secret is in the client's namespace.
    pub async fn run(&self) -> Result<()> {
        let Self { client, tell, .. } = *self;
        let place = Place::new(client, self.secret_name)?;
        let missing = || format!("there is no {}: run create first", place.title);
        let secret = place.get().await?.with_context(missing)?;
        let ca = place.ca_in(&secret, self.ca_name)?;
        ensure!(
            !Bundle::from_pem(ca).is_empty(),
            "the CA in {} is no certificate in PEM form: delete the Secret, and run create",
            place.title
        );
        if self.targets.is_empty() {
            let note = "nothing is patched: say --webhook-name, --apiservice-name or --crd-name";
            tell(Note(note.into()));
        }
        for target in self.targets {
            let change = |object: &mut Value| {
                let count = replace_bundles(target.kind, object, ca, self.failure_policy)?;
                let is_in_vain = count == 0 && target.kind == TargetKind::Crd;
                ensure!(!is_in_vain, "{target} has no conversion webhook: leave it out");
                Ok(())
            };
            if store::edit(client, target, self.verb, change).await? {
                tell(Event(format!("patched {target}")));
            } else {
                tell(Event(format!("{target} needs no change")));
            }
        }
        Ok(())
    }

    /// Waits, for at most `wait`, until the API server's calls to the targets succeed.
    pub async fn await_calls(&self, config: &Config, reach: Reach, wait: Duration) -> Result<()> {
        let Self { client, tell, .. } = *self;
        let deadline = Instant::now() + wait;
        let (with_webhooks, apis): (Vec<_>, Vec<_>) =
            self.targets.iter().cloned().partition(|target| target.kind.has_webhooks());
        for api in &apis {
            await_api(client, api, deadline).await?;
            tell(Event(format!("the API server gets through to {api}")));
        }
        if with_webhooks.is_empty() {
            return Ok(());
        }
        let targets = with_webhooks.into_iter().map(Named::from).collect();
        let probe =
            Probe { targets, samples: Vec::new(), review: false, dry_runs: true, reach, deadline };
        let mut webhooks = BTreeMap::<String, Vec<Probed>>::new();
        for result in probe.cluster(config, tell).await? {
            let name =
                format!("{} in {}", result.webhook.as_deref().unwrap_or_default(), result.target);
            ensure!(result.ok, "gave up waiting for {name}: {}", result.cause.unwrap_or_default());
            webhooks.entry(name).or_default().push(result);
        }
        for (name, own) in webhooks {
            if own.iter().any(|it| it.route == Route::ApiServer && !it.is_inconclusive) {
                tell(Event(format!("the API server gets through to {name}")));
            } else {
                let notes = Vec::from_iter(own.into_iter().filter_map(|it| it.note)).join("; ");
                tell(Note(format!(
                    "{name} is up and trusted, but no call of the API server's was seen: {notes}"
                )));
            }
        }
        Ok(())
    }
}

/// Its `Available` condition is set with no look at the certificate. Discovery is a real call, and
/// open to every account.
async fn await_api(client: &Client, api: &TargetId, deadline: Instant) -> Result<()> {
    let (group, version) = api.served_api();
    loop {
        let request = http::Request::get(format!("/apis/{group}/{version}")).body(Vec::new())?;
        match in_time(client.request_text(request)).await {
            Ok(_) => return Ok(()),
            Err(_) if Instant::now() < deadline => sleep(POLL).await,
            Err(error) => {
                return Err(api_error(error).context(format!("gave up waiting for {api}")));
            }
        }
    }
}
