//! OLM's programs, our catalog server and the validator, built from the module in `e2e/olm`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;
use tokio::sync::Mutex;

const MODULE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/olm");

/// Where they are.
pub struct Tools {
    pub(super) programs: PathBuf,
    /// The folder with the CRDs of OLM's own kinds.
    pub(super) crds: PathBuf,
}

impl Tools {
    /// Builds them beside `neighbour`. The first time, that takes about five minutes of CPU.
    pub async fn build(neighbour: &Path) -> Result<Self> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        let programs = neighbour.with_file_name("olm-tools");
        let output = format!("-o={}/", programs.display());
        // The tag spares OLM a C library.
        let flags =
            ["-tags=containers_image_openpgp", "-ldflags=-s -w", "-gcflags=all=-dwarf=false"];
        go(&[&["build", "-buildvcs=false", &output], &flags[..], &["tool", "./..."]].concat())
            .await?;
        let module = "github.com/operator-framework/operator-lifecycle-manager";
        let source = go(&["list", "-m", "-f={{.Dir}}", module]).await?;
        Ok(Self { programs, crds: Path::new(source.trim()).join("deploy/chart/crds") })
    }

    /// Fails if the Operator Framework's validators find an error in `bundle`.
    pub async fn validate(&self, bundle: &Path) -> Result<()> {
        let output = Command::new(self.programs.join("validate")).arg(bundle).output().await?;
        let said = [output.stdout, output.stderr].concat();
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&said));
        Ok(())
    }
}

async fn go(args: &[&str]) -> Result<String> {
    let mut go = Command::new("go");
    let output = go.args(args).current_dir(MODULE).env("GOGC", "400").output().await;
    let output = output.context("install Go")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
