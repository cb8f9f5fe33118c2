//! What keeps a replica from running. Trouble with the cluster is only reported.

use std::io;
use std::net::SocketAddr;

use evenkeel_core::text::one_line;

/// A setting, a port or a task that does not work.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{0}")]
    Setting(String),
    #[error("cannot listen on {address}: {cause}; free the port, or set {variable} to another")]
    Listen { address: SocketAddr, variable: &'static str, cause: io::Error },
    #[error("cannot start the webhook server: {0}")]
    Start(String),
    #[error("the webhook server has stopped: {0}")]
    Stopped(String),
}

/// The deepest cause of another crate's error, on one line.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    one_line(&causes.last().unwrap_or(error).to_string(), 300)
}
