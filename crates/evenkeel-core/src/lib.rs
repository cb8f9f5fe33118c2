//! The decisions behind evenkeel. Nothing here does I/O or reads a clock: time is an argument and
//! the next wake-up is a result, so a simulator can run decades in milliseconds.
//!
//! Programs should depend on the `evenkeel` crate, which re-exports what they need. The rest of
//! this crate is shared between evenkeel's own crates and is not a stable interface.

pub mod backoff;
pub mod canary;
pub mod certgen;
pub mod ciphers;
pub mod drain;
pub mod guard;
pub mod hang;
pub mod install;
pub mod lazy;
pub mod olm;
pub mod patch;
pub mod peers;
pub mod pki;
pub mod readiness;
pub mod registration;
pub mod review;
pub mod run_time;
pub mod scan;
pub mod sole;
pub mod spec;
pub mod steering;
pub mod text;
pub mod trust;
