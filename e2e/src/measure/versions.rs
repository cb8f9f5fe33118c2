//! What `migrate` takes, and how many generated objects a real API server accepts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use evenkeel_objects::manifest;
use evenkeel_testkit::lab::ControlPlane;

use super::usage::{Usage, usage_of};
use crate::{gadgets, generated};

const OBJECTS_PER_VERSION: usize = 20;

pub(super) async fn migrate(program: &Path) -> Result<()> {
    let mut first = None;
    for count in [1_000, 10_000] {
        let stage = gadgets::stored_in_the_old_version(program, count).await?;
        let mut migrate = stage.command(program);
        migrate.args(["evenkeel", "migrate", gadgets::TARGET, "--drop=v1alpha1"]);
        let Usage { time, peak, .. } =
            usage_of(migrate.args(["--rate=10000", "--direct", "--yes"])).await?;
        ensure!(gadgets::stored_versions(&stage).await? == ["v1"], "it has not finished");
        let (ratio, mib) =
            (time.div_duration_f64(*first.get_or_insert(time)), peak as f64 / 1_048_576.0);
        println!("{count} objects: {time:.1?}, or {ratio:.1} times the first, in {mib:.1} MiB");
    }
    Ok(())
}

pub(super) async fn generator(files: &[PathBuf]) -> Result<()> {
    let (plane, mut names, mut all) = (ControlPlane::start().await?, BTreeSet::new(), Vec::new());
    for file in files {
        for crd in manifest::read("the file", &std::fs::read(file)?)? {
            if crd.kind() == "CustomResourceDefinition" && names.insert(crd.name().to_owned()) {
                let judged = generated::judge(&plane, crd.value, OBJECTS_PER_VERSION).await?;
                for version in &judged {
                    let faults =
                        version.faults.iter().take(3).chain(version.mispruned.iter().take(3));
                    faults.for_each(|it| println!("{}: {it}", version.name));
                }
                all.extend(judged);
            }
        }
    }
    let (versions, objects) = (all.len(), all.len() * OBJECTS_PER_VERSION);
    let faults: usize = all.iter().map(|version| version.faults.len()).sum();
    let sound = all.iter().filter(|version| version.faults.is_empty()).count();
    println!("{} of {objects} objects were taken as they are", objects - faults);
    println!("in {sound} of {versions} versions, all {OBJECTS_PER_VERSION} were");
    println!("{} fields were left out", all.iter().map(|version| version.left_out).sum::<usize>());
    let roughened: usize = all.iter().map(|version| version.roughened).sum();
    let mispruned: usize = all.iter().map(|version| version.mispruned.len()).sum();
    println!(
        "{} of {roughened} rough ones were pruned and defaulted as by us",
        roughened - mispruned
    );
    Ok(())
}
