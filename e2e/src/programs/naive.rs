//! The example's webhooks, written the way that goes wrong: the control in the founding tests.
//!
//! Each replica makes its own certificate and writes it over the bundles. It is Ready as soon as it
//! listens, and exits on SIGTERM. Its handlers and its TLS are sound.

use std::convert::Infallible;
use std::env;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base64::prelude::*;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::{Api, Client};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::TlsAcceptor;
use widget_operator::widget::{v1, v1alpha1};

use crate::stage::{CRD, MUTATING, VALIDATING};

/// The naive server's flags.
#[derive(Debug, clap::Args)]
pub struct Naive {
    /// Also fill in the webhooks' rules at start-up.
    #[arg(long)]
    fill_rules: bool,
}

impl Naive {
    /// Serves until SIGTERM.
    pub async fn run(self) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let client = Client::try_default().await?;
        let own = rcgen::generate_simple_self_signed([format!(
            "widget-operator.{}.svc",
            client.default_namespace()
        )])?;
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let tls = rustls::ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth();
        let tls =
            TlsAcceptor::from(Arc::new(tls.with_single_cert(vec![own.cert.der().clone()], key)?));
        let listener = TcpListener::bind(env::var("EVENKEEL_LISTEN")?).await?;
        tokio::spawn(
            async move { self.register(client, BASE64_STANDARD.encode(own.cert.pem())).await },
        );
        tokio::spawn(always_ready());
        loop {
            let (stream, _) = tokio::select! {
                accepted = listener.accept() => accepted?,
                _ = terminate.recv() => return Ok(()),
            };
            stream.set_nodelay(true)?;
            let handshake = tls.accept(stream);
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await?);
                anyhow::Ok(
                    http1::Builder::new().serve_connection(stream, service_fn(answer)).await?,
                )
            });
        }
    }

    async fn register(&self, client: Client, bundle: String) -> Result<()> {
        let rules = json!([{
            "apiGroups": ["example.com"],
            "apiVersions": ["v1"],
            "resources": ["widgets"],
            "operations": ["CREATE", "UPDATE"],
        }]);
        for (path, entry) in [
            (MUTATING, "/webhooks/0"),
            (VALIDATING, "/webhooks/0"),
            (CRD, "/spec/conversion/webhook"),
        ] {
            let mut patch = vec![
                json!({"op": "add", "path": format!("{entry}/clientConfig/caBundle"), "value": bundle}),
            ];
            if self.fill_rules && path != CRD {
                patch.push(json!({"op": "add", "path": format!("{entry}/rules"), "value": rules}));
            }
            let request = || {
                let request = http::Request::patch(path)
                    .header("content-type", "application/json-patch+json");
                request.body(json!(patch).to_string().into_bytes())
            };
            while let Err(error) = client.request_text(request()?).await {
                eprintln!("cannot register: {error}");
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
        eprintln!("registered");
        Ok(())
    }
}

/// The usual readiness of an operator: not before it has listed its own kind.
pub(super) async fn ready_once_widgets_list(client: Client) -> Result<()> {
    while let Err(error) = Api::<v1::Widget>::all(client.clone()).list(&Default::default()).await {
        eprintln!("cannot list widgets: {error}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    always_ready().await
}

async fn always_ready() -> Result<()> {
    let listener = TcpListener::bind(env::var("EVENKEEL_HEALTH_LISTEN")?).await?;
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        let ok = service_fn(async |_| {
            Ok::<_, Infallible>(http::Response::new(Full::new(Bytes::from("ok"))))
        });
        tokio::spawn(http1::Builder::new().serve_connection(stream, ok));
    }
}

async fn answer(request: http::Request<Incoming>) -> Result<http::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let mut review: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let request = review["request"].take();
    let spec = &request["object"]["spec"];
    review["response"] = match head.uri.path().split('/').nth(1) {
        Some("convert") => {
            let objects = request["objects"].as_array().into_iter().flatten();
            let converted = objects.map(convert).collect::<Result<Vec<_>>>()?;
            json!({"result": {"status": "Success"}, "convertedObjects": converted})
        }
        Some("mutate") if spec.is_object() && spec["color"].is_null() => {
            let patch = json!([{"op": "add", "path": "/spec/color", "value": "blue"}]);
            json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
        }
        Some("validate") if spec["replicas"].as_u64() > Some(10) => {
            json!({"allowed": false, "status": {"message": "spec.replicas: must be at most 10"}})
        }
        _ => json!({"allowed": true}),
    };
    review["response"]["uid"] = request["uid"].clone();
    Ok(http::Response::builder()
        .header("content-type", "application/json")
        .body(review.to_string().into())?)
}

/// With two versions, the wanted one is always the other.
fn convert(object: &Value) -> Result<Value> {
    Ok(match object["apiVersion"] == "example.com/v1" {
        true => {
            json!(v1alpha1::Widget::from(serde_json::from_value::<v1::Widget>(object.clone())?))
        }
        false => {
            json!(v1::Widget::from(serde_json::from_value::<v1alpha1::Widget>(object.clone())?))
        }
    })
}
