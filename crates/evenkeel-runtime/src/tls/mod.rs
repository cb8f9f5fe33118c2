//! TLS, with a crypto provider that is passed in and never installed for the process.

pub(crate) mod callers;
pub(crate) mod client;
mod farewell;
mod key;
pub(crate) mod server;

pub use client::{present, unverified_client, unverified_tls12_client};
pub(crate) use farewell::closes_in_turn;
pub use farewell::take_leave;

/// The protocol that the API server speaks to a Service, by its ALPN name.
pub(crate) const HTTP_1: &[u8] = b"http/1.1";

/// The same, under a name that only replicas offer and choose.
pub(crate) const BETWEEN_REPLICAS: &[u8] = b"evenkeel";
