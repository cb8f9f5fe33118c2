//! Where the tasks tell readiness how they stand.

use std::collections::BTreeMap;

use evenkeel_core::readiness::OlmTasks;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub(super) struct Board(watch::Sender<OlmTasks>);

impl Board {
    pub fn subscribe(&self) -> watch::Receiver<OlmTasks> {
        self.0.subscribe()
    }

    /// Says why `task` keeps the replica from being Ready, or that it does not.
    pub fn set_unfinished(&self, task: &str, why: Option<String>) {
        self.0.send_if_modified(|all| set(&mut all.unfinished, task, why));
    }

    /// Says how `task` has failed, or that it has not.
    pub fn set_problem(&self, task: &str, problem: Option<String>) {
        self.0.send_if_modified(|all| set(&mut all.problems, task, problem));
    }
}

/// Says whether that changed anything.
fn set(entries: &mut BTreeMap<String, String>, task: &str, text: Option<String>) -> bool {
    match text {
        Some(text) => entries.insert(task.into(), text.clone()) != Some(text),
        None => entries.remove(task).is_some(),
    }
}
