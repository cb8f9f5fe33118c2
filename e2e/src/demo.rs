//! `cargo demo`: the example and a naive server, put through the same events.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_cluster::load::{Cause, Fault, Load, Pace, Tally};
use evenkeel_testkit::lab::{Template, until};

use crate::stage::Stage;
use crate::{stage, traffic};

/// Runs the demo. `program` is this binary.
pub async fn run(program: &Path) -> Result<()> {
    eprintln!(
        "Starting etcd and a real kube-apiserver on loopback, and applying the example's manifests."
    );
    let stage = Stage::new(program, stage::manifests(&[])?).await?;
    show_closed_install(&stage).await?;

    eprintln!("\nevenkeel: starting two replicas.");
    let example = stage.example();
    stage.serve(&example, 2).await?;
    let upgrade = under_load(&stage, "rolling upgrade", roll_twice(&stage, &example)).await?;
    let rotation =
        under_load(&stage, "rotating and revoking the root", stage.rotate(&["--revoke"])).await?;
    drop(stage);

    // Two would already fail half their calls at rest, since the bundle has room for one.
    eprintln!(
        "\nA naive server (its own certificate per replica, no drain): starting one replica."
    );
    let stage = Stage::new(program, stage::manifests(&["--no-guard"])?).await?;
    let naive = stage.naive();
    stage.serve(&naive, 1).await?;
    let control = under_load(&stage, "rolling upgrade", roll_twice(&stage, &naive)).await?;

    print_table(&[
        ("evenkeel", "2 rolling upgrades", &upgrade),
        ("evenkeel", "root rotation", &rotation),
        ("naive", "2 rolling upgrades", &control),
    ])?;
    ensure!(
        upgrade.failed() + rotation.failed() == 0,
        "evenkeel lost calls:\n{upgrade}\n{rotation}"
    );
    Ok(())
}

async fn show_closed_install(stage: &Stage) -> Result<()> {
    let refused = || async {
        let faults = traffic::faults(stage).await;
        let by_webhook =
            |fault: &Fault| matches!(fault, Fault::Failed(why) if why.contains("webhook"));
        let admitted = faults.iter().any(|fault| matches!(fault, Fault::Unchecked(_)));
        ensure!(admitted || faults.iter().all(by_webhook), "the CRD is not served yet");
        Ok((faults.len(), admitted))
    };
    let (count, admitted) = until("Widgets can be written", refused).await?;
    ensure!(!admitted, "a Widget got in before any replica ran");
    eprintln!(
        "No replica runs yet: {count} of {} writes refused, none admitted unchecked.",
        traffic::samples().len()
    );
    Ok(())
}

async fn roll_twice(stage: &Stage, template: &Template) -> Result<()> {
    for _ in 0..2 {
        stage.pods.roll(template).await?;
    }
    Ok(())
}

async fn under_load(
    stage: &Stage,
    event: &str,
    work: impl Future<Output = Result<()>>,
) -> Result<Tally> {
    let load = Load::start(&[stage.config()], traffic::samples(), Pace::flat_out(4))?;
    let (progress, terminal) = (load.progress(), std::io::stderr().is_terminal());
    let show = async {
        loop {
            eprint!(
                "\r  {event}: {} of {} calls failed",
                progress.borrow().failed(),
                progress.borrow().sent
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        done = work => done?,
        () = show, if terminal => {}
    }
    let tally = load.stop().await;
    eprintln!(
        "{}  {event}: {} of {} calls failed",
        if terminal { "\r" } else { "" },
        tally.failed(),
        tally.sent
    );
    Ok(tally)
}

fn print_table(rows: &[(&str, &str, &Tally)]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    writeln!(out, "\n{:<10}{:<20}{:>8}{:>8}  CAUSES", "SERVER", "EVENT", "SENT", "FAILED")?;
    for (server, event, tally) in rows {
        let cause = |cause: &Cause| format!("{} {cause}", tally.count(*cause));
        let causes = tally.faults.keys().map(cause).collect::<Vec<_>>().join(", ");
        let row =
            format!("{server:<10}{event:<20}{:>8}{:>8}  {causes}", tally.sent, tally.failed());
        writeln!(out, "{}", row.trim_end())?;
    }
    Ok(())
}
