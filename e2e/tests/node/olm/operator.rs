//! What the tests under OLM share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use evenkeel_cluster::load::{Expectation, Pace, Sample};
use evenkeel_e2e::olm::bundles::{self, CrdConversion, VARIANT_IMAGE};
use evenkeel_e2e::olm::{Olm, Tools};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_e2e::{image, peer, stage};
use serde_json::{Value, json};

use crate::PROGRAM;
use crate::injected::evenkeel;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operator {
    Example,
    /// The peer through `inject`.
    Injected(CrdConversion),
    /// The peer without evenkeel.
    Control(CrdConversion),
}

impl Operator {
    pub fn bundle(self, parent: &Path, release: usize, replicas: u16) -> PathBuf {
        let (Self::Injected(conversion) | Self::Control(conversion)) = self else {
            return bundles::example(PROGRAM.as_ref(), parent, release, replicas).unwrap();
        };
        let bundle = bundles::peer(parent, release, replicas, conversion).unwrap();
        if matches!(self, Self::Injected(_)) {
            bundles::inject(&evenkeel(), &bundle).unwrap();
        }
        bundle
    }

    /// OLM with these `bundles` in its catalog, and the operator's images.
    pub async fn offer(self, bundles: &[PathBuf]) -> Olm {
        let tools = Tools::build(PROGRAM.as_ref()).await.unwrap();
        let olm = Olm::start(&tools, bundles).await.unwrap();
        if self == Self::Example {
            olm.load_image(stage::IMAGE, PROGRAM.as_ref(), &["widget-operator"]).await.unwrap();
        } else {
            let program = peer::build(PROGRAM.as_ref()).await.unwrap();
            olm.load_image(peer::IMAGE, &program, &[]).await.unwrap();
            olm.import(&image::archive(&evenkeel()).await.unwrap()).await.unwrap();
        }
        olm
    }
}

/// OLM with these `bundles` of the variant in its catalog.
pub async fn offer_variants(bundles: &[PathBuf]) -> Olm {
    let olm = Olm::start(&Tools::build(PROGRAM.as_ref()).await.unwrap(), bundles).await.unwrap();
    olm.load_image(VARIANT_IMAGE, PROGRAM.as_ref(), &[]).await.unwrap();
    olm
}

/// About 30 calls a second, which leaves the CPU to OLM.
pub fn pace() -> Pace {
    let max_time = Duration::from_secs(30 * 60);
    Pace { pause: Duration::from_millis(100), max_time, ..Pace::flat_out(4) }
}

/// Stores a Widget, and returns a read of it that needs conversion.
pub async fn store_widget(olm: &Olm) -> Sample {
    olm.send("POST", &widgets("v1"), &widget("v1", "kept", json!({"replicas": 7}))).await.unwrap();
    read_of("v1alpha1", "size")
}

/// A read of that Widget, which has its count in this `field`.
pub fn read_of(version: &str, field: &str) -> Sample {
    Sample::get(
        &format!("{}/kept", widgets(version)),
        Expectation::field(&format!("/spec/{field}"), 7),
    )
}

/// The codes of the doctor's findings.
pub async fn findings(olm: &Olm) -> Vec<String> {
    let mut doctor = olm.command(evenkeel());
    let output = doctor.args(["doctor", "-o", "json"]).output().await.unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    findings.map(|finding| finding["code"].as_str().unwrap().to_owned()).collect()
}
