//! The example, changed for one test.

use std::future::ready;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use evenkeel::{Certificates, Conversion, Hook, Webhooks};
use kube::Client;
use widget_operator::controller;
use widget_operator::webhooks::{check_replicas, set_defaults, versions};

use super::next_release;

/// The webhook that the next release adds.
pub const NEXT_WEBHOOK: &str = "color.widgets.example.com";

/// How it differs from the example. A test builds the manifests from the same flags as the pods.
#[derive(Debug, Clone, clap::Parser)]
pub struct Variant {
    /// Add the version v2 and a webhook, and watch Widgets in v2.
    #[arg(long)]
    next_release: bool,
    /// The storage version.
    #[arg(long, default_value = "v1")]
    stored_as: String,
    /// Add a gate that opens when this file exists.
    #[arg(long)]
    gate_file: Option<PathBuf>,
    /// Add a check that fails while this folder has a file with the pod's name.
    #[arg(long)]
    unwell_in: Option<PathBuf>,
    /// Keep failing readiness until the cache has synced, even on a cold start.
    #[arg(long)]
    stubborn: bool,
    /// Adopt this Secret.
    #[arg(long)]
    adopt: Option<String>,
    /// Serve from this Secret.
    #[arg(long)]
    from_secret: Option<String>,
    /// Serve from this folder.
    #[arg(long)]
    from_folder: Option<PathBuf>,
    /// Inject the outside issuer's CA.
    #[arg(long)]
    inject: bool,
    /// Leave out the only validating webhook, and with it the configuration.
    #[arg(long)]
    no_validation: bool,
    /// Leave out the CRD guard.
    #[arg(long)]
    no_guard: bool,
    /// Serve at the paths that controller-runtime generates.
    #[arg(long)]
    kubebuilder_paths: bool,
}

impl Variant {
    /// The declaration.
    pub fn webhooks(&self) -> Webhooks {
        let hub =
            if self.next_release { versions().spoke::<next_release::Widget>() } else { versions() };
        let mut conversion = Conversion::from(hub.stored_as(&self.stored_as));
        let mut defaults = Hook::new("default.widgets.example.com");
        let mut checks = Hook::new("validate.widgets.example.com");
        if self.kubebuilder_paths {
            conversion = conversion.path("/convert");
            defaults = defaults.path("/mutate-example-com-v1-widget");
            checks = checks.path("/validate-example-com-v1-widget");
        }
        let certificates = (self.adopt.as_ref().map(Certificates::adopting))
            .or(self.from_secret.as_ref().map(Certificates::from_secret))
            .or(self.from_folder.as_ref().map(Certificates::from_folder))
            .unwrap_or_default();
        let mut webhooks = Webhooks::new("widget-operator")
            .certificates(if self.inject { certificates.inject_bundles() } else { certificates })
            .convert(conversion)
            .mutate(defaults, set_defaults);
        if !self.no_validation {
            webhooks = webhooks.validate(checks, check_replicas);
        }
        if self.next_release {
            webhooks = webhooks.validate(NEXT_WEBHOOK, next_release::check_color);
        }
        if self.no_guard { webhooks.without_crd_guard() } else { webhooks }
    }

    /// Serves until SIGTERM.
    pub async fn run(self) -> Result<()> {
        widget_operator::init_logging();
        let client = Client::try_default().await?;
        let mut options = evenkeel::Options::from_env()?;
        if self.stubborn {
            options = options.health_listen(([127, 0, 0, 1], 0).into());
            tokio::spawn(super::naive::ready_once_widgets_list(client.clone()));
        }
        let mut server = self.webhooks().bind_with(client.clone(), options).await?;
        if let Some(folder) = &self.unwell_in {
            let file = folder.join(std::env::var("EVENKEEL_POD_NAME")?);
            let check =
                move || ready(if file.exists() { Err("it is told to fail") } else { Ok(()) });
            server = server.check("file", Duration::ZERO, check);
        }
        match self.next_release {
            true => tokio::spawn(next_release::watch(client, server.gate("widget cache"))),
            false => tokio::spawn(controller::run(client, server.gate("widget cache"))),
        };
        if let Some(file) = self.gate_file {
            let gate = server.gate("file");
            tokio::spawn(async move {
                if evenkeel_testkit::until("the file exists", || async { Ok(file.metadata()?) })
                    .await
                    .is_ok()
                {
                    gate.open();
                }
            });
        }
        Ok(server.run_until_signal().await?)
    }
}
