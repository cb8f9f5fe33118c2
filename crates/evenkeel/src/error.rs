//! What keeps the server from running. Trouble with the cluster is only reported.

use std::io;
use std::net::SocketAddr;

use evenkeel_runtime as runtime;

/// A declaration, setting or port that cannot work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The [`Webhooks`](crate::Webhooks) or the [`Install`](crate::Install) cannot work as
    /// declared.
    #[error("{0}")]
    #[non_exhaustive]
    Declaration(String),
    /// An [`Options`](crate::Options) value, or its environment variable, is unusable.
    #[error("{0}")]
    #[non_exhaustive]
    Setting(String),
    /// A port could not be opened.
    #[error("cannot listen on {address}: {cause}; free the port, or set {variable} to another")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The environment variable that sets it.
        variable: &'static str,
        /// What the system said.
        cause: io::Error,
    },
    /// The process could not be set up to serve.
    #[error("cannot start the webhook server: {0}")]
    #[non_exhaustive]
    Start(String),
    /// A task that the server depends on has panicked, which is a bug in evenkeel.
    #[error("the webhook server has stopped: {0}")]
    #[non_exhaustive]
    Stopped(String),
    /// The Job that a [`Chart`](crate::Chart) runs before an uninstall could not finish.
    #[error("{0}; mend that, and uninstall again")]
    #[non_exhaustive]
    Uninstall(String),
    /// A [`Migration`](crate::Migration) could not finish.
    #[error("{0}; mend that, and migrate again")]
    #[non_exhaustive]
    Migration(String),
}

impl Error {
    /// Not `From`, which would put the runtime's type in the stable interface.
    pub(crate) fn of_runtime(error: runtime::Error) -> Self {
        match error {
            runtime::Error::Setting(problem) => Self::Setting(problem),
            runtime::Error::Listen { address, variable, cause } => {
                Self::Listen { address, variable, cause }
            }
            runtime::Error::Start(cause) => Self::Start(cause),
            runtime::Error::Stopped(cause) => Self::Stopped(cause),
        }
    }
}

/// Fails with `problem` unless `holds`.
pub(crate) fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Declaration(problem())) }
}
