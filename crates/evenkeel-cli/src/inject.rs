//! `evenkeel inject`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use evenkeel_core::text::is_dns_subdomain;
use evenkeel_inject::{
    Injection, Mode, NamedSecret, NamedService, Options, Policy, Refusals, Tuning, image_reference,
};
use evenkeel_objects::manifest::{Editor, component};
use evenkeel_objects::{Installer, Inventory, Object, Source, olm};

use crate::bundle::BundleFolder;
use crate::health::Health;
use crate::{files, output, staleness};

#[derive(Debug, clap::Args)]
pub(crate) struct Inject {
    /// Rendered manifests, or - for stdin. A kustomize function's ResourceList will do, and so will a
    /// ClusterServiceVersion, or the folder of an OLM bundle.
    #[arg(value_name = "FILE|DIR|-")]
    file: PathBuf,
    /// The image whose entrypoint is this binary.
    #[arg(long, required_unless_present = "config", value_parser = image_reference)]
    image: Option<String>,
    /// A policy: the image, defaults for the other flags, and overrides for some workloads.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to protect each workload that has no evenkeel.dev/mode annotation. The default is auto.
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// The Service of webhooks that are registered at run time, where that is not plain to see.
    /// Repeat it.
    #[arg(long = "service", value_name = "NAME[:PORT]")]
    services: Vec<NamedService>,
    /// Follow the certificate or CA that the application keeps in this Secret. Repeat it.
    #[arg(long = "secret", value_name = "[SERVICE=]NAME", conflicts_with_all = ["plain_http", "keep_issuer"])]
    secrets: Vec<NamedSecret>,
    /// The application speaks HTTP on the Service's target port, and not HTTPS.
    #[arg(long)]
    plain_http: bool,
    /// The volume that holds the application's certificate, where that is not plain to see.
    #[arg(long, value_name = "NAME", conflicts_with = "plain_http")]
    cert_volume: Option<String>,
    /// Go on serving the certificate in that volume's Secret, and make no root.
    #[arg(long, conflicts_with = "plain_http")]
    keep_issuer: bool,
    /// Nothing in the input writes a caBundle any more, although its RBAC allows that: prefer mode own.
    #[arg(long)]
    rotation_off: bool,
    /// The application demands a client certificate of the API server: have the sidecar check that in
    /// its place.
    #[arg(long, conflicts_with = "plain_http")]
    client_auth: bool,
    /// A name that this certificate may have, where the application's flags give none. Repeat it.
    #[arg(
        long = "client-name",
        value_name = "NAME",
        value_delimiter = ',',
        requires = "client_auth"
    )]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    client_names: Vec<String>,
    /// The sidecar's port for webhooks, in place of one that reaches as far as the application's.
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// The sidecar's port for metrics and probes, in place of the first free one from 18081.
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1024..))]
    health_port: Option<u16>,
    #[command(flatten)]
    tuning: Tuning,
    /// Changes nothing: the default suits OpenShift.
    #[arg(long, hide = true)]
    openshift: bool,
    /// What to print.
    #[arg(long, value_enum, default_value = "manifests")]
    emit: Emit,
    /// Print no component, but exit with 1 if this stored one is not what --emit patches would print.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["post_render", "output_dir"])]
    check: Option<PathBuf>,
    /// With --emit patches: hand them to the Flux HelmRelease of this name.
    #[arg(long, value_name = "NAME")]
    helm_release: Option<String>,
    /// The input is what Helm gives a post-renderer: never choose mode own, and pass on a chart with
    /// no webhook.
    #[arg(long, conflicts_with_all = ["emit", "helm_release"])]
    post_render: bool,
    /// For a bundle's folder: write the bundle into this one, which is new, or the same.
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// The input, with the changes.
    Manifests,
    /// Only the changes, as a kustomize component.
    Patches,
}

impl Inject {
    pub fn execute(mut self, namespace: Option<&str>) -> Result<Health> {
        let stored = self.check.clone();
        if stored.is_some() {
            self.emit = Emit::Patches;
        }
        self.check_flags()?;
        let is_post_render = self.post_render;
        let (Injection { edits, notes, summaries, warnings }, printed) = if self.file.is_dir() {
            self.inject_folder(namespace)?
        } else {
            self.inject_file(namespace)?
        };
        if let Some(stored) = stored {
            return staleness::check(&stored, &printed);
        }
        output::verbatim(&printed)?;
        if edits.changed.is_empty() && edits.before.is_empty() {
            output::aside("nothing to change");
        }
        notes.iter().for_each(output::aside);
        // The post-renderer passes on these and the warnings, since Helm hides the rest.
        for summary in summaries.iter().filter(|_| is_post_render) {
            output::aside(format!("chose: {summary}"));
        }
        warnings.iter().for_each(|warning| output::aside(format!("warning: {warning}")));
        Ok(Health::Well)
    }

    fn check_flags(&self) -> Result<()> {
        ensure!(
            self.port.is_none() || self.port != self.health_port,
            "--port and --health-port are the same: change one"
        );
        if self.mode == Some(Mode::Follow) {
            ensure!(
                !self.plain_http,
                "an application that speaks HTTP has no certificate to follow: leave out --mode"
            );
            ensure!(
                !self.keep_issuer,
                "--keep-issuer is for mode own, and follow always keeps it: leave it out"
            );
        }
        ensure!(
            self.secrets.is_empty() || self.mode != Some(Mode::Own),
            "--secret is for mode follow: leave out one of them"
        );
        if let Some(name) = &self.helm_release {
            ensure!(self.emit == Emit::Patches, "--helm-release needs --emit patches: add that");
            ensure!(
                is_dns_subdomain(name),
                "a HelmRelease cannot be called {name:?}: give its name alone"
            );
        }
        ensure!(
            self.output_dir.is_none() || self.file.is_dir(),
            "--output-dir is for a bundle's folder: give that, or redirect the output"
        );
        Ok(())
    }

    /// The injection, and what to print.
    fn inject_folder(mut self, namespace: Option<&str>) -> Result<(Injection, String)> {
        let bundle = BundleFolder::open(&self.file)?;
        let folder = self.output_dir.take();
        let injection = self.plan_bundle(namespace, &bundle.objects())?;
        let printed = match folder {
            Some(folder) => bundle.write_to(&folder, &injection.edits).map(|()| String::new())?,
            None => bundle.to_stream(&injection.edits),
        };
        Ok((injection, printed))
    }

    fn inject_file(self, namespace: Option<&str>) -> Result<(Injection, String)> {
        let editor = Editor::open(&files::name(&self.file), &files::read(&self.file)?)?;
        // Most likely the command before us in a pipe has failed. A chart may well render nothing.
        ensure!(
            self.helm_release.is_none() || !editor.objects.is_empty(),
            "the input holds no Kubernetes object: check what renders it"
        );
        if editor.objects.iter().any(|object| olm::is_a_csv(object)) && !self.is_for_a_release() {
            let injection = self.plan_bundle(namespace, &editor.objects)?;
            let printed = editor.render(&injection.edits);
            return Ok((injection, printed));
        }
        if let Some(csv) = editor.objects.iter().find(|object| olm::is_a_csv(object)) {
            output::aside(format!(
                "warning: {} is left as it is: run inject on its bundle",
                csv.reference()
            ));
        }
        let inventory = Inventory::new(editor.objects.iter().cloned(), Source::Files)?;
        let installer = if self.is_for_a_release() {
            Some(Installer::Helm)
        } else if self.emit == Emit::Patches || editor.is_for_a_function() {
            None
        } else {
            Some(Installer::Kubectl)
        };
        let (emit, release) = (self.emit, self.helm_release.clone());
        let options = self.options(namespace, installer)?;
        let injection = or_refuse(evenkeel_inject::plan(&options, &editor.objects, &inventory))?;
        let printed = match emit {
            Emit::Manifests => editor.render(&injection.edits),
            Emit::Patches => {
                as_comments(&injection.warnings)
                    + &component(&editor.objects, &injection.edits, release.as_deref())?
            }
        };
        Ok((injection, printed))
    }

    fn plan_bundle(self, namespace: Option<&str>, objects: &[Arc<Object>]) -> Result<Injection> {
        ensure!(
            self.emit == Emit::Manifests && !self.is_for_a_release(),
            "a bundle is edited whole: leave out --emit patches and --post-render"
        );
        let options = self.options(namespace, Some(Installer::Olm))?;
        or_refuse(evenkeel_inject::plan_bundle(options, objects))
    }

    fn is_for_a_release(&self) -> bool {
        self.post_render || self.helm_release.is_some()
    }

    fn options(self, namespace: Option<&str>, installer: Option<Installer>) -> Result<Options> {
        let mut policy = Policy::default();
        if let Some(file) = &self.config {
            ensure!(*file != self.file, "the policy and the manifests are one file: name another");
            policy = Policy::read(&files::name(file), &files::read(file)?)?;
        }
        let image = self.image.or(policy.image.clone());
        Ok(Options {
            image: image.context("the policy names no image: add one, or give --image")?,
            mode: self.mode.or(policy.default_mode()).unwrap_or_default(),
            namespace: namespace.map(str::to_owned),
            services: self.services,
            secrets: self.secrets,
            plain_http: self.plain_http,
            cert_volume: self.cert_volume,
            keep_issuer: self.keep_issuer,
            rotation_off: self.rotation_off,
            client_auth: self.client_auth,
            client_names: self.client_names,
            port: self.port,
            health_port: self.health_port,
            tuning: policy.with_defaults(self.tuning),
            policy,
            installer,
        })
    }
}

/// Prints every refusal but the last, which becomes the error.
fn or_refuse(planned: Result<Injection, Refusals>) -> Result<Injection> {
    planned.or_else(|Refusals(mut refusals)| {
        let last = refusals.pop().unwrap_or_default();
        refusals.iter().for_each(|refusal| output::aside(format!("error: {refusal}")));
        bail!("{last}")
    })
}

/// The warnings, for whoever reviews the file: Flux and Argo CD never see this command's stderr.
fn as_comments(warnings: &[String]) -> String {
    // YAML has line breaks outside ASCII.
    let plain = |c: char| if c.is_ascii_graphic() || c == ' ' { c } else { '?' };
    warnings
        .iter()
        .map(|note| format!("# warning: {}\n", String::from_iter(note.chars().map(plain))))
        .collect()
}
