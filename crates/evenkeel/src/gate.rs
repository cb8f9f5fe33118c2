//! Conditions of the user's that readiness waits for.

use evenkeel_core::readiness::Conditions;
use tokio::sync::watch;

/// Where the gates are kept, for readiness and for the handlers that need one.
pub(crate) type Gates = watch::Sender<Conditions>;

/// A named condition, such as a cache sync, that is closed until you [`open`](Self::open) it.
///
/// A closed gate holds a rollout, but never a cold start: if no other replica can serve, this one
/// reports Ready anyway, since the gate may be waiting for its own conversion webhook. A handler
/// that must not run before the gate opens says so with [`Hook::needs`](crate::Hook::needs).
#[derive(Debug, Clone)]
#[must_use = "a gate stays closed until it is opened"]
pub struct Gate {
    name: String,
    gates: Gates,
}

impl Gate {
    pub(crate) fn new(name: String, gates: &Gates) -> Self {
        gates.send_modify(|all| _ = all.gates.entry(name.clone()).or_insert(false));
        Self { name, gates: gates.clone() }
    }

    /// Opens the gate for good.
    pub fn open(&self) {
        self.gates.send_if_modified(|all| all.gates.insert(self.name.clone(), true) != Some(true));
    }
}

/// Has the `check` fail with `problem`, or takes it away.
pub(crate) fn set_problem(gates: &Gates, check: &str, problem: Option<String>) {
    gates.send_if_modified(|all| match problem {
        Some(_) => all.checks.insert(check.into(), problem.clone()) != Some(problem),
        None => all.checks.remove(check).is_some(),
    });
}
