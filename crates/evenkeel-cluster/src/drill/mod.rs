//! Disturbs a webhook's Deployment under load, and counts what fails.

mod advice;
mod certificate;
mod journal;
mod rehearsal;
mod scenario;
mod subject;
mod undo;

use std::time::Duration;

use anyhow::{Context, Result};
use evenkeel_diagnose::Command;
use kube::Config;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::rehearsal::{Rehearsal, Summary};
pub use self::scenario::Scenario;
pub use self::subject::Subject;
use self::undo::Undo;
use crate::api;
use crate::load::{Load, Pace, Tally};
use crate::progress::Tell;

/// They send in step, so that the API server keeps connections to several replicas.
const WORKERS: u32 = 16;

/// How long calls must pass after an event before it counts as over.
const CALM: Duration = Duration::from_secs(2);

/// How to drill.
#[expect(missing_docs, reason = "named as the command's flags")]
pub struct Drill<'a> {
    pub config: &'a Config,
    pub rate: u32,
    pub timeout: Duration,
    pub undisturbed: Duration,
    /// What takes kubectl to the same cluster, for the commands that undo a change.
    pub kubectl_flags: &'a [String],
    pub tell: Tell<'a>,
}

/// How one scenario went.
pub struct Outcome {
    /// The scenario, or none for the undisturbed phase.
    pub scenario: Option<Scenario>,
    /// The calls that were made meanwhile.
    pub tally: Tally,
    /// What to change, if any failed.
    pub advice: Vec<String>,
    /// Why it did not run to its end.
    pub unfinished: Option<String>,
}

impl Drill<'_> {
    /// Finds the Deployment that is `named`. What a killed drill has left is put back first, if
    /// `allow` agrees to the commands that do so.
    pub async fn find(
        &self,
        named: &str,
        allow: impl FnOnce(&[Command]) -> Result<()>,
    ) -> Result<Subject> {
        let subject = Subject::find(api::client(self.config)?, named).await?;
        let mut undo = Undo::new(&subject, self.kubectl_flags, self.tell);
        let commands = undo.resume().await?;
        if commands.is_empty() {
            return Ok(subject);
        }
        allow(&commands)?;
        undo.run().await?;
        let recovered = timeout(self.timeout, subject.settled()).await;
        recovered.ok().context("all is put back, but the pods have not recovered: look at them")?;
        Subject::find(subject.client, named).await
    }

    /// Runs one scenario under load, and puts back what it changed, also if it is `interrupted`. With no
    /// `scenario` it only sends the load, to show which calls fail in any case.
    pub async fn run(
        &self,
        scenario: Option<Scenario>,
        subject: &Subject,
        rehearsal: &Rehearsal,
        interrupted: &CancellationToken,
    ) -> Result<Outcome> {
        let mut undo = Undo::new(subject, self.kubectl_flags, self.tell);
        let pace = Pace {
            period: Duration::from_secs(WORKERS.into()) / self.rate,
            max_calls: u64::MAX,
            max_time: self.timeout,
            ..Pace::flat_out(WORKERS as usize)
        };
        let counts = rehearsal.read_counts(subject).await;
        let load = Load::start(std::slice::from_ref(self.config), rehearsal.samples.clone(), pace)?;
        let mut progress = load.progress();
        let event = async {
            subject.settled().await;
            _ = progress.wait_for(|tally| tally.sent >= WORKERS.min(self.rate).into()).await;
            let Some(scenario) = scenario else {
                sleep(self.undisturbed.min(self.timeout / 2)).await;
                return Ok(());
            };
            scenario.run(subject, &mut undo).await?;
            calm(&mut progress).await;
            anyhow::Ok(())
        };
        let ended = interrupted.run_until_cancelled(timeout(self.timeout, event)).await;
        let mut unfinished = match ended {
            Some(Ok(result)) => result.err().map(|error| format!("{error:#}")),
            Some(Err(_)) => Some(format!(
                "the pods or the calls had not recovered after {:?}: look at them, or raise \
                 --timeout",
                self.timeout
            )),
            None => Some("it was interrupted".into()),
        };
        let (mut tally, restored) = tokio::join!(load.stop(), undo.run());
        restored?;
        match rehearsal.failed_open(subject, counts).await {
            Some(count) => tally.add_failed_open(count),
            None => _ = unfinished.get_or_insert(
                "calls that failed open could not be counted, since /metrics did not come from \
                 the same API server twice: run it again"
                    .into(),
            ),
        }
        let advice = advice::after(scenario, &tally, subject);
        Ok(Outcome { scenario, tally, advice, unfinished })
    }
}

/// Waits until calls have been passing for a while.
async fn calm(progress: &mut watch::Receiver<Tally>) {
    let mut failed = progress.borrow().failed();
    let mut since = Instant::now();
    while progress.changed().await.is_ok() {
        if std::mem::replace(&mut failed, progress.borrow().failed()) != failed {
            since = Instant::now();
        } else if since.elapsed() >= CALM {
            return;
        }
    }
}
