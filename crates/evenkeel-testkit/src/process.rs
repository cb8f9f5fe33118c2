//! Child processes that end when we do, however we end.

use std::ffi::OsString;
use std::fs;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncWriteExt;

use crate::wait::PATIENCE;

/// The shell becomes the program, and leaves a watchdog that reads a pipe from us. If the pipe
/// closes with no line on it, we have died, and the watchdog kills the program.
const WATCHDOG: &str = r#"exec 3<&0; (read -r _ <&3 || kill -9 $$) & exec "$@" </dev/null 3<&-"#;

/// A running program with its output in a file. It is killed on drop.
pub(crate) struct Process {
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    /// Runs `command` with only `env` and `PATH`, so that the user's settings can't reach it.
    pub fn spawn(command: &[OsString], env: &[(String, OsString)], log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        let child = Command::new("sh")
            .args(["-c", WATCHDOG, "sh"])
            .args(command)
            .env_clear()
            .env("PATH", system_path())
            .envs(env.iter().cloned())
            .current_dir(log.parent().unwrap_or(log))
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            // Out of reach of a Ctrl-C, which would end the watchdog before it could do its job.
            .process_group(0)
            .spawn();
        Ok(Self { child: Mutex::new(child.context("cannot start sh")?), log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Does nothing once the process has been reaped, when its id may be another's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if exit_status(&mut child).is_none() {
            _ = kill_process(Pid::from_child(&child), signal);
        }
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        exit_status(&mut self.child.lock())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Fails, with the end of the log, if the process has ended.
    pub fn check_running(&self) -> Result<()> {
        match self.exit_status() {
            Some(status) => anyhow::bail!("{status}:\n{}", tail(&self.log(), 15)),
            None => Ok(()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        _ = child.kill();
        stand_down(child);
        _ = child.wait();
    }
}

/// Runs `command` to its end with `input`, and returns its output.
pub(crate) async fn run(command: &mut tokio::process::Command, input: &[u8]) -> Result<String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("cannot run {program}: install it"))?;
    let stdin = child.stdin.take();
    let feed = async move { stdin?.write_all(input).await.ok() };
    let finished = async { tokio::join!(feed, child.wait_with_output()).1 };
    let output = tokio::time::timeout(2 * PATIENCE, finished).await;
    let output = output.with_context(|| format!("{program} hangs"))??;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(String::from_utf8(output.stdout)?)
}

/// `PATH`, with the folders that `ip` and `iptables` are in.
pub(crate) fn system_path() -> OsString {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/sbin:/sbin");
    path
}

pub(crate) fn tail(text: &str, lines: usize) -> String {
    let all: Vec<_> = text.lines().collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

fn exit_status(child: &mut Child) -> Option<ExitStatus> {
    let status = child.try_wait().ok().flatten();
    if status.is_some() {
        stand_down(child);
    }
    status
}

fn stand_down(child: &mut Child) {
    if let Some(mut watchdog) = child.stdin.take() {
        _ = watchdog.write_all(b"\n");
    }
}
