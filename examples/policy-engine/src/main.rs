//! The `policy-engine` binary.

use clap::Parser;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    policy_engine::Command::parse().execute(policy_engine::webhooks()).await
}
