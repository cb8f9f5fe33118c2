//! A webhook with a timeout of 1 s on a node with no CPU to spare, with the sidecar and without.

mod busy_node;
mod round;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use evenkeel_e2e::ordinary::Install;

use self::busy_node::BusyNode;
use self::round::{Round, Sidecar};

#[derive(clap::Args)]
pub struct Saturation {
    /// The applications to try.
    #[arg(long, value_enum, value_delimiter = ',', default_values = ["idle", "busy"])]
    applications: Vec<Application>,
    /// Also try the sidecar with these CPU requests.
    #[arg(long, value_delimiter = ',', num_args = 0.., default_values = ["10", "50", "100", "250"])]
    millicores: Vec<u32>,
    /// Measure this `evenkeel` command, such as a release's, and build none.
    #[arg(long)]
    evenkeel: Option<PathBuf>,
    /// The most calls in a second.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=2000))]
    rate: u32,
    /// The calls to send while nothing happens to the pod.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    calls: u64,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Application {
    /// It requests 100m, and only answers calls.
    Idle,
    /// It requests 500m, and uses all that it can get.
    Busy,
}

impl Application {
    fn install(self) -> Install {
        let install = Install { timeout_seconds: 1, ..Install::default() };
        match self {
            Self::Idle => Install { millicores: 100, ..install },
            Self::Busy => Install { millicores: 500, busy: true, ..install },
        }
    }
}

impl Saturation {
    pub async fn run(self) -> Result<()> {
        let [evenkeel] = match &self.evenkeel {
            Some(given) => [given.clone()],
            None => crate::build::programs(["evenkeel"])?,
        };
        let node = BusyNode::start(&evenkeel).await?;
        println!("{}", Round::HEADING);
        let mut worse = Vec::new();
        for &application in &self.applications {
            node.fill_all_but(application.install().millicores).await?;
            let measure = async |sidecar| {
                let round =
                    Round::run(&node, application.install(), sidecar, self.rate, self.calls)
                        .await?;
                println!("| {application:?} | {round}");
                anyhow::Ok(round)
            };
            let alone = measure(Sidecar::None).await?;
            if measure(Sidecar::Default).await?.is_worse_than(&alone) {
                worse.push(application);
            }
            for &millicores in &self.millicores {
                measure(Sidecar::Requesting(millicores)).await?;
            }
        }
        ensure!(worse.is_empty(), "more calls failed with the sidecar than without: {worse:?}");
        Ok(())
    }
}
