//! What the clients need of an API server.

use anyhow::Result;
use serde_json::Value;

use crate::types::Version;

/// One object in an API server. Each manager writes in one version.
#[expect(async_fn_in_trait, reason = "no sequence leaves its thread")]
pub trait Server {
    /// Creates it.
    async fn create(&mut self, version: Version, object: Value) -> Result<()>;

    /// Reads it.
    async fn get(&mut self, version: Version) -> Result<Value>;

    /// Replaces it, but for its status.
    async fn replace(&mut self, version: Version, object: Value) -> Result<()>;

    /// Replaces its status, in the hub's version.
    async fn replace_status(&mut self, object: Value) -> Result<()>;

    /// Applies `object` server-side, with force.
    async fn apply(&mut self, version: Version, object: Value, dropped: &Dropped) -> Result<()>;
}

/// What an applier owned alone, and no longer applies. A real API server knows that itself.
#[derive(Debug, Default)]
pub struct Dropped {
    /// Each as the steps from the spec, where an item of a list is its name.
    pub paths: Vec<Vec<String>>,
}
