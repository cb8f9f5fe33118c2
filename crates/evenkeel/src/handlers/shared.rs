//! What all the calls to one server's admission handlers share.

use std::sync::Arc;

use kube::Client;

use crate::gate::Gates;

pub(crate) struct Shared {
    pub client: Client,
    pub gates: Gates,
    pub state: State,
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
