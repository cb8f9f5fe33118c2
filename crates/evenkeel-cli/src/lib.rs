//! The `evenkeel` command, and the load engine that it shares with the demo and the tests.

mod connection;
pub mod load;
mod rotate;

use std::process::ExitCode;

use evenkeel_core::text::one_line;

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
    /// Ask the replicas to replace their root certificate.
    Rotate(rotate::Rotate),
}

/// How results are printed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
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
