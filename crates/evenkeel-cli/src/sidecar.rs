//! `evenkeel sidecar`, and the `preStop` hook that starts its drain.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use evenkeel_sidecar::{Config, serve};
use tracing_subscriber::EnvFilter;

use crate::connection::Connection;
use crate::health::Health;

#[derive(Debug, clap::Args)]
#[command(after_help = "It listens as the library does: see EVENKEEL_LISTEN in the docs.")]
pub(crate) struct Sidecar {
    #[command(flatten)]
    config: Config,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Drain {
    /// The sidecar's --control-dir.
    #[arg(value_name = "DIR")]
    control_dir: PathBuf,
    /// End only when the application has stopped. A sidecar that is an ordinary container needs that.
    #[arg(long)]
    wait: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Hold {
    /// The sidecar's health port.
    #[arg(long)]
    port: u16,
    /// The application's own hook.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Sidecar {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
        let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        _ = logger.with_ansi(std::io::stderr().is_terminal()).try_init();
        serve::run(self.config, connection.client().await?).await?;
        Ok(Health::Well)
    }
}

impl Drain {
    pub async fn execute(self) -> Result<Health> {
        let folder = &self.control_dir;
        let request = serve::DrainRequest::send(folder).await;
        let request =
            request.with_context(|| format!("no sidecar listens in {}", folder.display()))?;
        if self.wait {
            request.dropped().await;
        }
        Ok(Health::Well)
    }
}

impl Hold {
    pub async fn execute(self) -> Result<Health> {
        // A sidecar that is down has nothing to drain, and the application still needs its hook.
        _ = serve::await_hold(self.port).await;
        let (program, args) = self.command.split_first().context("there is no command")?;
        let ended = Command::new(program).args(args).status();
        let status = ended.with_context(|| format!("cannot run {}", program.display()))?;
        Ok(if status.success() { Health::Well } else { Health::Faulty })
    }
}
