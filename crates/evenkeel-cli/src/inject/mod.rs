//! `evenkeel inject`. Only this file does I/O.

mod access;
mod draft;
mod hazards;
mod mount;
mod pod;
mod routing;
mod site;
mod targets;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use evenkeel_core::audit::manifest::Editor;
use evenkeel_core::audit::{self, Code, Inventory, Source, Webhook};

use self::draft::{Draft, Refusals};
use self::site::Site;
use crate::{Health, files, output};

/// Ports that an application is unlikely to have.
const PORT: u16 = 19443;
const HEALTH_PORT: u16 = 18081;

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
    #[arg(long, default_value_t = PORT, value_parser = clap::value_parser!(u16).range(1024..))]
    port: u16,
    /// The sidecar's port for metrics and probes.
    #[arg(long, default_value_t = HEALTH_PORT, value_name = "PORT")]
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
        let mut draft = Draft::new(&editor.objects);
        if let Err(Refusals(mut refusals)) = self.plan(&inventory, &mut draft) {
            let last = refusals.pop().unwrap_or_default();
            refusals.iter().for_each(|refusal| output::aside(format!("error: {refusal}")));
            anyhow::bail!("{last}");
        }
        let (edits, notes) = draft.finish();
        output::verbatim(&editor.render(&edits))?;
        if edits.changed.is_empty() {
            output::aside("nothing to change: the sidecar is there already");
        }
        notes.iter().for_each(output::aside);
        Ok(Health::Well)
    }

    fn plan(&self, inventory: &Inventory, draft: &mut Draft<'_>) -> Result<(), Refusals> {
        let sites = Site::all(inventory, draft)?;
        let mut refusals = Vec::new();
        for site in &sites {
            refusals.extend(self.inject(site, draft).err().into_iter().flat_map(|each| each.0));
        }
        // What the sidecar cannot make up for.
        let findings = audit::lint(inventory, jiff::Timestamp::now()).findings;
        let lossy = [Code::UnsafeRollout, Code::PublishesUnready];
        for finding in findings.iter().filter(|finding| lossy.contains(&finding.code)) {
            draft.warn(format!("{}: {}: {}", finding.object, finding.message, finding.fix.advice));
        }
        Refusals::unless_empty(refusals)
    }

    /// The API server speaks only TLS, so an application without it ran only behind something else.
    fn may_be_live(&self, site: &Site<'_>) -> bool {
        let has_an_issuer = |webhook: &&Webhook| {
            webhook.bundle().is_some() || audit::injector_annotation(&webhook.object).is_some()
        };
        !self.plain_http || site.webhooks.iter().any(has_an_issuer)
    }

    fn inject(&self, site: &Site<'_>, draft: &mut Draft<'_>) -> Result<(), Refusals> {
        if site.applications.iter().any(|application| application.sidecar().is_some()) {
            targets::clear(site, draft);
            return pod::refresh(self, site, draft);
        }
        let mounts = site.applications.iter().map(|application| match self.plain_http {
            true => Ok(None),
            false => mount::find(site, application, self.cert_volume.as_deref()).map(Some),
        });
        let mounts = mounts.collect::<Result<Vec<_>, _>>();
        let secret = mounts.iter().flatten().flatten().find_map(|mount| mount.secret.clone());
        let mut refusals = hazards::check(self, site, secret.as_deref());
        // An application that makes its own certificate has no mount yet, and that is no news.
        if refusals.is_empty() {
            refusals.extend(mounts.as_ref().err().cloned());
        }
        Refusals::unless_empty(refusals)?;

        if secret.is_none() && self.may_be_live(site) {
            draft.warn(format!(
                "there is no Secret to adopt for service {}, so over a live install its old pods \
                 are trusted only while their CA stays in the caBundle",
                site.reference
            ));
        }
        let (sidecar, flags) = site.sidecar(secret, self.keep_issuer);
        targets::clear(site, draft);
        routing::point_at_sidecar(self, site, draft);
        for (application, mount) in site.applications.iter().zip(mounts.unwrap_or_default()) {
            pod::add_sidecar(self, site, application, mount.as_ref(), &flags, draft);
        }
        access::grant(site, &sidecar, draft)
    }
}
