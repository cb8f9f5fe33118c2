//! `evenkeel certgen`, which has the commands, flags and exit codes of kube-webhook-certgen.

mod arguments;
mod log;
mod patch;

use anyhow::{Result, bail, ensure};
use evenkeel_cluster::{Tell, certgen};
use evenkeel_core::certgen::Hosts;

pub(crate) use self::arguments::route;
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
        let tell = |progress| self.log.progress(progress);
        match &self.command {
            Command::Create(_) | Command::Patch(_) if connection.namespace().is_none() => {
                bail!("say --namespace, for the Secret")
            }
            Command::Create(create) => create.execute(connection, &tell).await,
            Command::Patch(patch) => patch.execute(connection, &tell).await,
            Command::Version => Ok(output::line(env!("CARGO_PKG_VERSION"))?),
        }
    }
}

#[derive(Debug, clap::Args)]
struct Create {
    /// The DNS names and IP addresses of the certificate, with commas between them.
    #[arg(long, value_name = "HOSTS")]
    host: Hosts,
    /// The Secret, which is in --namespace.
    #[arg(long, value_name = "NAME")]
    secret_name: String,
    /// The type of a new Secret.
    #[arg(long, default_value = "Opaque", value_name = "TYPE")]
    secret_type: String,
    /// The Secret's key for the CA.
    #[arg(long, default_value = "ca", value_name = "KEY")]
    ca_name: String,
    /// Its key for the certificate.
    #[arg(long, default_value = "cert", value_name = "KEY")]
    cert_name: String,
    /// Its key for the private key.
    #[arg(long, default_value = "key", value_name = "KEY")]
    key_name: String,
}

impl Create {
    async fn execute(&self, connection: &Connection, tell: Tell<'_>) -> Result<()> {
        let Self { host, secret_name, secret_type, ca_name, cert_name, key_name } = self;
        ensure!(
            ca_name != cert_name && ca_name != key_name && cert_name != key_name,
            "--ca-name, --cert-name and --key-name must all differ"
        );
        let create =
            certgen::Create { host, secret_name, secret_type, ca_name, cert_name, key_name, tell };
        create.run(&connection.client().await?).await
    }
}
