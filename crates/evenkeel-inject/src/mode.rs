//! The ways to protect a workload.

use std::fmt;

use clap::ValueEnum;
use serde::Deserialize;

/// How a workload is protected.
#[derive(Debug, Clone, Copy, Default, PartialEq, ValueEnum, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Mode follow where that fits, own where nothing else issues a certificate, and else pod.
    #[default]
    Auto,
    /// A sidecar, with a root of its own. The pod's account may then patch its webhook configurations.
    Own,
    /// A sidecar, with the application's certificate. It only reads.
    Follow,
    /// No sidecar: a delay at shutdown, and a disruption budget. Fewer calls fail, not none.
    Pod,
    /// Leave it as it is.
    None,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
