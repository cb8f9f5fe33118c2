//! What all the calls to one server's admission handlers share.

use std::sync::Arc;

use evenkeel_core::review::Denial;
use kube::Client;
use tokio::time::{Instant, timeout_at};

use crate::caches::Caches;
use crate::gate::Gates;

pub(crate) struct Shared {
    pub client: Client,
    /// The server's own.
    pub namespace: String,
    pub gates: Gates,
    pub state: State,
    pub caches: Caches,
}

impl Shared {
    /// Waits until the gate is open, or fails the call at its `deadline`.
    pub async fn pass(&self, gate: &str, deadline: Instant) -> Result<(), Denial> {
        let mut gates = self.gates.subscribe();
        let opened = gates.wait_for(|all| all.gates.get(gate) != Some(&false));
        match timeout_at(deadline, opened).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Denial::failed(format!("the webhook is still waiting for {gate}: try again"))),
        }
    }
}

/// The user's values, one of each type.
#[derive(Debug, Clone, Default)]
pub(crate) struct State(http::Extensions);

impl State {
    pub fn insert<S: Send + Sync + 'static>(&mut self, value: S) {
        self.0.insert(Arc::new(value));
    }

    pub fn get<S: Send + Sync + 'static>(&self) -> Option<&S> {
        self.0.get::<Arc<S>>().map(Arc::as_ref)
    }
}
