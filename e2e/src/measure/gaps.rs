//! The gaps that nothing can close, on a control plane on this machine.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use evenkeel_cluster::load::Pace;
use evenkeel_testkit::lab::{PATIENCE, until};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::{Api, WatchParams};
use kube::runtime::wait::await_condition;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::time::timeout;
use widget_operator::widget::v1::Widget;

use super::median::median;
use crate::issuer::{HOST, Layout};
use crate::stage::{CRD, MUTATING, NAME, Stage, TARGETS, VALIDATING};
use crate::traffic::{during, steady};
use crate::{stage, traffic};

const ROUNDS: usize = 51;

/// Prints each measurement. `program` is this binary.
pub(super) async fn run(program: &Path) -> Result<()> {
    let stage = Stage::new(program, stage::manifests(&[])?).await?;
    first_start(&stage).await?;
    wiped_bundle(&stage).await?;
    watch_restarts(&stage).await?;
    killed_replica(&stage).await?;
    upgrade_in_one_apply(&stage).await?;
    drop(stage);
    swapped_ca(program).await
}

async fn first_start(stage: &Stage) -> Result<()> {
    let (client, sample) = (stage.client(), traffic::samples().remove(0));
    // Past the time for which the API server holds creates of a new kind.
    let refused_promptly = || async {
        let sent = Instant::now();
        let refused =
            format!("{:?}", sample.send(&client).await).contains("failed calling webhook");
        (refused && sent.elapsed() < Duration::from_secs(1))
            .then_some(())
            .context("creates are held")
    };
    until("Widgets are served", refused_promptly).await?;
    let pods = stage.pods.start(&stage.example(), 2).await?;
    let started = Instant::now();
    until("a call succeeds", || async { sample.send(&client).await.ok().context("it fails") })
        .await?;
    println!(
        "fresh install: writes refused for {:.0?} after the first process started",
        started.elapsed()
    );
    try_join_all(pods.iter().map(|pod| pod.ready())).await?;
    traffic::await_serving(stage).await
}

/// From sending the wipe to seeing the repair on a watch. One write takes the API server a certain
/// time whatever we do, so that is measured beside it.
async fn wiped_bundle(stage: &Stage) -> Result<()> {
    let api = Api::<ValidatingWebhookConfiguration>::all(stage.client());
    let filled = |object: Option<&ValidatingWebhookConfiguration>| {
        object
            .and_then(|o| o.webhooks.as_ref()?.first()?.client_config.ca_bundle.as_ref())
            .is_some()
    };
    let wipe = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    let (mut gaps, mut writes) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        // The last round's watch took the client's connection, and a new one is no part of a write.
        stage.get(VALIDATING).await?;
        let begun = Instant::now();
        stage
            .send(
                "PATCH",
                VALIDATING,
                &json!({"metadata": {"labels": {"round": round.to_string()}}}),
            )
            .await?;
        writes.push(begun.elapsed());
        let begun = Instant::now();
        stage.send("PATCH", VALIDATING, &wipe).await?;
        timeout(PATIENCE, await_condition(api.clone(), NAME, filled)).await??;
        gaps.push(begun.elapsed());
    }
    let (gap, write) = (median(&mut gaps), median(&mut writes));
    let (worst, ratio) = (gaps[ROUNDS - 1], gap.as_secs_f64() / write.as_secs_f64());
    println!(
        "wiped bundle: back in {gap:.0?} at the median and {worst:.0?} at worst; {ratio:.1} times \
         one write ({write:.0?})"
    );
    Ok(())
}

async fn watch_restarts(stage: &Stage) -> Result<()> {
    let api = Api::<Widget>::all(stage.client());
    let mut restarts = 0;
    let watching = async {
        loop {
            let revision = until("a list", || async { Ok(api.list(&Default::default()).await?) })
                .await?
                .metadata
                .resource_version;
            let events = api.watch(&WatchParams::default(), &revision.unwrap_or_default()).await?;
            events.boxed().try_for_each(async |_| Ok(())).await?;
            restarts += 1;
        }
    };
    let rotations = async {
        for _ in 0..5 {
            stage.rotate(&[]).await?;
        }
        Ok(())
    };
    let done: Result<()> = tokio::select! { failed = watching => failed, done = rotations => done };
    println!("5 rotations: a client's watch on Widgets restarted {restarts} times");
    done
}

async fn killed_replica(stage: &Stage) -> Result<()> {
    let pod = stage.pods.pods().remove(0);
    let kill = async {
        pod.kill();
        pod.gone().await
    };
    let tally = during(&[stage], Pace::flat_out(4), kill).await?;
    println!("one of two replicas killed, 4 requests in flight: {} failed", tally.failed());
    stage.serve(&stage.example(), 1).await.map(drop)
}

async fn upgrade_in_one_apply(stage: &Stage) -> Result<()> {
    let next = ["--next-release", "--stored-as=v2"];
    let upgrade = async {
        stage.apply(stage::manifests(&next)?).await?;
        stage.pods.roll(&stage.variant(&next)).await
    };
    let tally = during(&[stage], steady(), upgrade).await?;
    println!("a webhook and a version added in one apply: {tally}");
    Ok(())
}

/// From sending the CRD's new bundle to every replica passing a handshake under it.
async fn swapped_ca(program: &Path) -> Result<()> {
    let flags = ["--from-secret=theirs"];
    let stage = Stage::new(program, stage::manifests(&flags)?).await?;
    let first = Layout::Olm.issue()?;
    stage::put_secret(&stage, "theirs", &first.secret).await?;
    try_join_all(TARGETS.map(|target| stage::set_bundles(&stage, target, &first.bundle, "olm")))
        .await?;
    let pods = stage.serve(&stage.variant(&flags), 2).await?;
    let mut gaps = Vec::new();
    for _ in 0..ROUNDS {
        let issue = Layout::Olm.issue()?;
        stage::put_secret(&stage, "theirs", &issue.secret).await?;
        let begun = Instant::now();
        stage::set_bundles(&stage, CRD, &issue.bundle, "olm").await?;
        timeout(
            PATIENCE,
            try_join_all(pods.iter().map(|pod| presents(pod.address(), &issue.bundle))),
        )
        .await??;
        gaps.push(begun.elapsed());
        try_join_all(
            [MUTATING, VALIDATING]
                .map(|target| stage::set_bundles(&stage, target, &issue.bundle, "olm")),
        )
        .await?;
    }
    let gap = median(&mut gaps);
    println!(
        "CA swapped with no overlap: followed in {gap:.0?} at the median and {:.0?} at worst",
        gaps[ROUNDS - 1]
    );
    Ok(())
}

/// Waits until a handshake with `address` verifies under `bundle`.
async fn presents(address: SocketAddr, bundle: &str) -> Result<()> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(bundle.as_bytes())?)?;
    let config = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let config = config
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let tls = tokio_rustls::TlsConnector::from(Arc::new(config));
    while tls.connect(HOST.try_into()?, TcpStream::connect(address).await?).await.is_err() {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}
