//! Webhooks in this process that do as a test says, and keep what they were sent.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use base64::prelude::*;
use bytes::Bytes;
use evenkeel_core::review::made_up::USER_AGENT;
use evenkeel_testkit::lab::{Cluster, until};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::cases::Authority;
use crate::programs::naive::acceptor;

/// Denies all that it is sent, and so shows when its configuration is in force.
const SENTINEL: &str = "sentinel";

/// One call to a webhook.
#[derive(Debug, Clone)]
pub struct Call {
    /// The webhook's name, without its domain.
    pub webhook: String,
    /// Whether evenkeel made it, and not the API server.
    pub is_ours: bool,
    /// The review's request.
    pub request: Value,
}

/// A server whose path names the webhook.
pub struct Scripted {
    /// Where it listens.
    pub address: SocketAddr,
    /// What trusts it.
    pub bundle: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

type Script = Arc<dyn Fn(&Call) -> Value + Send + Sync>;

/// The response that admits.
pub fn allow() -> Value {
    json!({"allowed": true})
}

/// The response that denies.
pub fn deny(message: &str) -> Value {
    json!({"allowed": false, "status": {"message": message}})
}

/// The response that makes this `change` to the object of `call`.
pub fn patch(call: &Call, change: impl FnOnce(&mut Value)) -> Value {
    let mut object = call.request["object"].clone();
    change(&mut object);
    let steps = json!(json_patch::diff(&call.request["object"], &object));
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(steps.to_string())})
}

/// Adds `item` to a list that may be missing, unless one of its name is there.
pub fn add(list: &mut Value, item: Value) {
    let mut items = list.as_array().cloned().unwrap_or_default();
    if items.iter().all(|it| it["name"] != item["name"]) {
        items.push(item);
    }
    *list = items.into();
}

impl Scripted {
    /// `script` gives each call's response, or null for a status of 500.
    pub async fn start(script: impl Fn(&Call) -> Value + Send + Sync + 'static) -> Result<Self> {
        let (ca, listener) = (Authority::until(2100)?, TcpListener::bind("127.0.0.1:0").await?);
        let this =
            Self { address: listener.local_addr()?, bundle: ca.bundle(), calls: Arc::default() };
        let tls = acceptor(ca.sound()?.as_bytes())?;
        let (script, calls): (Script, _) = (Arc::new(script), this.calls.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                _ = stream.set_nodelay(true);
                let (handshake, script, calls) =
                    (tls.accept(stream), script.clone(), calls.clone());
                tokio::spawn(async move {
                    let service = service_fn(|it| answer(it, script.clone(), calls.clone()));
                    anyhow::Ok(
                        http1::Builder::new()
                            .serve_connection(TokioIo::new(handshake.await?), service)
                            .await?,
                    )
                });
            }
        });
        Ok(this)
    }

    /// A webhook on the creation and update of `resources`, with `more` fields.
    pub fn webhook(&self, name: &str, resources: &[&str], more: Value) -> Value {
        let mut entry = json!({
            "name": format!("{name}.example.com"),
            "clientConfig": {"url": format!("https://{}/{name}", self.address), "caBundle": self.bundle},
            "rules": [{
                "apiGroups": ["*"],
                "apiVersions": ["*"],
                "operations": ["CREATE", "UPDATE"],
                "resources": resources,
            }],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        json_patch::merge(&mut entry, &more);
        entry
    }

    /// Applies a configuration, whose `kind` is `Mutating` or `Validating`, and waits until it is in force.
    pub async fn register(
        &self,
        cluster: &Cluster,
        kind: &str,
        name: &str,
        mut webhooks: Vec<Value>,
    ) -> Result<()> {
        let labels = json!({SENTINEL: format!("{:x}", fastrand::u64(..))});
        webhooks.push(self.webhook(
            SENTINEL,
            &["podtemplates"],
            json!({"objectSelector": {"matchLabels": labels}}),
        ));
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": name},
            "webhooks": webhooks,
        });
        cluster.apply(configuration).await?;
        let marked = json!({
            "metadata": {"name": SENTINEL, "labels": labels},
            "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}},
        });
        let in_force = || async {
            let sent = cluster
                .send("POST", "/api/v1/namespaces/default/podtemplates?dryRun=All", &marked)
                .await;
            ensure!(sent.is_err_and(|error| error.to_string().contains("denied")));
            Ok(())
        };
        until(&format!("{name} is in force"), in_force).await
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        self.calls.lock().map(|mut calls| std::mem::take(&mut *calls)).unwrap_or_default()
    }
}

async fn answer(
    request: http::Request<Incoming>,
    script: Script,
    calls: Arc<Mutex<Vec<Call>>>,
) -> Result<http::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    if head.method != http::Method::POST {
        return Ok(http::Response::builder().status(405).body(Full::default())?);
    }
    let mut review: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let call = Call {
        webhook: head.uri.path().trim_start_matches('/').into(),
        is_ours: head.headers.get("user-agent").is_some_and(|it| it == USER_AGENT),
        request: review["request"].take(),
    };
    let mut response =
        if call.webhook == SENTINEL { deny("it is in force") } else { script(&call) };
    let uid = call.request["uid"].clone();
    if let Ok(mut calls) = calls.lock() {
        calls.extend((call.webhook != SENTINEL).then_some(call));
    }
    if response.is_null() {
        return Ok(http::Response::builder().status(500).body(Full::default())?);
    }
    response["uid"] = uid;
    review["response"] = response;
    Ok(http::Response::builder()
        .header("content-type", "application/json")
        .body(review.to_string().into())?)
}
