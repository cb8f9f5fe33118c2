//! Puts back what a scenario changed, however it ended.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use evenkeel_diagnose::Command;
use evenkeel_objects::items;
use evenkeel_runtime::api::Address;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::journal::Journal;
use super::subject::{MANAGER, Subject};
use crate::api::{api_error, get_opt};
use crate::progress::{Progress, Tell};

/// The webhook under drill may itself stand in the way for a while.
const PATIENCE: Duration = Duration::from_secs(45);
const PAUSE: Duration = Duration::from_secs(1);
const DISOWN_TRIES: u32 = 10;

pub(super) struct Undo<'a> {
    pub subject: &'a Subject,
    /// What takes kubectl to the same cluster.
    kubectl_flags: &'a [String],
    tell: Tell<'a>,
    entries: Vec<Entry>,
    journal: Journal,
    /// Those whose step could not be taken, which stay in the journal.
    failed: Vec<Entry>,
}

/// A patch of one object. A JSON patch fills a field, if that is still empty.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub address: Address,
    pub patch: Value,
}

/// A step, and the change that it takes back.
#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    change: Value,
    step: Step,
}

impl<'a> Undo<'a> {
    pub fn new(subject: &'a Subject, kubectl_flags: &'a [String], tell: Tell<'a>) -> Self {
        let journal = Journal::of(subject);
        Self { subject, kubectl_flags, tell, entries: Vec::new(), journal, failed: Vec::new() }
    }

    /// Takes on what a drill that was killed has left, and returns the commands that put it back.
    /// What someone has changed since is theirs.
    pub async fn resume(&mut self) -> Result<Vec<Command>> {
        for entry in self.journal.read::<Entry>()? {
            let object = get_opt(&self.subject.client, &entry.step.address).await?;
            if object.is_some_and(|object| entry.is_due_in(&object)) {
                self.entries.push(entry);
            }
        }
        self.record();
        Ok(self.entries.iter().rev().map(|entry| self.command(&entry.step)).collect())
    }

    /// Makes `change` to the object of the `steps`, which take it back.
    pub async fn change(&mut self, change: &Value, steps: Vec<Step>) -> Result<()> {
        let Some(address) = steps.first().map(|step| step.address.clone()) else { return Ok(()) };
        // Noted first, since a request that is cut short may still take effect.
        let before = self.entries.len();
        for step in steps {
            (self.tell)(Progress::Command(format!("to undo: {}", self.command(&step))));
            self.entries.push(Entry { change: change.clone(), step });
        }
        self.record();
        match self.subject.patch(&address, change).await {
            Err(kube::Error::Api(refused)) if refused.code < 500 => {
                self.entries.truncate(before);
                self.record();
                Err(api_error(kube::Error::Api(refused)))
            }
            other => other.map_err(api_error),
        }
    }

    /// Takes every change back.
    pub async fn run(&mut self) -> Result<()> {
        while !self.entries.is_empty() {
            _ = self.take_back_last().await;
        }
        self.take_back_last().await
    }

    /// A step that cannot be taken is printed as a command, and fails this call and all later ones.
    pub async fn take_back_last(&mut self) -> Result<()> {
        if let Some(entry @ Entry { step, .. }) = self.entries.last() {
            let reference = step.address.reference();
            if let Err(error) = self.apply(step).await {
                (self.tell)(Progress::Note(format!("cannot restore {reference}: {error}. Run:")));
                (self.tell)(Progress::Command(self.command(step).to_string()));
                self.failed.insert(0, entry.clone());
            }
            if let Err(error) = self.disown(&step.address).await {
                (self.tell)(Progress::Note(format!(
                    "{MANAGER} may still own fields of {reference}: {error}. If your next \
                     server-side apply conflicts with it, add --force-conflicts"
                )));
            }
            self.entries.pop();
            self.record();
        }
        ensure!(
            self.failed.is_empty(),
            "the drill could not put everything back: run the commands above"
        );
        Ok(())
    }

    fn command(&self, step: &Step) -> Command {
        let kind = if step.patch.is_array() { "--type=json" } else { "--type=merge" };
        let reference = step.address.reference();
        let patch = step.patch.to_string();
        let words = ["patch", "-n", self.subject.namespace(), &reference, kind, "-p", &patch];
        Command::kubectl(self.kubectl_flags.iter().map(String::as_str).chain(words))
    }

    /// A read-only home is no reason to refuse a drill, since each step is printed too.
    fn record(&self) {
        if let Err(error) = self.journal.write(&[&self.entries[..], &self.failed].concat()) {
            let note = format!("{error:#}: if this drill is killed, undo it by hand");
            (self.tell)(Progress::Note(note));
        }
    }

    async fn apply(&self, step: &Step) -> Result<()> {
        let begun = Instant::now();
        loop {
            let error = match self.subject.patch(&step.address, &step.patch).await {
                Ok(_) => return Ok(()),
                Err(kube::Error::Api(gone)) if gone.code == 404 => return Ok(()),
                Err(error) => error,
            };
            if step.patch.is_array() && self.is_moot(step).await {
                return Ok(());
            }
            ensure!(begun.elapsed() < PATIENCE, api_error(error));
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// A field that the drill owned would make the user's next server-side apply conflict.
    async fn disown(&self, address: &Address) -> Result<()> {
        let mut cause = anyhow!("its entry in managedFields came back");
        // Entries are sorted by time, so a controller's write of the status can move ours.
        for tries_left in (0..=DISOWN_TRIES).rev() {
            let object = get_opt(&self.subject.client, address).await?.unwrap_or_default();
            let mut owners = items(&object["metadata"]["managedFields"]).iter();
            let Some(index) = owners.position(|owner| owner["manager"] == MANAGER) else {
                return Ok(());
            };
            if tries_left == 0 {
                break;
            }
            let place = format!("/metadata/managedFields/{index}");
            let test = json!({"op": "test", "path": format!("{place}/manager"), "value": MANAGER});
            let removal = json!([test, {"op": "remove", "path": place}]);
            cause = self.subject.patch(address, &removal).await.err().map_or(cause, api_error);
        }
        Err(cause)
    }

    /// Whether someone else has filled what the step would.
    async fn is_moot(&self, step: &Step) -> bool {
        let Ok(object) = self.subject.get(&step.address).await else { return false };
        let mut operations = step.patch.as_array().into_iter().flatten();
        operations.any(|operation| {
            let found = operation["path"].as_str().and_then(|path| object.pointer(path));
            operation["op"] == "add" && found.is_some_and(|found| found != "")
        })
    }
}

impl Entry {
    /// Whether `object` is still as the change left it.
    fn is_due_in(&self, object: &Value) -> bool {
        let Some(operations) = self.step.patch.as_array() else {
            return holds(object, &self.change);
        };
        let mut tests = operations.iter().filter(|operation| operation["op"] == "test");
        tests.all(|test| {
            test["path"].as_str().and_then(|it| object.pointer(it)) == Some(&test["value"])
        })
    }
}

/// Whether the merge patch `change` would leave `object` as it is.
fn holds(object: &Value, change: &Value) -> bool {
    match change.as_object() {
        Some(fields) => fields.iter().all(|(name, value)| holds(&object[name], value)),
        None => object == change,
    }
}
