//! Helm, and charts for it to install.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use evenkeel_testkit::lab::{Cluster, Tool};
use tempfile::TempDir;
use tokio::process::Command;

use crate::stage::{self, IMAGE, NAMESPACE};

const PLUGIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../plugins/helm");

/// Helm with a home of its own, which is also where it runs and finds charts.
pub struct Helm {
    tool: Tool,
    home: TempDir,
    kubeconfig: PathBuf,
    /// The folder with the `evenkeel` command, once the post-renderer is set up.
    programs: PathBuf,
}

/// What a command printed.
#[derive(Debug)]
#[expect(missing_docs, reason = "named for the streams")]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Helm {
    /// [`Tool::Helm`] or [`Tool::Helm3`], with no cluster.
    pub fn offline(tool: Tool) -> Result<Self> {
        let (kubeconfig, programs) = ("/dev/null".into(), "/nonexistent".into());
        Ok(Self { tool, home: tempfile::tempdir()?, kubeconfig, programs })
    }

    /// One for `cluster`.
    pub fn on(cluster: &Cluster, tool: Tool) -> Result<Self> {
        Ok(Self { kubeconfig: cluster.kubeconfig(), ..Self::offline(tool)? })
    }

    /// The place of a chart, or of a file in one.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Writes the generated chart of the variant with these flags, as `chart`.
    pub fn generate(&self, chart: &str, flags: &[&str]) -> Result<()> {
        let install = |namespace: &str| widget_operator::install(namespace, IMAGE);
        let webhooks = stage::variant(flags)?.webhooks();
        Ok(webhooks.chart("1.0.0", install)?.write_to(self.path(chart))?)
    }

    /// Writes a file into `chart`, and starts that chart if it is new.
    pub fn write(&self, chart: &str, file: &str, text: &str) -> Result<()> {
        let (about, file) = (self.path(chart).join("Chart.yaml"), self.path(chart).join(file));
        std::fs::create_dir_all(file.with_file_name(""))?;
        if !about.exists() {
            std::fs::write(about, "apiVersion: v2\nname: widgets\nversion: 1.0.0\n")?;
        }
        Ok(std::fs::write(file, text)?)
    }

    /// Sets up the post-renderer with the `evenkeel` beside `neighbour`, and returns Helm's flag for it.
    pub async fn post_renderer(&mut self, neighbour: &Path) -> Result<String> {
        self.programs = neighbour.with_file_name("");
        if self.tool == Tool::Helm3 {
            return Ok(format!("--post-renderer={PLUGIN}/post-render"));
        }
        self.run_with(&["plugin", "install", PLUGIN]).await?;
        Ok("--post-renderer=evenkeel".into())
    }

    /// As [`post_renderer`](Self::post_renderer), from the archive of a release, with no `evenkeel` on the `PATH`.
    pub async fn post_renderer_of_a_release(&self, neighbour: &Path) -> Result<String> {
        let mut pack = Command::new(format!("{PLUGIN}/../../release/helm-plugin"));
        let packed = pack.arg(neighbour.with_file_name("evenkeel")).output().await?;
        ensure!(packed.status.success(), "{}", String::from_utf8_lossy(&packed.stderr));
        let archive = "evenkeel-0.1.0-helm-linux-amd64.tar.gz";
        std::fs::write(self.path(archive), packed.stdout)?;
        self.run(&format!("plugin install --verify=false {archive}")).await?;
        std::fs::remove_file(self.path(archive))?;
        Ok("--post-renderer=evenkeel".into())
    }

    /// Runs a `line` of words in the operator's namespace.
    pub async fn run(&self, line: &str) -> Result<Printed> {
        self.run_with(&Vec::from_iter(line.split(' '))).await
    }

    /// As [`run`](Self::run), for arguments that may hold a space. An error holds what it printed.
    pub async fn run_with(&self, args: &[&str]) -> Result<Printed> {
        let mut helm = Command::new(self.tool.path().await?);
        helm.args(args).current_dir(&self.home).kill_on_drop(true).env_clear();
        helm.env("HOME", self.home.path()).env("KUBECONFIG", &self.kubeconfig);
        helm.env("PATH", format!("{}:/usr/bin:/bin", self.programs.display()));
        finish(helm.env("HELM_NAMESPACE", NAMESPACE)).await
    }
}

/// Runs `command` to its end. An error holds its stderr.
pub async fn finish(command: &mut Command) -> Result<Printed> {
    let output = command.output().await?;
    let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    ensure!(output.status.success(), "{stderr}");
    Ok(Printed { stdout, stderr })
}
