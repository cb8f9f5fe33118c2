//! `evenkeel certgen`, which has the commands, flags and exit codes of kube-webhook-certgen.

mod arguments;
mod create;
mod log;
mod patch;
mod store;

use anyhow::{Context, Result};

pub(crate) use self::arguments::route;
use self::create::Create;
use self::log::Log;
use self::patch::Patch;
use crate::connection::Connection;
use crate::health::Health;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub(crate) struct Certgen {
    #[command(flatten)]
    log: Log,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Put a CA, a certificate and its key into a Secret, unless those in it will do.
    Create(Create),
    /// Put that Secret's CA into the bundles of configurations, CRDs and an APIService.
    Patch(Patch),
    /// Print the version.
    Version,
}

impl Certgen {
    /// Every failure is a line of its log, and the exit code 1.
    pub async fn execute(self, connection: &Connection) -> Health {
        match self.run(connection).await {
            Ok(()) => Health::Well,
            Err(error) => {
                self.log.fatal(format_args!("{error:#}"));
                Health::Faulty
            }
        }
    }

    async fn run(&self, connection: &Connection) -> Result<()> {
        let namespace = || connection.namespace().context("say --namespace, for the Secret");
        match &self.command {
            Command::Create(create) => create.execute(connection, namespace()?, self.log).await,
            Command::Patch(patch) => patch.execute(connection, namespace()?, self.log).await,
            Command::Version => Ok(output::line(env!("CARGO_PKG_VERSION"))?),
        }
    }
}
