//! The demo, the measurements, and the programs that run as pods in them and in the tests.

use std::process::ExitCode;

use clap::Parser;
use evenkeel_e2e::programs::{naive, variant};
use evenkeel_e2e::{demo, measure};

#[derive(Parser)]
enum Program {
    /// Put the example and a naive server through an install, an upgrade and a rotation.
    Demo,
    /// Take one of the measurements in the docs.
    #[command(subcommand)]
    Measure(measure::Measure),
    /// The example, as it ships.
    #[command(subcommand)]
    WidgetOperator(widget_operator::Command),
    /// The evenkeel command, as it ships.
    Evenkeel(evenkeel_cli::Cli),
    /// The example, changed for one test.
    Variant(variant::Variant),
    /// The example's webhooks, written the way that goes wrong.
    Naive(naive::Naive),
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    match Program::parse() {
        Program::Demo => demo::run(&std::env::current_exe()?).await?,
        Program::Measure(measure) => measure.run(&std::env::current_exe()?).await?,
        Program::WidgetOperator(command) => command.execute().await?,
        Program::Evenkeel(cli) => return Ok(cli.execute().await),
        Program::Variant(variant) => variant.run().await?,
        Program::Naive(naive) => naive.run().await?,
    }
    Ok(ExitCode::SUCCESS)
}
