//! The running sidecar.

mod application;
mod canaries;
mod certificate;
mod control;
mod forward;
mod hold;
mod pool;
mod run;

pub use control::request_drain;
pub use run::run;
