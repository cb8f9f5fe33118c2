//! The `evenkeel` binary.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    evenkeel_cli::Cli::parse().run()
}
