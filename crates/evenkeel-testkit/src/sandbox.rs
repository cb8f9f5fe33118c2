//! What one cluster has to itself: a folder, and a block of loopback addresses.

use std::ffi::OsString;
use std::io::Write;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::loopback::Block;
use crate::process::{Process, tail};

/// Removes the folder once our end of the pipe closes. If we were killed, programs may still be
/// writing there for a moment.
const SWEEPER: &str = r#"read -r _; rm -rf "$1" || { sleep 2; rm -rf "$1"; }"#;

pub(crate) struct Sandbox {
    folder: PathBuf,
    block: Block,
    sweeper: Child,
}

impl Sandbox {
    pub async fn new() -> Result<Self> {
        let block = Block::claim().await?;
        let folder = tempfile::Builder::new().prefix("evenkeel-").tempdir()?.keep();
        let mut sweeper = Command::new("sh");
        sweeper.args(["-c", SWEEPER, "sh"]).arg(&folder).process_group(0);
        let sweeper =
            sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { folder, block, sweeper })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
        std::fs::write(&path, contents)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn service_range(&self) -> String {
        self.block.service_range()
    }

    /// An address that nothing else uses.
    pub fn address(&self) -> Ipv4Addr {
        self.block.address()
    }

    pub fn spawn(
        &self,
        name: &str,
        command: &[OsString],
        env: &[(String, OsString)],
    ) -> Result<Process> {
        Process::spawn(command, env, &self.path(&format!("{name}.log")))
    }

    /// The end of every log, for a test that has failed.
    pub fn logs(&self) -> String {
        let files = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut logs: Vec<_> = files.map(|file| file.path()).collect();
        logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        logs.sort();
        let excerpt = |path: &PathBuf| {
            let text =
                String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
            format!("==> {}\n{}\n", path.display(), tail(&text, 25))
        };
        logs.iter().map(excerpt).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // Past the test's capture, so that its report at the end holds just why it failed.
            _ = writeln!(std::io::stderr(), "{}", self.logs());
        }
        // `wait` closes the pipe first.
        _ = self.sweeper.wait();
    }
}
