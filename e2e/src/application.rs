//! An application for a sidecar, inside the test's own process, with a fault of the test's choice.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base64::prelude::*;
use bytes::Bytes;
use evenkeel_cluster::load::{Expectation, Sample};
use evenkeel_core::pki::Certificate;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::issuer::{Issue, Layout};
use crate::programs::naive::{acceptor, acceptor_of};
use crate::traffic::{widget, widgets};

const DENIAL: &str = "the application saw it";
const TLS_HANDSHAKE: u8 = 0x16;

/// How it answers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Behaviour {
    /// It denies every object called `sample`, and converts between the example's versions.
    Sound,
    /// As that, but it answers 500 to any other object.
    Picky,
    /// As that, but it approves any other object with the wrong `uid`.
    Sloppy,
    /// It answers 500.
    Failing,
    /// It answers 500 to all but a dry run.
    FailingForReal,
    /// It denies everything, with no `uid`.
    NoUid,
    /// It is sound, but for the `uid` of a denial.
    DenialsLackUid,
    /// Its mutator's patch applies to no object.
    BadPatch,
    /// It answers 404.
    NotFound,
    /// It answers with a web page.
    Nonsense,
    /// It no longer knows v1alpha1.
    DroppedVersion,
    /// It never answers a review.
    Hanging,
    /// It never answers a review of an object called `sample`.
    HangingOnRealCalls,
}

/// It runs until it is dropped.
pub struct Application {
    /// Where it listens.
    pub address: SocketAddr,
    /// Can be changed while it runs.
    pub behaviour: watch::Sender<Behaviour>,
    _serving: JoinSet<()>,
}

/// Writes that show that a sound application was asked, with and without a conversion.
pub fn samples() -> Vec<Sample> {
    let denied = |(version, spec)| {
        let object = widget(version, "sample", spec);
        Sample::create(&widgets(version), &object, Expectation::Denial(DENIAL.into()))
    };
    [("v1", json!({"replicas": 1})), ("v1alpha1", json!({"size": 1}))].map(denied).into()
}

impl Application {
    /// One that speaks plain HTTP.
    pub async fn plain(behaviour: Behaviour) -> Result<Self> {
        Self::start(behaviour, None).await
    }

    /// One that speaks TLS, and refuses plain HTTP as Go does.
    pub async fn secure(behaviour: Behaviour) -> Result<Self> {
        let (chain, key) = Layout::CertManager.issue()?.served;
        Self::start(behaviour, Some(acceptor((chain + &key).as_bytes())?)).await
    }

    /// A sound one that serves what `issue` has for it, for good, over these versions of TLS.
    pub async fn presenting(
        issue: &Issue,
        versions: &[&'static rustls::SupportedProtocolVersion],
    ) -> Result<Self> {
        let (chain, key) = &issue.served;
        let tls = acceptor_of(versions, format!("{chain}{key}").as_bytes())?;
        Self::start(Behaviour::Sound, Some(tls)).await
    }

    /// A sound one that shakes hands only with a client whose certificate is from `ca`.
    pub async fn demanding(ca: &Certificate) -> Result<Self> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(ca.der().to_vec().into())?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let (chain, key) = Layout::CertManager.issue()?.served;
        let certificate = acceptor((chain + &key).as_bytes())?.config().cert_resolver.clone();
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.build()?)
            .with_cert_resolver(certificate);
        Self::start(Behaviour::Sound, Some(Arc::new(config).into())).await
    }

    /// The sidecar's flag for reaching it over plain HTTP.
    pub fn upstream(&self) -> String {
        format!("--upstream=http://{}", self.address)
    }

    async fn start(behaviour: Behaviour, tls: Option<TlsAcceptor>) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, mut serving) = (listener.local_addr()?, JoinSet::new());
        let (behaviour, latest) = watch::channel(behaviour);
        serving.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(greet(stream, tls.clone(), latest.clone()));
            }
        });
        Ok(Self { address, behaviour, _serving: serving })
    }
}

async fn greet(
    mut stream: TcpStream,
    tls: Option<TlsAcceptor>,
    behaviour: watch::Receiver<Behaviour>,
) -> Result<()> {
    let Some(tls) = tls else { return converse(stream, behaviour).await };
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first == [TLS_HANDSHAKE] {
        return converse(tls.accept(stream).await?, behaviour).await;
    }
    stream.write_all(b"HTTP/1.0 400 Bad Request\r\n\r\nthis port wants TLS\n").await?;
    stream.shutdown().await?;
    _ = tokio::time::timeout(Duration::from_secs(1), stream.read_to_end(&mut Vec::new())).await;
    Ok(())
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    behaviour: watch::Receiver<Behaviour>,
) -> Result<()> {
    let service = service_fn(|request| answer(request, *behaviour.borrow()));
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

async fn answer(
    request: Request<Incoming>,
    behaviour: Behaviour,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let is_review = request.method() == Method::POST;
    let is_mutator = request.uri().path().starts_with("/mutate");
    let body = request.into_body().collect().await.unwrap_or_default().to_bytes();
    let review: Value = serde_json::from_slice(&body).unwrap_or_default();
    let request = &review["request"];
    let object = request["objects"].get(0).unwrap_or(&request["object"]);
    let is_sample = object["metadata"]["name"] == "sample";
    let (status, body) = match behaviour {
        _ if !is_review => (200, String::new()),
        Behaviour::NotFound => (404, "no such page".into()),
        Behaviour::Nonsense => (200, "<h1>It works</h1>".into()),
        Behaviour::Picky if !is_sample => (500, "nil pointer".into()),
        Behaviour::Failing => (500, "no database".into()),
        Behaviour::FailingForReal if request["dryRun"] == false => (500, "no database".into()),
        Behaviour::Hanging => std::future::pending().await,
        Behaviour::HangingOnRealCalls if is_sample => std::future::pending().await,
        _ => {
            let mut response = match review["kind"] == "ConversionReview" {
                true => convert(request, behaviour),
                false => json!({"allowed": !is_sample, "status": {"message": DENIAL}}),
            };
            response["uid"] = request["uid"].clone();
            match behaviour {
                Behaviour::Sloppy if !is_sample => response["uid"] = "1".into(),
                Behaviour::NoUid => response = json!({"allowed": false}),
                Behaviour::DenialsLackUid if is_sample => response["uid"] = Value::Null,
                Behaviour::BadPatch if is_mutator => {
                    let patch =
                        BASE64_STANDARD.encode(r#"[{"op": "remove", "path": "/spec/absent"}]"#);
                    let change = json!({"allowed": true, "patchType": "JSONPatch", "patch": patch});
                    json_patch::merge(&mut response, &change);
                }
                _ => {}
            }
            let (version, kind) = (&review["apiVersion"], &review["kind"]);
            (200, json!({"apiVersion": version, "kind": kind, "response": response}).to_string())
        }
    };
    let reply = Response::builder().status(status).header("content-type", "application/json");
    Ok(reply.body(body.into()).unwrap_or_default())
}

fn convert(request: &Value, behaviour: Behaviour) -> Value {
    let is_known = |version: &&Value| {
        *version == "example.com/v1"
            || (*version == "example.com/v1alpha1" && behaviour != Behaviour::DroppedVersion)
    };
    let (desired, mut converted) = (&request["desiredAPIVersion"], Vec::new());
    for object in request["objects"].as_array().into_iter().flatten() {
        if let Some(unknown) = [&object["apiVersion"], desired].into_iter().find(|it| !is_known(it))
        {
            return json!({"result": {"status": "Failure", "message": format!("unknown: {unknown}")}});
        }
        let mut object = object.clone();
        (object["apiVersion"], object["spec"]) =
            (desired.clone(), json!({"replicas": 1, "size": 1}));
        converted.push(object);
    }
    json!({"result": {"status": "Success"}, "convertedObjects": converted})
}
