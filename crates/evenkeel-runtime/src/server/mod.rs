//! The two ports: connections, limits, probes, and the way from a request to the backend.

mod body;
pub mod capacity;
mod connection;
pub mod listener;
pub mod mounted;
pub mod probes;
pub mod router;
pub mod service;
pub mod shedding;
