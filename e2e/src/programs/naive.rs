//! The example's webhooks, written the way that goes wrong: the control in the founding tests.
//!
//! Each replica makes its own certificate and writes it over the bundles. It is Ready as soon as it
//! listens, and exits on SIGTERM. Its handlers and its TLS are sound.

use std::env;
use std::path::PathBuf;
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
use kube::api::ListParams;
use kube::{Api, Client};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use widget_operator::widget::{v1, v1alpha1};

use crate::names::{CRD, MUTATING, VALIDATING};

/// How long a polite server waits for another connection before it exits.
const QUIET: Duration = Duration::from_secs(1);

/// The naive server's flags.
#[derive(Debug, clap::Args)]
pub struct Naive {
    /// Also fill in the webhooks' rules at start-up.
    #[arg(long)]
    fill_rules: bool,
    /// Stand for a pod of another tool: serve the chain and key in this file, write no bundle, and
    /// lose no call in shutting down, so that any failure in a test is evenkeel's.
    #[arg(long)]
    serve: Option<PathBuf>,
}

impl Naive {
    /// Serves until SIGTERM.
    pub async fn run(self) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let client = Client::try_default().await?;
        let own = rcgen::generate_simple_self_signed([crate::issuer::HOST.to_owned()])?;
        let pem = match &self.serve {
            Some(file) => std::fs::read(file)?,
            None => (own.cert.pem() + &own.signing_key.serialize_pem()).into_bytes(),
        };
        let (tls, polite) = (acceptor(&pem)?, self.serve.is_some());
        let listener = TcpListener::bind(env::var("EVENKEEL_LISTEN")?).await?;
        if !polite {
            let bundle = BASE64_STANDARD.encode(own.cert.pem());
            tokio::spawn(async move { self.register(client, bundle).await });
        }
        tokio::spawn(always_ready());
        tokio::select! {
            failed = accept(&listener, &tls, !polite) => return failed,
            _ = terminate.recv() => {}
        }
        while polite && let Ok(accepted) = timeout(QUIET, listener.accept()).await {
            converse(accepted?.0, &tls, false);
        }
        Ok(())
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
            let mut patch = vec![json!({
                "op": "add",
                "path": format!("{entry}/clientConfig/caBundle"),
                "value": bundle,
            })];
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

/// Presents the chain in `pem` as it is, however odd.
pub fn acceptor(pem: &[u8]) -> Result<TlsAcceptor> {
    acceptor_of(rustls::DEFAULT_VERSIONS, pem)
}

/// As [`acceptor`], with only these versions of TLS.
pub fn acceptor_of(
    versions: &[&'static rustls::SupportedProtocolVersion],
    pem: &[u8],
) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?;
    let key = aws_lc_rs::sign::any_supported_type(&PrivateKeyDer::from_pem_slice(pem)?)?;
    let resolver = SingleCertAndKey::from(CertifiedKey::new(chain, key));
    let config = rustls::ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_protocol_versions(versions)?.with_no_client_auth();
    let mut config = config.with_cert_resolver(Arc::new(resolver));
    // As Node's does.
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// Passes every probe, and gives each TLS connection to `serve`, in a task of its own.
pub async fn serve_each<F: Future<Output = Result<()>> + Send>(
    pem: &[u8],
    serve: impl FnOnce(TlsStream<TcpStream>) -> F + Clone + Send + 'static,
) -> Result<()> {
    let (tls, listener) = (acceptor(pem)?, TcpListener::bind(env::var("EVENKEEL_LISTEN")?).await?);
    tokio::spawn(always_ready());
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let (handshake, serve) = (tls.accept(stream), serve.clone());
        tokio::spawn(async move { serve(handshake.await?).await });
    }
}

async fn accept(listener: &TcpListener, tls: &TlsAcceptor, keep_alive: bool) -> Result<()> {
    loop {
        converse(listener.accept().await?.0, tls, keep_alive);
    }
}

fn converse(stream: TcpStream, tls: &TlsAcceptor, keep_alive: bool) {
    _ = stream.set_nodelay(true);
    let handshake = tls.accept(stream);
    tokio::spawn(async move {
        let (stream, mut http) = (TokioIo::new(handshake.await?), http1::Builder::new());
        anyhow::Ok(http.keep_alive(keep_alive).serve_connection(stream, service_fn(answer)).await?)
    });
}

/// The usual readiness of an operator: not before it has listed its own kind.
pub(super) async fn ready_once_widgets_list(client: Client) -> Result<()> {
    // In pages, as an informer does. With no limit, a server whose watch cache cannot fill answers
    // 429, and kube retries that in silence.
    let (widgets, paged) = (Api::<v1::Widget>::all(client), ListParams::default().limit(500));
    while let Err(error) = widgets.list(&paged).await {
        eprintln!("cannot list widgets: {error}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    always_ready().await
}

/// Passes every probe on the plain port.
async fn always_ready() -> Result<()> {
    let listener = TcpListener::bind(env::var("EVENKEEL_HEALTH_LISTEN")?).await?;
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        tokio::spawn(http1::Builder::new().serve_connection(stream, service_fn(ok)));
    }
}

async fn ok(_: http::Request<Incoming>) -> Result<http::Response<Full<Bytes>>> {
    Ok(http::Response::new("ok".into()))
}

async fn answer(request: http::Request<Incoming>) -> Result<http::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    if head.method != http::Method::POST {
        return Ok(http::Response::builder().status(405).body(Full::default())?);
    }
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
            json!({
                "allowed": true,
                "patchType": "JSONPatch",
                "patch": BASE64_STANDARD.encode(patch.to_string()),
            })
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
