//! What evenkeel's commands do to a cluster. Nothing here reads a flag, prints, asks or exits.
//!
//! The command line is the stable interface. This crate is not.

#[expect(missing_docs, reason = "public only for the engines that are still in the command")]
pub mod snapshot;

pub mod api;
