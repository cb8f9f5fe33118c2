//! Puts back what a scenario changed, however it ended.

use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_core::audit::Command;
use serde_json::Value;

use super::subject::Subject;
use crate::connection::{api_error, patch};
use crate::output;

/// The webhook under drill may itself stand in the way for a while.
const TRIES: u32 = 30;
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Undo<'a> {
    subject: &'a Subject,
    steps: Vec<Step>,
}

/// A patch of one object. A JSON patch whose `test` fails finds the field restored already.
pub(super) struct Step {
    pub path: String,
    /// The object, as kubectl takes it.
    pub reference: String,
    pub patch: Value,
}

impl<'a> Undo<'a> {
    pub fn new(subject: &'a Subject) -> Self {
        Self { subject, steps: Vec::new() }
    }

    /// Makes `change` to the object of the `steps`, which take it back.
    pub async fn change(&mut self, change: &Value, steps: Vec<Step>) -> Result<()> {
        let Some(path) = steps.first().map(|step| step.path.clone()) else { return Ok(()) };
        // Noted first, since a request that is cut short may still take effect.
        let before = self.steps.len();
        self.steps.extend(steps);
        match patch(&self.subject.client, &path, change).await {
            Err(kube::Error::Api(refused)) if refused.code < 500 => {
                self.steps.truncate(before);
                Err(api_error(kube::Error::Api(refused)))
            }
            other => other.map(drop).map_err(api_error),
        }
    }

    /// Takes every change back. One that cannot be is printed as a command.
    pub async fn run(&mut self) -> Result<()> {
        let mut left = 0;
        while let Some(step) = self.steps.last() {
            if let Err(error) = self.apply(step).await {
                let kind = if step.patch.is_array() { "--type=json" } else { "--type=merge" };
                let (namespace, patch) = (self.subject.namespace(), step.patch.to_string());
                let words = ["patch", "-n", namespace, &step.reference, kind, "-p", &patch];
                output::aside(format!("cannot restore {}: {error}. Run:", step.reference));
                output::aside_whole(Command::kubectl(words));
                left += 1;
            }
            self.steps.pop();
        }
        ensure!(left == 0, "the drill could not put everything back: run the commands above");
        Ok(())
    }

    async fn apply(&self, step: &Step) -> Result<()> {
        let mut tries = 0;
        loop {
            let error = match patch(&self.subject.client, &step.path, &step.patch).await {
                Ok(_) => return Ok(()),
                Err(error) => error,
            };
            if step.patch.is_array() && self.is_moot(step).await {
                return Ok(());
            }
            tries += 1;
            ensure!(tries < TRIES, api_error(error));
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Whether one of the step's tests no longer holds.
    async fn is_moot(&self, step: &Step) -> bool {
        let Ok(object) = self.subject.get(&step.path).await else { return false };
        let mut operations = step.patch.as_array().into_iter().flatten();
        operations.any(|operation| {
            let found = operation["path"].as_str().and_then(|path| object.pointer(path));
            operation["op"] == "test" && *found.unwrap_or(&Value::Null) != operation["value"]
        })
    }
}
