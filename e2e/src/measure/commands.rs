//! What the commands take in time and memory, from start to exit.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use evenkeel_objects::{items, manifest};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::process::Command;

use super::median::median;
use super::usage::{Usage, usage_of};
use crate::stage;
use crate::stage::{Stage, VALIDATING};
use crate::traffic::{widget, widgets};

const OBJECTS: usize = 10_000;
const LIST_BYTES: usize = 50_100_000;

pub(super) async fn lint(program: &Path, file: &Path) -> Result<()> {
    let (once, tenfold) = (std::fs::read(file)?, tempfile::NamedTempFile::new()?);
    std::fs::write(&tenfold, [&once[..], b"\n---\n"].concat().repeat(10))?;
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..7 {
        for (file, times) in [file, tenfold.path()].into_iter().zip(&mut times) {
            let begun = Instant::now();
            let output = Command::new(program)
                .args(["evenkeel", "lint", "--fail-on=never"])
                .arg(file)
                .output()
                .await?;
            times.push(begun.elapsed());
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
    }
    let [small, large] = times.map(|mut times| median(&mut times));
    let ratio = large.as_secs_f64() / small.as_secs_f64();
    println!(
        "{} bytes: {small:.0?}; ten times that: {large:.0?}, or {ratio:.1} times as long",
        once.len()
    );
    Ok(())
}

/// The most memory that `lint` takes on lists of several shapes.
pub(super) async fn lint_memory(program: &Path) -> Result<()> {
    let install = manifest::read("the example", stage::manifests(&[])?.to_string().as_bytes())?;
    let of_kind =
        |kind: &str| Vec::from_iter(install.iter().filter(|it| it.kind().ends_with(kind)));
    let file = tempfile::NamedTempFile::new()?;
    for (shape, objects) in [
        (
            "namespaced objects",
            Vec::from_iter(install.iter().filter(|it| !it.namespace().is_empty())),
        ),
        ("Deployments", of_kind("Deployment")),
        ("CRDs", of_kind("Definition")),
        ("configurations", of_kind("Configuration")),
    ] {
        let one = Vec::from_iter(objects.iter().map(|object| object.value.to_string())).join(",");
        // Every rule examines these, and 5 MB of them are thousands already.
        let bytes = if shape == "configurations" { LIST_BYTES / 10 } else { LIST_BYTES };
        let copies =
            (0..bytes / one.len()).map(|index| one.replace("widgets", &format!("w{index:06}")));
        let all = install.iter().map(|object| object.value.to_string()).chain(copies);
        let list = format!(r#"{{"kind":"List","items":[{}]}}"#, Vec::from_iter(all).join(","));
        std::fs::write(&file, &list)?;
        let mut lint = Command::new(program);
        lint.args(["evenkeel", "lint", "--fail-on=never"]).arg(file.path());
        let Usage { time, peak, .. } = usage_of(&mut lint).await?;
        let (size, times) = (list.len() / 1_000_000, peak as f64 / list.len() as f64);
        println!(
            "{size} MB of {shape}: {} MB, or {times:.1} times that, in {time:.1?}",
            peak / 1_000_000,
        );
    }
    Ok(())
}

pub(super) async fn doctor(program: &Path) -> Result<()> {
    let stage = Stage::new(program, stage::manifests(&[])?).await?;
    stage.serve(&stage.example(), 2).await?;
    let (few, _) = time_doctor(&stage, program, &[]).await?;
    let store = async |index: usize| {
        let object = widget("v1", &format!("w{index}"), json!({"replicas": 1}));
        stage.send("POST", &widgets("v1"), &object).await.map(drop)
    };
    futures::stream::iter(0..OBJECTS).map(store).buffer_unordered(8).try_collect::<()>().await?;

    // It takes connections into its backlog, and never answers one.
    let hanging = TcpListener::bind("127.0.0.1:0").await?;
    let mut entry = stage.get(VALIDATING).await?["webhooks"][0].take();
    for index in (0..196).rev() {
        if index < 20 {
            entry["clientConfig"] =
                json!({"url": format!("https://{}/{index}", hanging.local_addr()?)});
        }
        entry["name"] = format!("more-{index}.example.com").into();
        let configuration =
            json!({"metadata": {"name": format!("more-{index}")}, "webhooks": [entry]});
        stage.send("POST", VALIDATING.trim_end_matches("/widget-operator"), &configuration).await?;
    }
    let (many, report) = time_doctor(&stage, program, &[]).await?;
    let (findings, named) = (&report["findings"], &report["findings"][0]["webhooks"]);
    let counts = [&report["webhooks"], findings, named].map(|list| items(list).len());
    ensure!(counts == [200, 1, 20], "{findings:#}");
    let ratio = many.time.div_duration_f64(few.time);
    println!("4 healthy webhooks: {:.1?}, in {} MiB", few.time, few.peak >> 20);
    println!(
        "200, of which 20 hang, and {OBJECTS} objects in two versions: {:.1?}, or {ratio:.1} times as \
         long, in {} MiB. Not seen: {}",
        many.time,
        many.peak >> 20,
        report["notSeen"]
    );
    let (whole, report) = time_doctor(&stage, program, &["--read-for=5m"]).await?;
    ensure!(items(&report["notSeen"]).is_empty(), "{}", report["notSeen"]);
    println!("With time to read them all: {:.1?}, in {} MiB", whole.time, whole.peak >> 20);
    Ok(())
}

async fn time_doctor(stage: &Stage, program: &Path, flags: &[&str]) -> Result<(Usage, Value)> {
    let mut doctor = stage.command(program);
    doctor.args(["evenkeel", "doctor", "--fail-on=never", "-o", "json"]).args(flags);
    let usage = usage_of(&mut doctor).await?;
    let report = serde_json::from_slice(&usage.output)?;
    Ok((usage, report))
}
