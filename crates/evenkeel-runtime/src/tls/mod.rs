//! TLS, with a crypto provider that is passed in and never installed for the process.

pub(crate) mod callers;
pub(crate) mod client;
mod farewell;
mod key;
pub(crate) mod server;

pub use client::{present, unverified_client, unverified_tls12_client};
pub use farewell::take_leave;
