//! The `evenkeel` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    evenkeel_cli::Cli::run_line(std::env::args_os().collect())
}
