//! Converts `backups.example.com` between three versions, with a certificate from cert-manager.

use evenkeel::{Certificates, Hub, Install, Webhooks};
use kube::CustomResource;
use kube::api::DynamicObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const NAME: &str = "backup-operator";

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1alpha1", kind = "Backup", root = "Alpha", namespaced)]
struct AlphaSpec {
    cron: String,
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1beta1", kind = "Backup", root = "Beta", namespaced)]
struct BetaSpec {
    cron: String,
    bucket: Option<String>,
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Backup", namespaced)]
struct BackupSpec {
    schedule: String,
    target: Option<String>,
}

impl From<Alpha> for Backup {
    fn from(Alpha { metadata, spec }: Alpha) -> Self {
        Self { metadata, spec: BackupSpec { schedule: spec.cron, target: None } }
    }
}

impl From<Backup> for Alpha {
    fn from(Backup { metadata, spec }: Backup) -> Self {
        Self { metadata, spec: AlphaSpec { cron: spec.schedule } }
    }
}

impl From<Beta> for Backup {
    fn from(Beta { metadata, spec }: Beta) -> Self {
        Self { metadata, spec: BackupSpec { schedule: spec.cron, target: spec.bucket } }
    }
}

impl From<Backup> for Beta {
    fn from(Backup { metadata, spec }: Backup) -> Self {
        Self { metadata, spec: BetaSpec { cron: spec.schedule, bucket: spec.target } }
    }
}

/// v1alpha1 has no field for the target, which is kept for it.
fn versions() -> Hub<Backup> {
    Hub::new().spoke::<Alpha>().spoke::<Beta>()
}

fn install(namespace: &str, image: &str) -> serde_json::Result<Install> {
    let object = |kind: &str, name: &str, spec: Value| {
        let metadata = json!({"name": name, "namespace": namespace});
        serde_json::from_value::<DynamicObject>(json!({
            "apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": metadata, "spec": spec,
        }))
    };
    // Under a lasting CA, a renewal leaves the bundle alone. A self-signed leaf would add to it.
    let authority = json!({
        "isCA": true, "commonName": NAME, "duration": "87600h",
        "secretName": "ca", "issuerRef": {"name": "self-signed"},
    });
    let host = format!("{NAME}.{namespace}.svc");
    let leaf = json!({"dnsNames": [host], "secretName": NAME, "issuerRef": {"name": "ca"}});
    Ok(Install::in_cluster(namespace, image)
        .annotate_targets("cert-manager.io/inject-ca-from", format!("{namespace}/{NAME}"))
        .object(object("Issuer", "self-signed", json!({"selfSigned": {}}))?)
        .object(object("Certificate", "ca", authority)?)
        .object(object("Issuer", "ca", json!({"ca": {"secretName": "ca"}}))?)
        .object(object("Certificate", NAME, leaf)?))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let webhooks =
        Webhooks::new(NAME).convert(versions()).certificates(Certificates::from_secret(NAME));
    let args: Vec<String> = std::env::args().skip(1).collect();
    if let [command, namespace, image] = &args[..]
        && command == "manifests"
    {
        print!("{}", webhooks.manifests(install(namespace, image)?)?);
        return Ok(());
    }
    tracing_subscriber::fmt::init();
    let client = kube::Client::try_default().await?;
    Ok(webhooks.bind(client).await?.run_until_signal().await?)
}
