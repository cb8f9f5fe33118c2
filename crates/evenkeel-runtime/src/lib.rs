//! One replica of a webhook server: it keeps itself trusted, is Ready only when it should be, and
//! drains before it leaves.
//!
//! A [`Replica`] is told two things: a [`Spec`](evenkeel_core::spec::Spec) of what it looks after, and
//! a [`Backend`] that answers its calls. Programs should depend on the `evenkeel` crate. This one is
//! shared between evenkeel's own crates, and is not a stable interface.

pub mod api;
mod backend;
mod census;
mod error;
mod handle;
mod lifecycle;
pub mod metrics;
pub mod migration;
mod olm;
mod progress;
mod replica;
pub mod reply;
mod reporter;
mod server;
mod settings;
#[cfg(unix)]
mod signals;
mod steering;
mod time_limit;
pub mod tls;
mod trust;
mod view;

pub use backend::{Backend, Call};
pub use census::{Peers, REPORT_PATH};
pub use error::Error;
pub use handle::Handle;
pub use lifecycle::drain::Application;
pub use progress::DrainProgress;
pub use replica::Replica;
pub use server::mounted::Mounted;
pub use settings::Settings;
#[cfg(unix)]
pub use signals::Signals;
pub use time_limit::TimeLimit;
