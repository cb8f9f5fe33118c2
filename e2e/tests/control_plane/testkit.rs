//! The demo, and the test cluster's promise to leave nothing behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::ensure;
use evenkeel_testkit::until;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::PROGRAM;

/// The processes whose working folder is under `folder`.
fn processes_in(folder: &Path) -> Vec<PathBuf> {
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    processes
        .filter(|process| {
            fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(folder))
        })
        .collect()
}

#[tokio::test]
async fn the_demo_shows_the_difference() {
    let output = Command::new(PROGRAM).arg("demo").kill_on_drop(true).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table = String::from_utf8(output.stdout).unwrap();
    let lossless = |row: &str| row.ends_with(" 0");
    let rows: Vec<_> =
        table.lines().skip(2).map(|row| (row.split(' ').next().unwrap(), lossless(row))).collect();
    assert_eq!(rows, [("evenkeel", true), ("evenkeel", true), ("naive", false)], "{table}");
}

#[tokio::test]
async fn a_run_that_is_killed_leaves_no_process_and_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = Command::new(PROGRAM);
    let mut demo = demo
        .arg("demo")
        .env("TMPDIR", folder.path())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(demo.stderr.take().unwrap()).lines();
    while !lines.next_line().await.unwrap().unwrap().contains("No replica runs yet") {}
    assert!(processes_in(folder.path()).len() >= 2);
    demo.kill().await.unwrap();
    let clean = || async {
        let left = processes_in(folder.path());
        ensure!(left.is_empty() && fs::read_dir(&folder)?.count() == 0, "{left:?}");
        Ok(())
    };
    until("nothing is left", clean).await.unwrap();
}
