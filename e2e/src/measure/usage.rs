//! The time and the memory of one run of a command.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

pub(super) struct Usage {
    pub time: Duration,
    /// The most that was resident, in bytes.
    pub peak: usize,
    pub output: Vec<u8>,
}

/// Runs `command`, which must succeed.
pub(super) async fn usage_of(command: &mut Command) -> Result<Usage> {
    usage_until_exit(command, 0).await
}

/// Runs `command`, which must exit with `code`.
pub(super) async fn usage_until_exit(command: &mut Command, code: i32) -> Result<Usage> {
    let (begun, mut child) = (Instant::now(), command.stdout(Stdio::piped()).spawn()?);
    let status = format!("/proc/{}/status", child.id().context("it has ended")?);
    let (mut output, mut peak) = (child.stdout.take().context("it has no output")?, 0);
    let mut reading = std::pin::pin!(async move {
        let mut printed = Vec::new();
        output.read_to_end(&mut printed).await.map(|_| printed)
    });
    // The kernel keeps the mark, so only the last moments can be missed.
    let output = loop {
        if let Ok(read) = tokio::time::timeout(Duration::from_millis(10), &mut reading).await {
            break read?;
        }
        let status = std::fs::read_to_string(&status).unwrap_or_default();
        let mark = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
        peak = peak.max(mark.and_then(|kib| kib.parse::<usize>().ok()).unwrap_or(0) * 1024);
    };
    ensure!(child.wait().await?.code() == Some(code), "{:?} failed", command.as_std());
    Ok(Usage { time: begun.elapsed(), peak, output })
}
