//! The running sidecar.

mod application;
mod canaries;
mod certificate;
mod control;
mod failure_log;
mod forward;
mod handshake;
mod hold;
mod hook;
mod pod_address;
mod pool;
mod run;

pub use control::request_drain;
pub use hold::await_hold;
pub use run::run;
