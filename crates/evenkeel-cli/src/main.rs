//! The `evenkeel` binary.

use std::process::ExitCode;

use clap::Parser;

#[tokio::main]
async fn main() -> ExitCode {
    evenkeel_cli::Cli::parse().execute().await
}
