//! What keeps the server from running. Trouble with the cluster is only reported.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use evenkeel_core::text::listed;
use evenkeel_runtime as runtime;
use evenkeel_runtime::api::FailedRequest;

/// A declaration, setting or port that cannot work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The [`Webhooks`](crate::Webhooks) or the [`Install`](crate::Install) cannot work as
    /// declared.
    #[error("{0}")]
    #[non_exhaustive]
    Declaration(String),
    /// A selector of a [`Hook`](crate::Hook) selects nothing.
    #[error("the {selector} of {webhook} can never match on the label {label}: {way_out}")]
    #[non_exhaustive]
    NeverMatches {
        /// The hook's name.
        webhook: String,
        /// `namespaceSelector` or `objectSelector`.
        selector: &'static str,
        /// The key whose terms contradict each other.
        label: String,
        /// What to do about it.
        way_out: &'static str,
    },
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
        #[source]
        cause: io::Error,
    },
    /// The [client CA](crate::Options::client_ca) could not be read.
    #[error("cannot use the client CA {}: {cause}", path.display())]
    #[non_exhaustive]
    ClientCa {
        /// Its file.
        path: PathBuf,
        /// What the system said, or `InvalidData` for what the file holds.
        #[source]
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
    /// A [`Migration`](crate::Migration) has found clients of the version that it is to drop.
    #[error(
        "{crd}: the version to drop is still written by {}; mend that, and migrate again",
        listed(writers, 10)
    )]
    #[non_exhaustive]
    StillWritten {
        /// The CRD's name.
        crd: String,
        /// Their field managers.
        writers: Vec<String>,
    },
    /// A request of a migration, an uninstall or a takeover failed.
    #[error("{problem}")]
    #[non_exhaustive]
    Request {
        /// The request, its cause and the way out, in words.
        problem: String,
        /// What the client said.
        #[source]
        cause: kube::Error,
    },
}

impl Error {
    /// `task` is the verb for what is to be tried again.
    pub(crate) fn of_request(failed: FailedRequest, task: &str) -> Self {
        Self::Request {
            problem: format!("{failed}; mend that, and {task} again"),
            cause: *failed.cause,
        }
    }

    /// Not `From`, which would put the runtime's type in the stable interface.
    pub(crate) fn of_runtime(error: runtime::Error) -> Self {
        match error {
            runtime::Error::Setting(problem) => Self::Setting(problem),
            runtime::Error::Listen { address, variable, cause } => {
                Self::Listen { address, variable, cause }
            }
            runtime::Error::ClientCa { path, cause } => Self::ClientCa { path, cause },
            runtime::Error::Start(cause) => Self::Start(cause),
            runtime::Error::Stopped(cause) => Self::Stopped(cause),
        }
    }
}

/// Fails with `problem` unless `holds`.
pub(crate) fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Declaration(problem())) }
}
