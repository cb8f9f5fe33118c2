//! `evenkeel certgen patch`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use evenkeel_cluster::certgen::Verb;
use evenkeel_cluster::{Tell, certgen};
use evenkeel_core::registration::{FailurePolicy, TargetId, TargetKind};

use crate::connection::Connection;
use crate::flags::Reach;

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
    #[arg(long, value_parser = ["update", "patch"], default_value = "update")]
    patch_mode: String,
    /// Then wait until the API server's calls succeed, for at most this long.
    #[arg(long, value_parser = crate::flags::duration, value_name = "DURATION")]
    wait: Option<Duration>,
    /// Charts give it to both commands, and this one has no use for it.
    #[arg(long, hide = true)]
    secret_type: Option<String>,
}

impl Patch {
    pub async fn execute(&self, connection: &Connection, tell: Tell<'_>) -> Result<()> {
        let Self { secret_name, ca_name, .. } = self;
        let targets = &self.targets()?;
        let failure_policy = self.failure_policy();
        let verb = if self.patch_mode == "patch" { Verb::Patch } else { Verb::Update };
        let config = connection.config().await?;
        let client = &evenkeel_cluster::client(&config)?;
        let patch =
            certgen::Patch { secret_name, ca_name, targets, failure_policy, verb, client, tell };
        patch.run().await?;
        let Some(wait) = self.wait else { return Ok(()) };
        patch.await_calls(&config, Reach::by_default()?.options(), wait).await
    }

    fn failure_policy(&self) -> Option<FailurePolicy> {
        serde_json::from_value(self.patch_failure_policy.as_deref()?.into()).ok()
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
