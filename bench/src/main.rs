//! `cargo compare` and `cargo soak`.

mod compare;
mod soak;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

#[derive(Parser)]
enum Bench {
    /// Measure evenkeel beside controller-runtime with cert-controller, and beside a bare server.
    Compare(compare::Compare),
    /// Disturb the example on real pods at random, under load, and fail on one lost call.
    Soak(soak::Soak),
}

// One thread, so that the load leaves the other cores to what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Bench::parse() {
        Bench::Compare(compare) => compare.run().await,
        Bench::Soak(soak) => soak.run().await,
    }
}

/// Builds the workspace's programs of these names. A test run has built them already.
fn programs<const N: usize>(names: [&str; N]) -> Result<[PathBuf; N]> {
    if !cfg!(debug_assertions) {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["build", "--release"]).args(names.iter().flat_map(|name| ["--bin", name]));
        let workspace = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
        ensure!(cargo.current_dir(workspace).status()?.success(), "cannot build {names:?}");
    }
    let own = std::env::current_exe()?;
    Ok(names.map(|name| own.with_file_name(name)))
}
