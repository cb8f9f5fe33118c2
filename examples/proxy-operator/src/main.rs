//! Gives Pods the cluster's proxy settings.

use clap::Parser;
use evenkeel::kube::Client;
use proxy_operator::{Settings, install, run, telemetry, webhooks};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Print the manifests that install the operator.
    Manifests {
        /// The namespace to install into. It must exist.
        #[arg(long, short)]
        namespace: String,
        /// The image whose entrypoint is this binary.
        #[arg(long)]
        image: String,
        /// The proxy that Pods are to use.
        #[arg(long, value_name = "URL")]
        proxy: String,
    },
    /// Serve the injector, and run the controller while this replica leads.
    Run(Settings),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Manifests { namespace, image, proxy } => {
            print!("{}", webhooks().manifests(install(&namespace, &image, &proxy))?);
            Ok(())
        }
        Command::Run(settings) => {
            let tracer = telemetry::init()?;
            let ended = run(Client::try_default().await?, settings).await;
            telemetry::flush(tracer).await;
            ended
        }
    }
}
