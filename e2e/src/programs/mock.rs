//! A webhook server whose path picks what it does. It closes each connection after one call, so that
//! a change in the cluster shows at once.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::naive::acceptor;

/// What `/deny` says, and `/check` of an object whose name starts with `bad`.
pub const DENIAL: &str = "the mock denies it";

/// The name of an object that it fails to convert.
pub const UNCONVERTIBLE: &str = "unconvertible";

const SYNC_TIME: Duration = Duration::from_secs(12);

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
    /// Have no handler at this path.
    #[arg(long)]
    without: Option<String>,
    /// Fail at once.
    #[arg(long)]
    crash: bool,
    /// As an operator's cache does, list this path of the API, and fail if that has not worked in time.
    /// Port 8081 opens once it has.
    #[arg(long)]
    sync: Option<String>,
}

impl Mock {
    /// Serves until SIGTERM.
    pub async fn run(self) -> Result<()> {
        ensure!(!self.crash, "it was asked to crash");
        let mut terminate = signal(SignalKind::terminate())?;
        if let Some(address) = self.listen {
            let files = [self.pem].into_iter().chain(self.key).map(std::fs::read);
            let tls =
                (!self.plain).then(|| acceptor(&files.collect::<Result<Vec<_>, _>>()?.concat()));
            let paths = Paths { only: self.only, without: self.without };
            tokio::spawn(serve_paths(TcpListener::bind(address).await?, tls.transpose()?, paths));
        }
        if let Some(path) = self.sync {
            timeout(SYNC_TIME, sync(&path)).await.context("the cache has not synced")??;
            tokio::spawn(serve(TcpListener::bind("0.0.0.0:8081").await?, None, None));
        }
        terminate.recv().await;
        Ok(())
    }
}

async fn sync(path: &str) -> Result<()> {
    let client = kube::Client::try_default().await?;
    while client.request_text(Request::get(path).body(Vec::new())?).await.is_err() {
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

/// Which handler a call gets.
#[derive(Clone)]
struct Paths {
    only: Option<String>,
    without: Option<String>,
}

/// Answers what comes to `listener`, as if it came to the path `only` where that is given.
pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, only: Option<String>) {
    serve_paths(listener, tls, Paths { only, without: None }).await;
}

async fn serve_paths(listener: TcpListener, tls: Option<TlsAcceptor>, paths: Paths) {
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, paths) = (tls.clone(), paths.clone());
        _ = stream.set_nodelay(true);
        tokio::spawn(async move {
            match tls {
                Some(tls) => converse(tls.accept(stream).await?, paths).await,
                None => converse(stream, paths).await,
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, paths: Paths) -> Result<()> {
    let service = service_fn(move |request: Request<Incoming>| {
        let is_missing = paths.without.as_deref() == Some(request.uri().path());
        answer(request, if is_missing { Some("/missing".into()) } else { paths.only.clone() })
    });
    Ok(http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}

/// As a proxy, it refuses each tunnel in the words of a managed control plane. Go passes those on.
fn refusal_of_a_tunnel(host: &str) -> ReasonPhrase {
    ReasonPhrase::from_static(match host.split('.').next() {
        Some("konnectivity") => b"No agent available",
        Some("mystery") => b"Out of cheese",
        _ => b"Address is not allowed",
    })
}

pub(super) async fn answer(
    request: Request<Incoming>,
    only: Option<String>,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let (path, reply) = (only.as_deref().unwrap_or(head.uri.path()), Response::builder());
    if head.method == Method::CONNECT {
        let reason = refusal_of_a_tunnel(head.uri.host().unwrap_or_default());
        return Ok(reply.status(403).extension(reason).body(Full::default())?);
    }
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
        "/convert" | "/rename" => return Some(convert(request, path == "/rename")),
        "/mark" if object["metadata"]["annotations"].is_object() => {
            vec![add("/metadata/annotations/seen", json!("yes"))]
        }
        "/mark" | "/overwrite" => vec![add("/metadata/annotations", json!({"seen": "yes"}))],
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

/// If it `renames`, `spec.size` is `spec.count` in `v1alpha1`.
fn convert(request: &Value, renames: bool) -> Value {
    let mut objects = request["objects"].as_array().cloned().unwrap_or_default();
    let version = request["desiredAPIVersion"].as_str().unwrap_or_default();
    let (from, to) =
        if version.ends_with("v1alpha1") { ("size", "count") } else { ("count", "size") };
    for object in &mut objects {
        if object["metadata"]["name"] == UNCONVERTIBLE {
            return json!({"result": {"status": "Failure", "message": "a field is not found"}});
        }
        object["apiVersion"] = version.into();
        if let Some(spec) =
            object.get_mut("spec").and_then(Value::as_object_mut).filter(|_| renames)
        {
            spec.remove(from).map(|value| spec.insert(to.into(), value));
        }
    }
    json!({"result": {"status": "Success"}, "convertedObjects": objects})
}
