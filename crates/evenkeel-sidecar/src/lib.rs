//! evenkeel in front of a webhook in the same pod.
//!
//! `evenkeel inject` writes a [`Config`] into a pod as flags, and `evenkeel sidecar` reads them back
//! and serves. The flags are the stable interface. This crate is not.

mod config;
#[cfg(all(unix, feature = "serve"))]
pub mod serve;

pub use config::{
    Alias, BadAlias, Config, FILES, HOLD_AT_LEAST, HOLD_PATH, SELF_LINK, is_file_name,
};
