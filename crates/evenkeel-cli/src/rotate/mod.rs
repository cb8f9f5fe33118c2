//! `evenkeel rotate`.
//!
//! The command only asks, with an annotation, and the replicas do the work. They know the
//! lifetimes and the targets, and they finish the job if the command is interrupted.

mod progress;
mod survey;

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evenkeel_core::text::{is_dns_subdomain, one_line};
use evenkeel_core::trust::secret::{REVOKE_ANNOTATION, ROTATE_ANNOTATION};
use evenkeel_core::trust::{Record, secret};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::progress::{Goal, Stage};
use self::survey::Survey;
use crate::connection::{Connection, api_error};
use crate::health::Health;
use crate::output;
use crate::output::Output;

const POLL: Duration = Duration::from_millis(250);
const LAST_LOOK: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub(crate) struct Rotate {
    /// The root Secret: the operator's name with -root, unless it chose another.
    secret: String,
    /// Also remove every earlier root from the bundles, once no replica serves under it.
    #[arg(long)]
    revoke: bool,
    /// Wait until it is done.
    #[arg(long)]
    wait: bool,
    /// How long to wait. The replicas carry on afterwards.
    #[arg(long, default_value = "2m", value_parser = crate::flags::duration, value_name = "DURATION")]
    #[arg(requires = "wait")]
    timeout: Duration,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

/// The result, and the form of `-o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    secret: String,
    old_root: String,
    new_root: Option<String>,
    revoke: bool,
    done: bool,
    waiting_for: Vec<String>,
}

impl Rotate {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let name = self.secret.strip_prefix("secret/").unwrap_or(&self.secret);
        ensure!(is_dns_subdomain(name), "a Secret cannot be called {name:?}");
        let client = connection.client().await?;
        let owner = format!("{}/{name}", client.default_namespace());
        let secrets = Api::<Secret>::default_namespaced(client.clone());
        let read = async || {
            read_record(&secrets, name).await.with_context(|| format!("cannot use secret {owner}"))
        };

        let record = read().await?;
        let old = record.root.certificate().clone();
        // Surveyed first, so that a user who may not wait is told before anything changes.
        let survey =
            if self.wait { Some(Survey::begin(client, name, record).await?) } else { None };
        let annotation = if self.revoke { REVOKE_ANNOTATION } else { ROTATE_ANNOTATION };
        let request =
            Patch::Merge(json!({"metadata": {"annotations": {annotation: old.id().to_string()}}}));
        let asked = secrets.patch_metadata(name, &PatchParams::default(), &request).await;
        asked.map_err(api_error).with_context(|| format!("cannot annotate secret {owner}"))?;

        let mut summary = Summary {
            secret: owner.clone(),
            old_root: old.id().to_string(),
            new_root: None,
            revoke: self.revoke,
            done: false,
            waiting_for: Vec::new(),
        };
        if let Some(survey) = survey {
            let goal = Goal { old, revoke: self.revoke };
            self.follow(&goal, &survey, read, &mut summary).await;
        }
        self.print(&summary)?;
        Ok(if self.wait && !summary.done { Health::Faulty } else { Health::Well })
    }

    /// Waits until the goal is met or time is up. A failed read is one more thing to wait for.
    async fn follow(
        &self,
        goal: &Goal,
        survey: &Survey,
        read: impl AsyncFn() -> Result<Record>,
        summary: &mut Summary,
    ) {
        let deadline = Instant::now() + self.timeout;
        summary.waiting_for = vec!["the API server to answer".to_owned()];
        let polling = async {
            loop {
                let stage = async {
                    let record = read().await?;
                    summary.new_root =
                        Some(record.id().to_string()).filter(|id| *id != summary.old_root);
                    anyhow::Ok(goal.stage(
                        &record,
                        &survey.bundles().await?,
                        jiff::Timestamp::now(),
                    ))
                };
                let waiting_for = match stage.await {
                    Ok(Stage::Done) => return,
                    Ok(Stage::Waiting(reasons)) => reasons,
                    Err(error) => vec![format!("the API server: {error:#}")],
                };
                if waiting_for != summary.waiting_for && std::io::stderr().is_terminal() {
                    output::aside(format!("waiting for {}", waiting_for.join(", and ")));
                }
                summary.waiting_for = waiting_for;
                sleep(POLL).await;
            }
        };
        summary.done = timeout_at(deadline, polling).await.is_ok();
        match summary.done {
            true => summary.waiting_for.clear(),
            false => summary
                .waiting_for
                .extend(timeout(LAST_LOOK, survey.complaints()).await.unwrap_or_default()),
        }
    }

    fn print(&self, summary: &Summary) -> Result<()> {
        let Summary { secret, old_root, new_root, waiting_for, .. } = summary;
        let what = if self.revoke { "rotation and revocation" } else { "rotation" };
        match (self.output, self.wait, new_root.as_ref().filter(|_| summary.done)) {
            (Output::Json, ..) => output::json(summary)?,
            (_, false, _) => output::line(format_args!(
                "secret {secret}: asked for the {what} of root {old_root}"
            ))?,
            (_, _, Some(new)) => output::line(format_args!(
                "secret {secret}: {what} done, from root {old_root} to {new}"
            ))?,
            (_, _, None) => {
                output::line(format_args!(
                    "secret {secret}: {what} not done after {:?}, and still waiting for:",
                    self.timeout
                ))?;
                waiting_for.iter().try_for_each(|reason| {
                    output::line(format_args!("  {}", one_line(reason, 1000)))
                })?;
            }
        }
        Ok(())
    }
}

async fn read_record(secrets: &Api<Secret>, name: &str) -> Result<Record> {
    let data = secrets.get(name).await.map_err(api_error)?.data.unwrap_or_default();
    let data = data.into_iter().map(|(key, value)| (key, value.0)).collect();
    secret::decode(&data)?.context("it holds no root yet: start the operator, which makes one")
}
