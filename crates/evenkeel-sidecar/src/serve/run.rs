//! The sidecar's process, from the application's certificate to the kubelet's SIGTERM.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::install::container::CLIENT_CA;
use evenkeel_core::pki::Chain;
use evenkeel_core::registration::service_host;
use evenkeel_runtime::{Error, Replica, Settings, Signals};
use jiff::Timestamp;
use kube::Client;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::application::Application;
use super::forward::Forwarder;
use super::route::Route;
use super::{certificate, control, hook};
use crate::config::Config;

/// Serves until the `preStop` hook, SIGTERM or Ctrl-C, and then drains.
pub async fn run(config: Config, client: Client) -> Result<(), Error> {
    let (settings, signals) = (Settings::from_env()?, Signals::listen()?);
    let spec = config.spec().map_err(|error| Error::Setting(error.to_string()))?;
    // Before the control folder is filled, since the application starts once that is.
    if let Some(folder) = &config.cert_dir {
        let host = service_host(settings.namespace_for(&client), spec.name());
        certificate::provide(folder, host, &config.aliases)?;
    }
    if let Some(folder) = &config.hook_dir {
        hook::provide(folder)?;
    }
    let application =
        Application::new(&config.upstream, identity(&config, &settings)?, settings.body_limit)?;
    let (namespace, pod) = (settings.namespace_for(&client).to_owned(), settings.pod_name.clone());
    let replica = Replica::bind(spec, settings, client.clone())?;
    let port = replica.address().port();
    let route = config.check_route.then(|| Route::new(namespace, pod, port, &application));
    let (signalled, asked) = (signals.stop(), CancellationToken::new());
    let forwarder =
        Forwarder::new(application, route, &config, &replica, client, signalled.clone());
    let forwarder = Arc::new(forwarder);

    let is_a_restart = config.control_dir.as_deref().is_some_and(control::was_used);
    let ready_from = config.ready_after.filter(|_| !is_a_restart).map(end_of_delay);
    let request = control::listen(config.control_dir.as_deref())?;
    let hook = async {
        // An error also means that the hook has connected, since nothing else can.
        let request = request.await;
        asked.cancel();
        if let Ok(request) = request {
            tokio::select! {
                () = request.dropped() => {}
                () = forwarder.application_has_stopped() => {}
            }
        }
        std::future::pending().await
    };
    let shutdown = async { _ = signalled.run_until_cancelled(asked.cancelled()).await };
    let grace = config.application_grace.map(Duration::from_secs);
    let behind = evenkeel_runtime::Application {
        sigterm: signalled.clone(),
        grace,
        may_lead: config.may_lead,
        ready_from,
    };
    tokio::select! {
        ran = signals.attend(replica.run(forwarder.clone(), shutdown, Some(behind))) => ran,
        never = hook => never,
    }
}

/// The kubelet counts a probe's delay from the start of the second in which its container started.
fn end_of_delay(seconds: u32) -> Instant {
    let into_the_second =
        Duration::from_nanos(Timestamp::now().subsec_nanosecond().unsigned_abs().into());
    Instant::now() + Duration::from_secs(seconds.into()).saturating_sub(into_the_second)
}

/// The client certificate for the application, if that wants one.
fn identity(config: &Config, settings: &Settings) -> Result<Option<Chain>, Error> {
    let Some(folder) = &config.client_dir else { return Ok(None) };
    if settings.client_ca.is_none() {
        return Err(Error::Setting(format!(
            "with --client-dir the application trusts whoever the sidecar lets through: set {CLIENT_CA}"
        )));
    }
    certificate::provide_for_client(folder, &settings.client_names).map(Some)
}
