//! How long the commands take, from start to exit.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::process::Command;

use super::median::median;
use crate::stage;
use crate::stage::{Stage, VALIDATING};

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

pub(super) async fn doctor(program: &Path) -> Result<()> {
    let stage = Stage::new(program, stage::manifests(&[])?).await?;
    stage.serve(&stage.example(), 2).await?;
    let (few, _) = time_doctor(&stage).await?;

    // It takes connections into its backlog, and never answers one.
    let hanging = TcpListener::bind("127.0.0.1:0").await?;
    let mut entry = stage.get(VALIDATING).await?["webhooks"][0].take();
    for index in (0..196).rev() {
        if index < 20 {
            entry["clientConfig"] =
                json!({"url": format!("https://{}/{index}", hanging.local_addr()?)});
        }
        let configuration =
            json!({"metadata": {"name": format!("more-{index}")}, "webhooks": [entry]});
        stage.send("POST", VALIDATING.trim_end_matches("/widget-operator"), &configuration).await?;
    }
    let (many, report) = time_doctor(&stage).await?;
    let count = |list: &str| report[list].as_array().map_or(0, Vec::len);
    ensure!((count("webhooks"), count("findings")) == (200, 20), "{:#}", report["findings"]);
    let ratio = many.as_secs_f64() / few.as_secs_f64();
    println!(
        "4 healthy webhooks: {few:.1?}; 200, of which 20 hang: {many:.1?}, or {ratio:.1} times as \
         long"
    );
    Ok(())
}

async fn time_doctor(stage: &Stage) -> Result<(Duration, Value)> {
    let begun = Instant::now();
    let output = stage.evenkeel(&["doctor", "-o", "json"]).await?;
    Ok((begun.elapsed(), serde_json::from_slice(&output.stdout)?))
}
