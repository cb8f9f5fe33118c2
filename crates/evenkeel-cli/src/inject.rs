//! `evenkeel inject`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use evenkeel_core::install::container::Ports;
use evenkeel_diagnose::inject::{Injection, Options, PORTS, Refusals};
use evenkeel_diagnose::manifest::Editor;
use evenkeel_diagnose::{Inventory, Source, inject};

use crate::health::Health;
use crate::{files, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Inject {
    /// Rendered manifests, or - for stdin.
    #[arg(value_name = "FILE|-")]
    file: PathBuf,
    /// The image whose entrypoint is this binary.
    #[arg(long)]
    image: String,
    /// The application speaks HTTP on the Service's target port, and not HTTPS.
    #[arg(long)]
    plain_http: bool,
    /// The volume that holds the application's certificate, where that is not plain to see.
    #[arg(long, value_name = "NAME", conflicts_with = "plain_http")]
    cert_volume: Option<String>,
    /// Go on serving the certificate in that volume's Secret, and make no root.
    #[arg(long, conflicts_with = "plain_http")]
    keep_issuer: bool,
    /// Nothing in the input writes a caBundle any more, although its RBAC allows that.
    #[arg(long)]
    rotation_off: bool,
    /// The sidecar's port for webhooks.
    #[arg(long, default_value_t = PORTS.webhook, value_parser = clap::value_parser!(u16).range(1024..))]
    port: u16,
    /// The sidecar's port for metrics and probes.
    #[arg(long, default_value_t = PORTS.health, value_name = "PORT")]
    #[arg(value_parser = clap::value_parser!(u16).range(1024..))]
    health_port: u16,
    /// Set no user id on the sidecar, for OpenShift.
    #[arg(long)]
    openshift: bool,
}

impl Inject {
    pub fn execute(self) -> Result<Health> {
        let is_reference = |c: char| c.is_ascii_graphic();
        ensure!(
            (1..=4096).contains(&self.image.len()) && self.image.chars().all(is_reference),
            "{:?} is no image reference: give one such as example.com/evenkeel:1",
            self.image
        );
        ensure!(self.port != self.health_port, "--port and --health-port are the same: change one");
        let editor = Editor::open(&files::name(&self.file), &files::read(&self.file)?)?;
        let inventory = Inventory::new(editor.objects.iter().cloned(), Source::Files)?;
        let options = Options {
            image: self.image,
            plain_http: self.plain_http,
            cert_volume: self.cert_volume,
            keep_issuer: self.keep_issuer,
            rotation_off: self.rotation_off,
            ports: Ports { webhook: self.port, health: self.health_port },
            openshift: self.openshift,
        };
        let planned = inject::plan(&options, &editor.objects, &inventory, jiff::Timestamp::now());
        let Injection { edits, notes } = match planned {
            Ok(injection) => injection,
            Err(Refusals(mut refusals)) => {
                let last = refusals.pop().unwrap_or_default();
                refusals.iter().for_each(|refusal| output::aside(format!("error: {refusal}")));
                bail!("{last}");
            }
        };
        output::verbatim(&editor.render(&edits))?;
        if edits.changed.is_empty() {
            output::aside("nothing to change: the sidecar is there already");
        }
        notes.iter().for_each(output::aside);
        Ok(Health::Well)
    }
}
