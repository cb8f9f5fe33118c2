//! What both kinds of cluster offer: clients, kubectl and Helm.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::process;
use crate::process::Process;
use crate::sandbox::Sandbox;
use crate::servers::Credentials;
use crate::tools::Tool;
use crate::wait::until;

/// A running cluster, as its admin.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) sandbox: Arc<Sandbox>,
    credentials: Arc<Credentials>,
    server: SocketAddr,
    kubeconfig: PathBuf,
    config: Config,
    client: Client,
}

impl Cluster {
    pub(crate) async fn new(
        sandbox: Arc<Sandbox>,
        credentials: Arc<Credentials>,
        server: SocketAddr,
    ) -> Result<Self> {
        let text = credentials.kubeconfig(server, "default", &credentials.token);
        let kubeconfig = sandbox.write(&format!("admin-{}.conf", server.ip()), &text)?;
        let parsed = Kubeconfig::from_yaml(&text)?;
        let mut config =
            Config::from_custom_kubeconfig(parsed, &KubeConfigOptions::default()).await?;
        // A test must see every failure, and the user's proxy settings are not for loopback.
        (config.default_retry, config.proxy_url) = (false, None);
        let client = Client::try_from(config.clone())?;
        Ok(Self { sandbox, credentials, server, kubeconfig, config, client })
    }

    /// A client that never retries.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The same cluster for another Tokio runtime, since a client ends with the runtime that made it.
    pub fn with_new_client(&self) -> Result<Self> {
        Ok(Self { client: Client::try_from(self.config())?, ..self.clone() })
    }

    /// The client's configuration.
    pub fn config(&self) -> Config {
        self.config.clone()
    }

    /// The API server's address.
    pub fn address(&self) -> SocketAddr {
        self.server
    }

    /// The admin's kubeconfig file.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.clone()
    }

    /// A kubeconfig file for a ServiceAccount, as its pods would have.
    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        self.kubeconfig_at(self.server, namespace, account).await
    }

    /// As [`kubeconfig_of`](Self::kubeconfig_of), for another address of the API server.
    pub async fn kubeconfig_at(
        &self,
        server: SocketAddr,
        namespace: &str,
        account: &str,
    ) -> Result<PathBuf> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let issued = self.send("POST", &path, &json!({"spec": {}})).await?;
        let token = issued["status"]["token"].as_str().unwrap_or_default();
        let text = self.credentials.kubeconfig(server, namespace, token);
        self.sandbox.write(&format!("{account}-{:x}.conf", fastrand::u64(..)), text)
    }

    /// Writes a file that is removed with the cluster.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        self.sandbox.write(name, contents)
    }

    /// Runs kubectl. An error holds what it printed.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.kubectl_with(args, "").await
    }

    /// Runs kubectl with `input` on stdin.
    pub async fn kubectl_with(&self, args: &[&str], input: &str) -> Result<String> {
        let mut kubectl = self.command(Tool::Kubectl.path().await?);
        // It ends before its garbage matters.
        process::run(kubectl.env("GOGC", "off").args(args), input.as_bytes()).await
    }

    /// Runs `kubectl apply` on YAML or JSON.
    pub async fn apply(&self, manifests: impl ToString) -> Result<String> {
        self.kubectl_with(&["apply", "--validate=strict", "-f", "-"], &manifests.to_string()).await
    }

    /// Runs a line in a shell whose `kubectl` is this cluster's, as a user who pastes it would.
    pub async fn paste(&self, line: &str) -> Result<String> {
        let mut shell = self.command("/bin/sh");
        shell.env("PATH", Tool::Kubectl.path().await?.with_file_name(""));
        process::run(shell.args(["-c", line]), b"").await
    }

    /// Runs Helm.
    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        process::run(self.command(Tool::Helm.path().await?).args(args), b"").await
    }

    /// A command for `program` that knows of this cluster and no other.
    pub fn command(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        command
            .env_clear()
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", self.sandbox.path("home"));
        command.kill_on_drop(true);
        command
    }

    /// Gets an API path as JSON.
    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.client.request(http::Request::get(path).body(Vec::new())?).await?)
    }

    /// Sends JSON to an API path. A `PATCH` is a JSON patch if the body is a list, or else a merge.
    pub async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let media = match (method, body.is_array()) {
            ("PATCH", true) => "application/json-patch+json",
            ("PATCH", false) => "application/merge-patch+json",
            _ => "application/json",
        };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", media);
        Ok(self.client.request(request.body(body.to_string().into_bytes())?).await?)
    }

    /// The sum of the API server's own series of `metric` whose labels contain `label`.
    pub async fn metric(&self, metric: &str, label: &str) -> Result<f64> {
        let text =
            self.client.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        let series = text
            .lines()
            .filter(|line| line.starts_with(&format!("{metric}{{")) && line.contains(label));
        Ok(series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }

    /// Waits until the API server is ready, and fails at once if one of `servers` has ended.
    pub(crate) async fn await_ready(&self, servers: &[&Process]) -> Result<()> {
        let ready = || async {
            if let Err(ended) = servers.iter().try_for_each(|server| server.check_running()) {
                return Ok(Err(ended));
            }
            self.client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
            self.get("/api/v1/namespaces/default").await.map(|_| Ok(()))
        };
        until("the API server is ready", ready).await?
    }
}
