//! The `widget-operator` binary.

use clap::Parser;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    widget_operator::Command::parse().execute().await
}
