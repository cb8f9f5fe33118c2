//! The command lines and credentials of etcd and the API server, for both kinds of cluster.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use base64::prelude::*;
use serde_json::json;

use crate::sandbox::Sandbox;
use crate::tools::Tool;

/// What a client needs in order to be the cluster's admin.
pub(crate) struct Credentials {
    certificate: String,
    pub token: String,
}

impl Credentials {
    /// Writes the files that [`api_server`] names. Clients use the name `localhost` for any
    /// address.
    pub fn create(sandbox: &Sandbox, more_names: &[&str]) -> Result<Self> {
        let names = more_names.iter().chain(&["localhost"]).map(|&name| name.to_owned());
        let serving = rcgen::generate_simple_self_signed(Vec::from_iter(names))?;
        let signing = rcgen::KeyPair::generate()?;
        let mut secret = [0; 16];
        aws_lc_rs::rand::fill(&mut secret)
            .map_err(|_| anyhow::anyhow!("there is no randomness"))?;
        let token = hex::encode(secret);
        sandbox.write("api.crt", serving.cert.pem())?;
        sandbox.write("api.key", serving.signing_key.serialize_pem())?;
        sandbox.write("accounts.key", signing.serialize_pem())?;
        sandbox.write("accounts.pub", signing.public_key_pem())?;
        sandbox.write("tokens.csv", format!("{token},admin,admin,system:masters\n"))?;
        Ok(Self { certificate: serving.cert.pem(), token })
    }

    pub fn kubeconfig(&self, server: SocketAddr, namespace: &str, token: &str) -> String {
        let cluster = json!({
            "server": format!("https://{server}"),
            "tls-server-name": "localhost",
            "certificate-authority-data": BASE64_STANDARD.encode(&self.certificate),
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{
                "name": "test",
                "context": {"cluster": "test", "user": "test", "namespace": namespace},
            }],
            "current-context": "test",
        });
        config.to_string()
    }
}

/// A program and its flags, which hold no spaces: files are named relative to the sandbox.
pub(crate) fn command(program: impl AsRef<Path>, flags: &str) -> Vec<OsString> {
    let flags = flags.split_whitespace().map(OsString::from);
    std::iter::once(program.as_ref().into()).chain(flags).collect()
}

/// As [`command`], for one of Kubernetes' programs. A test cluster is short of CPU and not of memory,
/// so they collect their garbage less often, up to a limit that only very large CRDs reach.
pub(crate) async fn tool_command(tool: Tool, flags: &str) -> Result<Vec<OsString>> {
    Ok([command("env", "GOGC=400 GOMEMLIMIT=8GiB"), command(tool.path().await?, flags)].concat())
}

pub(crate) async fn etcd(clients: SocketAddr) -> Result<Vec<OsString>> {
    let peers = SocketAddr::new(clients.ip(), clients.port() + 1);
    let flags = format!(
        "--data-dir=etcd --logger=zap --log-level=error --unsafe-no-fsync
         --listen-client-urls=http://{clients} --advertise-client-urls=http://{clients}
         --listen-peer-urls=http://{peers} --initial-advertise-peer-urls=http://{peers}
         --initial-cluster=default=http://{peers}"
    );
    tool_command(Tool::Etcd, &flags).await
}

pub(crate) async fn api_server(
    address: SocketAddr,
    etcd: SocketAddr,
    more_flags: &str,
) -> Result<Vec<OsString>> {
    let (ip, port) = (address.ip(), address.port());
    let flags = format!(
        "--bind-address={ip} --advertise-address={ip} --secure-port={port}
         --etcd-servers=http://{etcd}
         --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv
         --service-account-signing-key-file=accounts.key --service-account-key-file=accounts.pub
         --service-account-issuer=https://kubernetes.default.svc --authorization-mode=RBAC
         --etcd-count-metric-poll-period=0 --profiling=false {more_flags}"
    );
    tool_command(Tool::ApiServer, &flags).await
}
