//! The running sidecar.

mod application;
mod canaries;
mod certificate;
mod control;
mod failure_log;
mod forward;
mod handling;
mod handshake;
mod hold;
mod hook;
mod made_up;
mod pod_address;
mod pool;
mod real_calls;
mod route;
mod run;
mod trial;

pub use control::DrainRequest;
pub use hold::await_hold;
pub use run::run;
