//! `cargo compare`, `cargo overload` and `cargo soak`.

mod compare;
mod overload;
mod server;
mod soak;
mod workload;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

#[derive(Parser)]
enum Bench {
    /// Measure evenkeel beside controller-runtime with cert-controller, and beside a bare server.
    Compare(compare::Compare),
    /// Give one replica far more than it can take, and check its memory, probes and replies.
    Overload(overload::Overload),
    /// Disturb the example on real pods at random, under load, and fail on one lost call.
    Soak(soak::Soak),
}

// One thread, so that the load leaves the other cores to what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Bench::parse() {
        Bench::Compare(compare) => compare.run().await,
        Bench::Overload(overload) => overload.run().await,
        Bench::Soak(soak) => soak.run().await,
    }
}

/// Builds the workspace's programs of these names. A test run has built them already.
fn programs<const N: usize>(names: [&str; N]) -> Result<[PathBuf; N]> {
    if !cfg!(debug_assertions) {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["build", "--release"]).args(names.iter().flat_map(|name| ["--bin", name]));
        // What `cargo run` tells us of our own package would make build scripts run again.
        for (name, _) in std::env::vars() {
            if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(name);
            }
        }
        let workspace = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
        ensure!(cargo.current_dir(workspace).status()?.success(), "cannot build {names:?}");
    }
    let own = std::env::current_exe()?;
    Ok(names.map(|name| own.with_file_name(name)))
}
