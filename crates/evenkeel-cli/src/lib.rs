//! The `evenkeel` command, and the load engine that it shares with the demo and the tests.

mod cluster;
mod connection;
mod doctor;
mod files;
mod lint;
pub mod load;
mod monitor;
mod output;
mod probe;
mod report;
mod rotate;

use std::process::ExitCode;
use std::time::Duration;

use evenkeel_core::text::{one_line, parse_duration};

const LONGEST_DURATION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Looks after Kubernetes webhooks.
///
/// Exits with 0 when all is well, 1 when it found a fault, and 2 when it could not do its job.
#[derive(Debug, clap::Parser)]
#[command(name = "evenkeel", version)]
pub struct Cli {
    #[command(flatten)]
    connection: connection::Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Call webhooks, and name the layer that fails.
    Probe(probe::Probe),
    /// Find faults in manifests, with no cluster.
    Lint(lint::Lint),
    /// Find what is wrong with a cluster's webhooks, and how to fix it.
    Doctor(doctor::Doctor),
    /// Probe continuously, with Prometheus metrics and an Event on each change.
    Monitor(monitor::Monitor),
    /// Ask the replicas to replace their root certificate.
    Rotate(rotate::Rotate),
}

/// What a command found, when it could do its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Health {
    Well,
    Faulty,
}

impl Cli {
    /// Runs the command, and prints its results and errors.
    pub async fn execute(self) -> ExitCode {
        let found = match self.command {
            Command::Probe(probe) => probe.execute(&self.connection).await,
            Command::Lint(lint) => lint.execute(self.connection.namespace()),
            Command::Doctor(doctor) => doctor.execute(&self.connection).await,
            Command::Monitor(monitor) => monitor.execute(&self.connection).await,
            Command::Rotate(rotate) => rotate.execute(&self.connection).await,
        };
        match found {
            Ok(Health::Well) => ExitCode::SUCCESS,
            Ok(Health::Faulty) => ExitCode::from(1),
            Err(error) => {
                eprintln!("error: {}", one_line(&format!("{error:#}"), 2000));
                ExitCode::from(2)
            }
        }
    }
}

/// Reads a flag's duration, within a bound that no clock arithmetic can overflow.
fn duration(text: &str) -> Result<Duration, String> {
    let in_range = |duration: &Duration| !duration.is_zero() && *duration <= LONGEST_DURATION;
    Some(parse_duration(text)?)
        .filter(in_range)
        .ok_or_else(|| "expected more than 0s, and at most 7d".into())
}
