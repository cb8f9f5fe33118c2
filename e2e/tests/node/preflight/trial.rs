//! Takes a bad upgrade through `preflight`, through its advice, and through a plain apply.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use evenkeel_e2e::cases::Diagnosis;
use evenkeel_testkit::lab::{Node, until};
use serde_json::Value;

use super::release::Release;
use crate::PROGRAM;
use crate::clinic::Clinic;
use crate::install::{a_crate, crates};

/// One kind of bad upgrade, from the release `from`.
pub struct Trial<'a> {
    pub clinic: &'a Clinic,
    pub from: Release,
    pub bad: Release,
    /// The code of the finding.
    pub code: &'static str,
}

impl Trial<'_> {
    /// `prepare` leaves what the old release has stored. `follow` takes the advice, up to the last apply.
    pub async fn run(&self, prepare: impl AsyncFn(), follow: impl AsyncFnOnce(&Value)) {
        let clinic = self.clinic;
        self.install(&prepare).await;
        assert_eq!(preflight(&clinic.node, &self.from.text()).await.errors(), [""; 0]);
        let diagnosis = preflight(&clinic.node, &self.bad.text()).await;
        assert_eq!(diagnosis.code, 1, "{diagnosis}");
        let finding = diagnosis.find(&format!("error {}", self.code), &[]).unwrap();
        assert_eq!(failures_during(clinic, follow(&finding["fix"])).await, [""; 0]);

        self.install(&prepare).await;
        let applying = async {
            // The API server may refuse one object, and takes the rest.
            _ = apply(clinic, &self.bad).await;
            clinic.kubectl("rollout status -n hooks deployment/hook --timeout=120s").await;
        };
        let during = failures_during(clinic, applying).await;
        let failure = || async { clinic.check_requests().await.err().context("all pass") };
        let first = match during.into_iter().next() {
            Some(first) => first,
            None => format!("{:#}", until("a request fails", failure).await.unwrap()),
        };
        println!("{}: {first}", self.code);
    }

    pub async fn install(&self, prepare: &impl AsyncFn()) {
        let clinic = self.clinic;
        let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,crds";
        clinic.kubectl(&format!("delete {kinds} --all")).await;
        clinic.kubectl("delete -n hooks deployments,secrets,jobs --all").await;
        apply(clinic, &self.from).await.unwrap();
        prepare().await;
        clinic.await_pods().await;
        let (path, kept) = (crates("v1"), a_crate("v1", "kept"));
        let is_sound = || async {
            _ = clinic.node.send("POST", &path, &kept).await;
            clinic.check_requests().await
        };
        until("requests pass", is_sound).await.unwrap();
    }
}

pub async fn apply(clinic: &Clinic, release: &Release) -> Result<String> {
    let args = ["apply", "--server-side", "--force-conflicts", "-f", "-"];
    clinic.node.kubectl_with(&args, &release.text()).await
}

pub async fn preflight(node: &Node, manifests: &str) -> Diagnosis {
    let file = node.write_file("release.yaml", manifests).unwrap();
    Diagnosis::by(node.inside(PROGRAM), &["preflight", file.to_str().unwrap()]).await.unwrap()
}

/// Applies a release that `preflight` must pass, and waits for its pods.
pub async fn upgrade(clinic: &Clinic, release: &Release) {
    let diagnosis = preflight(&clinic.node, &release.text()).await;
    assert_eq!(diagnosis.code, 0, "{diagnosis}");
    apply(clinic, release).await.unwrap();
    clinic.await_pods().await;
}

/// The requests that fail during `event`, and just after it. None is retried.
pub async fn failures_during(clinic: &Clinic, event: impl Future<Output = ()>) -> Vec<String> {
    let is_over = Cell::new(false);
    let load = async {
        let mut failures = Vec::new();
        for _ in 0..10_000 {
            let is_last = is_over.get();
            failures.extend(clinic.check_requests().await.err().map(|error| format!("{error:#}")));
            if is_last {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        failures
    };
    let event = async {
        event.await;
        is_over.set(true);
    };
    tokio::join!(load, event).0
}
