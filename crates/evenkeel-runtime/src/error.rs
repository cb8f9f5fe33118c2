//! What keeps a replica from running. Trouble with the cluster is only reported.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// A setting, a port or a task that does not work.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{0}")]
    Setting(String),
    #[error("cannot listen on {address}: {cause}; free the port, or set {variable} to another")]
    Listen { address: SocketAddr, variable: &'static str, cause: io::Error },
    #[error("cannot use the client CA {}: {cause}", path.display())]
    ClientCa { path: PathBuf, cause: io::Error },
    #[error("cannot start the webhook server: {0}")]
    Start(String),
    #[error("the webhook server has stopped: {0}")]
    Stopped(String),
}
