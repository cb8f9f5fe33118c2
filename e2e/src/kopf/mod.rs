//! The example's admission webhooks in Python, on a framework that registers them at run time.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use evenkeel_testkit::lab::Node;
use serde_json::json;
use tokio::process::Command;

use crate::stage;

const IMAGE: &str = "evenkeel.invalid/kopf:1";
const PYTHON: &str = "/usr/bin/python3";
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/kopf");

/// Makes its image, from the system's Python and the pinned packages.
pub async fn load_image(node: &Node) -> Result<()> {
    let packages = tempfile::tempdir()?;
    let (target, pins) = (packages.path().join("packages"), format!("{SOURCE}/requirements.txt"));
    let target_flag = format!("--target={}", target.display());
    python(&["-m", "pip", "install", "--no-deps", &target_flag, "-r", &pins]).await?;
    let library = python(&["-c", "import sysconfig; print(sysconfig.get_path('stdlib'))"]).await?;
    let folders =
        [(Path::new(&library), &*library), (&target, "/packages"), (Path::new(SOURCE), "/app")];
    node.load_image_with(IMAGE, Path::new(PYTHON), &[], &folders).await
}

/// Its manifests, with two replicas. They mount a Secret called `theirs`, and hold no webhook.
pub fn manifests() -> Result<String> {
    let example = stage::manifests(&[])?;
    let mut objects = example.objects().iter().map(|object| json!(object));
    let crd = objects.find(|object| object["kind"] == "CustomResourceDefinition");
    let mut crd = crd.context("the example has no CRD")?;
    crd["spec"]["conversion"] = json!({"strategy": "None"});
    Ok(format!("{}---\n{crd}\n", include_str!("install.yaml")))
}

async fn python(args: &[&str]) -> Result<String> {
    let output = Command::new(PYTHON).args(args).output().await;
    let output = output.context("on Debian, apt-get install python3-pip")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().into())
}
