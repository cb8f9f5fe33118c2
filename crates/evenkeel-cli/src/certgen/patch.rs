//! `evenkeel certgen patch`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use evenkeel_core::certgen::replace_bundles;
use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::{FailurePolicy, TargetId, TargetKind};
use evenkeel_diagnose::{Probed, Route};
use kube::Client;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::log::Log;
use super::store::{self, Place, Verb};
use crate::cluster::Named;
use crate::connection::{Connection, api_error, in_time};
use crate::probe::{POLL, Probe};

#[derive(Debug, clap::Args)]
pub(super) struct Patch {
    /// The Secret with the CA, which is in --namespace.
    #[arg(long, value_name = "NAME")]
    secret_name: String,
    /// The Secret's key for the CA.
    #[arg(long, default_value = "ca", value_name = "KEY")]
    ca_name: String,
    /// The name of both the validating and the mutating configuration.
    #[arg(long, value_name = "NAME")]
    webhook_name: Option<String>,
    /// Whether there is a validating one.
    #[arg(long, default_value = "true", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    patch_validating: bool,
    /// Whether there is a mutating one.
    #[arg(long, default_value = "true", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    patch_mutating: bool,
    /// Give their webhooks this failurePolicy: Fail or Ignore.
    #[arg(long, value_parser = ["Fail", "Ignore", ""], hide_possible_values = true)]
    #[arg(value_name = "POLICY")]
    patch_failure_policy: Option<String>,
    /// An APIService.
    #[arg(long, value_name = "NAME")]
    apiservice_name: Option<String>,
    /// A CRD with a conversion webhook. Repeat it, or put commas between several.
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    crd_name: Vec<String>,
    /// The verb to write them with. If RBAC refuses it, the other is tried.
    #[arg(long, value_enum, default_value = "update")]
    patch_mode: Verb,
    /// Then wait until the API server's calls succeed, for at most this long.
    #[arg(long, value_parser = crate::flags::duration, value_name = "DURATION")]
    wait: Option<Duration>,
    /// Charts give it to both commands, and this one has no use for it.
    #[arg(long, hide = true)]
    secret_type: Option<String>,
}

impl Patch {
    pub async fn execute(&self, connection: &Connection, namespace: &str, log: Log) -> Result<()> {
        let (targets, client) = (self.targets()?, connection.client().await?);
        let place = Place::new(&client, namespace, &self.secret_name)?;
        let missing = || format!("there is no {}: run create first", place.title);
        let secret = place.get().await?.with_context(missing)?;
        let ca = place.ca_in(&secret, &self.ca_name)?;
        ensure!(
            !Bundle::from_pem(ca).is_empty(),
            "the CA in {} is no certificate in PEM form: delete the Secret, and run create",
            place.title
        );
        if targets.is_empty() {
            log.warn("nothing is patched: say --webhook-name, --apiservice-name or --crd-name");
        }
        for target in &targets {
            let change = |object: &mut Value| {
                let count = replace_bundles(target.kind, object, ca, self.failure_policy())?;
                let is_in_vain = count == 0 && target.kind == TargetKind::Crd;
                ensure!(!is_in_vain, "{target} has no conversion webhook: leave it out");
                Ok(())
            };
            match store::edit(&client, target, self.patch_mode, change).await? {
                true => log.info(format_args!("patched {target}")),
                false => log.info(format_args!("{target} needs no change")),
            }
        }
        match self.wait {
            Some(wait) => {
                await_calls(connection, &client, &targets, Instant::now() + wait, log).await
            }
            None => Ok(()),
        }
    }

    fn failure_policy(&self) -> Option<FailurePolicy> {
        match self.patch_failure_policy.as_deref()? {
            "Fail" => Some(FailurePolicy::Fail),
            "Ignore" => Some(FailurePolicy::Ignore),
            _ => None,
        }
    }

    /// A template leaves a name empty where there is no such object.
    fn targets(&self) -> Result<Vec<TargetId>> {
        let mut named = Vec::from_iter(self.crd_name.iter().map(|it| (TargetKind::Crd, Some(it))));
        named.extend([
            (TargetKind::ApiService, self.apiservice_name.as_ref()),
            (TargetKind::Validating, self.webhook_name.as_ref().filter(|_| self.patch_validating)),
            (TargetKind::Mutating, self.webhook_name.as_ref().filter(|_| self.patch_mutating)),
        ]);
        let mut targets = Vec::new();
        for (kind, name) in named {
            let name = name.map(|name| name.trim()).filter(|name| !name.is_empty());
            targets.extend(name.map(|name| TargetId { kind, name: name.into() }));
        }
        ensure!(
            self.patch_validating || self.patch_mutating || !targets.is_empty(),
            "there is nothing to patch: turn on --patch-validating or --patch-mutating"
        );
        ensure!(
            self.failure_policy() != Some(FailurePolicy::Fail)
                || targets.iter().any(|it| it.kind.is_admission()),
            "no webhook would get the failure policy: say --webhook-name"
        );
        Ok(targets)
    }
}

async fn await_calls(
    connection: &Connection,
    client: &Client,
    targets: &[TargetId],
    deadline: Instant,
    log: Log,
) -> Result<()> {
    let (with_webhooks, apis): (Vec<_>, Vec<_>) =
        targets.iter().cloned().partition(|target| target.kind.has_webhooks());
    for api in &apis {
        await_api(client, api, deadline).await?;
        log.info(format_args!("the API server gets through to {api}"));
    }
    if with_webhooks.is_empty() {
        return Ok(());
    }
    let probe = Probe::of_install(with_webhooks.into_iter().map(Named::from).collect());
    let results = probe.repeat_until(connection, deadline).await?;
    for result in &results {
        let (target, webhook) = (&result.target, result.webhook.as_deref().unwrap_or_default());
        let cause = result.cause.as_deref().unwrap_or_default();
        ensure!(result.ok, "gave up waiting for {webhook} in {target}: {cause}");
    }
    let mut webhooks = BTreeMap::<String, Vec<&Probed>>::new();
    for result in &results {
        let name =
            format!("{} in {}", result.webhook.as_deref().unwrap_or_default(), result.target);
        webhooks.entry(name).or_default().push(result);
    }
    for (name, own) in webhooks {
        if own.iter().any(|it| it.route == Route::ApiServer && !it.is_inconclusive) {
            log.info(format_args!("the API server gets through to {name}"));
        } else {
            let notes = Vec::from_iter(own.iter().filter_map(|it| it.note.as_deref())).join("; ");
            log.warn(format_args!(
                "{name} is up and trusted, but no call of the API server's was seen: {notes}"
            ));
        }
    }
    Ok(())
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
