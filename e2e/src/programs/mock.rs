//! A webhook server whose path picks what it does. It closes each connection after one call, so that
//! a change in the cluster shows at once.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use base64::prelude::*;
use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::TlsAcceptor;

use super::naive::acceptor;

/// What `/deny` says, and `/check` of an object whose name starts with `bad`.
pub const DENIAL: &str = "the mock denies it";

/// The mock's flags.
#[derive(Debug, clap::Args)]
pub struct Mock {
    /// Where to listen. With no address it only waits.
    #[arg(long)]
    listen: Option<String>,
    /// The chain and key to serve.
    #[arg(long, default_value = "/certs/sound.pem")]
    pem: PathBuf,
    /// The key, if it is in a file of its own.
    #[arg(long)]
    key: Option<PathBuf>,
    /// Speak plain HTTP.
    #[arg(long)]
    plain: bool,
    /// Take every call as one to this path.
    #[arg(long)]
    only: Option<String>,
    /// Fail at once.
    #[arg(long)]
    crash: bool,
}

impl Mock {
    /// Serves until SIGTERM.
    pub async fn run(self) -> Result<()> {
        ensure!(!self.crash, "it was asked to crash");
        let mut terminate = signal(SignalKind::terminate())?;
        if let Some(address) = self.listen {
            let files = [self.pem].into_iter().chain(self.key).map(std::fs::read);
            let tls = acceptor(&files.collect::<Result<Vec<_>, _>>()?.concat())?;
            let listener = TcpListener::bind(address).await?;
            tokio::spawn(serve(listener, (!self.plain).then_some(tls), self.only));
        }
        terminate.recv().await;
        Ok(())
    }
}

/// Answers what comes to `listener`, as if it came to the path `only` where that is given.
pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, only: Option<String>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, only) = (tls.clone(), only.clone());
        _ = stream.set_nodelay(true);
        tokio::spawn(async move {
            match tls {
                Some(tls) => converse(tls.accept(stream).await?, only).await,
                None => converse(stream, only).await,
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, only: Option<String>) -> Result<()> {
    let service = service_fn(move |request| answer(request, only.clone()));
    Ok(http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}

pub(super) async fn answer(
    request: Request<Incoming>,
    only: Option<String>,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let (path, reply) = (only.as_deref().unwrap_or(head.uri.path()), Response::builder());
    // As an aggregated API with no resources.
    if let Some(group_version) = path.strip_prefix("/apis/") {
        let list =
            json!({"kind": "APIResourceList", "groupVersion": group_version, "resources": []});
        return Ok(reply
            .header("content-type", "application/json")
            .body(list.to_string().into())?);
    }
    if head.method != Method::POST {
        return Ok(reply.status(405).body(Full::default())?);
    }
    let mut review: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let request = review["request"].take();
    let Some(response) = response(path, &request) else {
        let reply = match path {
            "/hang" => std::future::pending().await,
            "/error" => reply.status(500),
            "/lacks-version" => reply.status(503).header("retry-after", "0"),
            _ => reply.status(404),
        };
        return Ok(reply.body(Full::default())?);
    };
    review["response"] = response;
    review["response"]["uid"] =
        if path == "/wrong-uid" { "1".into() } else { request["uid"].clone() };
    if path == "/no-kind" {
        review = json!({"response": review["response"]});
    }
    Ok(reply.header("content-type", "application/json").body(review.to_string().into())?)
}

fn response(path: &str, request: &Value) -> Option<Value> {
    let (object, add) =
        (&request["object"], |path, value| json!({"op": "add", "path": path, "value": value}));
    let is_bad = object["metadata"]["name"].as_str().is_some_and(|name| name.starts_with("bad"));
    let patch = match path {
        "/check" if !is_bad => return Some(json!({"allowed": true})),
        "/check" | "/deny" => {
            return Some(json!({"allowed": false, "status": {"message": DENIAL}}));
        }
        "/allow" | "/no-kind" | "/wrong-uid" => return Some(json!({"allowed": true})),
        "/convert" => {
            let mut objects = request["objects"].as_array().cloned().unwrap_or_default();
            objects
                .iter_mut()
                .for_each(|it| it["apiVersion"] = request["desiredAPIVersion"].clone());
            return Some(json!({"result": {"status": "Success"}, "convertedObjects": objects}));
        }
        "/mark" => vec![add("/metadata/annotations", json!({"seen": "yes"}))],
        "/shrinks" => vec![add("/spec/size", json!(1))],
        "/bad-patch" => vec![add("/metadata/annotations/seen", json!("yes"))],
        "/sidecar" => vec![add(
            "/spec/containers/-",
            json!({"name": "added", "image": "example.com/added:1"}),
        )],
        "/strip" => ["/spec/schedulingGates", "/spec/initContainers/0/restartPolicy"]
            .into_iter()
            .filter(|path| object.pointer(path).is_some())
            .map(|path| json!({"op": "remove", "path": path}))
            .collect(),
        _ => return None,
    };
    let patch = BASE64_STANDARD.encode(json!(patch).to_string());
    Some(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}))
}
