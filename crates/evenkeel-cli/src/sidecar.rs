//! `evenkeel sidecar`, and the `preStop` hook that starts its drain.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use evenkeel::sidecar::{self, FILES, Pod};
use evenkeel::{Certificates, Options};
use evenkeel_core::trust::TargetId;
use tracing_subscriber::EnvFilter;

use crate::Health;
use crate::cluster::Named;
use crate::connection::Connection;

#[derive(Debug, clap::Args)]
#[command(after_help = "It listens as the library does: see EVENKEEL_LISTEN in the docs.")]
pub(crate) struct Sidecar {
    /// The Service that the webhooks are called through.
    #[arg(long, value_name = "NAME")]
    service: String,
    /// Where the application listens, on loopback: http://127.0.0.1:8080, or https.
    #[arg(long, value_name = "URL")]
    upstream: http::Uri,
    /// A configuration or CRD that points at the Service, such as validating/NAME. Repeat it.
    #[arg(long = "target", required = true, value_name = "KIND/NAME", value_parser = target)]
    targets: Vec<TargetId>,
    /// The root Secret, in place of the Service's name with -root.
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// Take over from the certificate in this Secret.
    #[arg(long, value_name = "SECRET")]
    adopt: Option<String>,
    /// Make no root: serve the certificate in this Secret, and add its CA to the bundles.
    #[arg(long, value_name = "SECRET", conflicts_with_all = ["adopt", "secret"])]
    follow: Option<String>,
    /// The mutating configuration that holds the CRD guard.
    #[arg(long, value_name = "NAME")]
    crd_guard: Option<String>,
    /// Write tls.crt, tls.key and ca.crt for the application into this folder.
    #[arg(long, value_name = "DIR")]
    cert_dir: Option<PathBuf>,
    /// Write one of those under another name too, as in key.pem=tls.key. Repeat it.
    #[arg(long = "alias", value_name = "NAME=FILE", value_parser = alias, requires = "cert_dir")]
    aliases: Vec<(String, String)>,
    /// A folder of the sidecar's own, through which its preStop hook starts the drain.
    #[arg(long, value_name = "DIR")]
    control_dir: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Drain {
    /// The sidecar's --control-dir.
    #[arg(value_name = "DIR")]
    control_dir: PathBuf,
}

impl Sidecar {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
        let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        _ = logger.with_ansi(std::io::stderr().is_terminal()).try_init();
        let sidecar = sidecar::Sidecar {
            secret: self.secret.unwrap_or_else(|| sidecar::root_secret_of(&self.service)),
            service: self.service,
            certificates: certificates(self.adopt, self.follow),
            targets: self.targets.into_iter().collect(),
            guard: self.crd_guard,
        };
        let pod = Pod {
            upstream: self.upstream,
            certificate_folder: self.cert_dir,
            aliases: self.aliases.into_iter().collect(),
            control_folder: self.control_dir,
        };
        sidecar.run(pod, connection.client().await?, Options::from_env()?).await?;
        Ok(Health::Well)
    }
}

impl Drain {
    pub async fn execute(self) -> Result<Health> {
        let asked = sidecar::request_drain(&self.control_dir).await;
        asked.with_context(|| format!("no sidecar listens in {}", self.control_dir.display()))?;
        Ok(Health::Well)
    }
}

pub(crate) fn certificates(adopt: Option<String>, follow: Option<String>) -> Certificates {
    match (adopt, follow) {
        (_, Some(secret)) => Certificates::from_secret(secret).inject_bundles(),
        (Some(secret), _) => Certificates::adopting(secret),
        _ => Certificates::default(),
    }
}

/// Whether `name` can be a key of a Secret, and so a file beside the others.
pub(crate) fn is_file_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=253).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with('.')
}

fn target(text: &str) -> Result<TargetId> {
    text.parse::<Named>()?.id().context("expected mutating/NAME, validating/NAME or crd/NAME")
}

fn alias(text: &str) -> Result<(String, String)> {
    let (name, file) = text.split_once('=').context("expected NAME=FILE")?;
    ensure!(FILES.contains(&file), "the file must be one of {}", FILES.join(", "));
    ensure!(is_file_name(name), "a name has only letters, digits, '-', '_' and '.'");
    ensure!(!FILES.contains(&name), "{name} is written already");
    Ok((name.into(), file.into()))
}
