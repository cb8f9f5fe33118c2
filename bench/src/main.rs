//! `cargo compare`, `cargo footprint`, `cargo overload`, `cargo saturation` and `cargo soak`.

mod build;
mod compare;
mod footprint;
mod overload;
#[cfg(target_os = "linux")]
mod saturation;
mod server;
mod soak;
mod workload;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Bench {
    /// Measure evenkeel beside controller-runtime with cert-controller, and beside a bare server.
    Compare(compare::Compare),
    /// Measure what a sidecar with many large CRDs costs itself and the API server.
    Footprint(footprint::Footprint),
    /// Give one replica far more than it can take, and check its memory, probes and replies.
    Overload(overload::Overload),
    /// Measure a webhook on a node with no CPU to spare, and fail if the sidecar makes it worse.
    #[cfg(target_os = "linux")]
    Saturation(saturation::Saturation),
    /// The pods on that node.
    #[command(hide = true)]
    Ordinary(evenkeel_e2e::programs::ordinary::Ordinary),
    /// Disturb the example on real pods at random, under load, and fail on one lost call.
    Soak(soak::Soak),
}

// One thread, so that the load leaves the other cores to what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Bench::parse() {
        Bench::Compare(compare) => compare.run().await,
        Bench::Footprint(footprint) => footprint.run().await,
        Bench::Overload(overload) => overload.run().await,
        #[cfg(target_os = "linux")]
        Bench::Saturation(saturation) => saturation.run().await,
        Bench::Ordinary(ordinary) => ordinary.run().await,
        Bench::Soak(soak) => soak.run().await,
    }
}
