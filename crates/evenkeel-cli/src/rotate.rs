//! `evenkeel rotate`.

use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_cluster::rotate::{Rotation, rotate};
use evenkeel_core::text::{is_dns_subdomain, one_line};

use crate::connection::Connection;
use crate::health::Health;
use crate::output::Output;
use crate::{flags, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Rotate {
    /// The root Secret: the operator's name with -root, unless it chose another.
    secret: String,
    /// Also remove every earlier root from the bundles, once no replica serves under it.
    #[arg(long)]
    revoke: bool,
    /// Wait until it is done.
    #[arg(long)]
    wait: bool,
    /// How long to wait. The replicas carry on afterwards.
    #[arg(long, default_value = "2m", value_parser = flags::duration, value_name = "DURATION")]
    #[arg(requires = "wait")]
    timeout: Duration,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Rotate {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let name = self.secret.strip_prefix("secret/").unwrap_or(&self.secret);
        ensure!(is_dns_subdomain(name), "a Secret cannot be called {name:?}");
        let client = connection.client().await?;
        let wait = self.wait.then_some(self.timeout);
        let rotation = rotate(&client, name, self.revoke, wait, &output::progress).await?;
        match self.output {
            Output::Text => self.print(&rotation)?,
            Output::Json => output::json(&rotation)?,
        }
        Ok(if self.wait && !rotation.done { Health::Faulty } else { Health::Well })
    }

    fn print(&self, rotation: &Rotation) -> std::io::Result<()> {
        let Rotation { secret, old_root, new_root, waiting_for, .. } = rotation;
        let what = if self.revoke { "rotation and revocation" } else { "rotation" };
        let state = match new_root.as_ref().filter(|_| rotation.done) {
            _ if !self.wait => format!("asked for the {what} of root {old_root}"),
            Some(new) => format!("{what} done, from root {old_root} to {new}"),
            None => format!("{what} not done after {:?}, and still waiting for:", self.timeout),
        };
        output::line(format_args!("secret {secret}: {state}"))?;
        waiting_for.iter().try_for_each(|it| output::line(format_args!("  {}", one_line(it, 1000))))
    }
}
