//! The `evenkeel` binary, under the name by which kubectl finds it as `kubectl evenkeel`.

use std::process::ExitCode;

fn main() -> ExitCode {
    let args = ["kubectl evenkeel".into()].into_iter().chain(std::env::args_os().skip(1));
    evenkeel_cli::Cli::run_line(args.collect())
}
