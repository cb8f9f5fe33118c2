//! A client certificate for the API server, and the files by which it presents that to every webhook.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use evenkeel_core::pki::Root;
use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;

/// The name in the certificate.
pub const NAME: &str = "api.example.com";

/// Its files last until it is dropped.
pub struct Caller(TempDir);

impl Caller {
    /// Makes a CA, and a certificate from it.
    pub fn new() -> Result<Self> {
        let (this, now, day) =
            (Self(tempfile::tempdir()?), Timestamp::now(), Duration::from_secs(86_400));
        let root = Root::generate("callers", now, day)?;
        let chain = root.issue_client(NAME, now, day)?;
        fs::write(this.ca(), root.certificate().to_pem())?;
        fs::write(this.identity(), chain.leaf().to_pem() + &chain.key().expose_pem())?;
        let user = json!({"client-certificate": this.identity(), "client-key": this.identity()});
        let users =
            json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
        fs::write(this.file("users"), users.to_string())?;
        let version = "apiserver.config.k8s.io/v1";
        let of_webhooks = json!({
            "apiVersion": version,
            "kind": "WebhookAdmissionConfiguration",
            "kubeConfigFile": this.file("users"),
        });
        let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
            .map(|name| json!({"name": name, "configuration": of_webhooks}));
        let admission =
            json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins});
        fs::write(this.file("admission"), admission.to_string())?;
        Ok(this)
    }

    /// The API server's flag.
    pub fn flag(&self) -> String {
        format!("--admission-control-config-file={}", self.file("admission").display())
    }

    /// The file with the CA.
    pub fn ca(&self) -> PathBuf {
        self.file("ca.crt")
    }

    /// The file with the certificate and its key.
    pub fn identity(&self) -> PathBuf {
        self.file("identity.pem")
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
