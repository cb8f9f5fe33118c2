//! An application that trusts its input as a script in Node does: its process ends on any request that
//! the API server could not have sent. It prints a line for each connection and each request.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use bytes::Bytes;
use evenkeel_core::scan::Node;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;

use super::naive::serve_each;

/// What every request has, in the API server's order.
const REQUEST: &str = "uid kind resource requestKind requestResource name operation userInfo object oldObject dryRun options";

/// The annotation in which v1alpha1 keeps it.
const COLOR: &str = "example.com/color";

/// The fragile application's flags.
#[derive(Debug, clap::Args)]
pub struct Fragile {
    /// Speak plain HTTP here, for a sidecar.
    #[arg(long, required_unless_present = "serve")]
    listen: Option<String>,
    /// Be a pod, and serve the chain and key in this file.
    #[arg(long)]
    serve: Option<PathBuf>,
    /// Also end on a sound review of a made-up object.
    #[arg(long)]
    allergic: bool,
}

impl Fragile {
    /// Serves until it is killed, or shown such a review.
    pub async fn run(self) -> Result<()> {
        let allergic = self.allergic;
        if let Some(file) = self.serve {
            return serve_each(&std::fs::read(file)?, move |tls| converse(tls, allergic)).await;
        }
        let listener = TcpListener::bind(self.listen.context("it has no address")?).await?;
        println!("{}", listener.local_addr()?);
        loop {
            tokio::spawn(converse(listener.accept().await?.0, allergic));
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, allergic: bool) -> Result<()> {
    println!("connection");
    let service = service_fn(move |request| answer(request, allergic));
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

async fn answer(request: Request<Incoming>, allergic: bool) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    let agent = head.headers.get("user-agent").and_then(|it| it.to_str().ok()).unwrap_or_default();
    println!("{} {path} from {agent}", head.method);
    let text = String::from_utf8(body.collect().await?.to_bytes().into())?;
    let reply = respond(path, &text, allergic).unwrap_or_else(|error| {
        println!("uncaught: {error}, in {text}");
        std::process::exit(1)
    });
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(reply.to_string().into())?)
}

fn respond(path: &str, text: &str, allergic: bool) -> Result<Value> {
    let review: Value = serde_json::from_str(text)?;
    ensure!(!allergic || !text.contains(r#""name":"evenkeel-probe""#), "it is allergic");
    ensure!(members(text, &[])?.starts_with("kind apiVersion request"), "the order is wrong");
    let request = &review["request"];
    let mut response = if review["kind"] == "ConversionReview" {
        convert(request)?
    } else {
        admit(path, text, request)?
    };
    response["uid"] = request["uid"].clone();
    Ok(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}

fn admit(path: &str, text: &str, request: &Value) -> Result<Value> {
    let members = members(text, &["request"])?.replace(" namespace", "");
    ensure!(members == REQUEST, "the request has {members}");
    ensure!(request["userInfo"]["groups"][0].is_string(), "the user has no groups");
    let object = &request[if request["operation"] == "DELETE" { "oldObject" } else { "object" }];
    let spec = &object["spec"];
    ensure!(object["metadata"]["managedFields"].is_array(), "nobody wrote the object");
    let pod = match object["kind"].as_str().context("there is no object")? {
        "Widget" if path.starts_with("/mutate") && spec["color"].is_null() => {
            let patch = json!([{"op": "add", "path": "/spec/color", "value": "blue"}]);
            let patch = BASE64_STANDARD.encode(patch.to_string());
            return Ok(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}));
        }
        "Widget" => {
            ensure!(spec["replicas"].is_number(), "the Widget is not valid");
            ensure!(spec["color"].is_string(), "its own mutator would have set the color");
            return Ok(json!({"allowed": true}));
        }
        "Pod" => spec,
        "CronJob" => &spec["jobTemplate"]["spec"]["template"]["spec"],
        _ => &spec["template"]["spec"],
    };
    for default in
        ["/dnsPolicy", "/restartPolicy", "/containers/0/imagePullPolicy", "/containers/0/resources"]
    {
        ensure!(pod.pointer(default).is_some(), "the pod lacks {default}");
    }
    ensure!(object["status"].is_object(), "a Go type always has its status");
    Ok(json!({"allowed": true}))
}

fn convert(request: &Value) -> Result<Value> {
    let mut objects = request["objects"].as_array().cloned().unwrap_or_default();
    ensure!(!objects.is_empty(), "there is nothing to convert");
    for object in &mut objects {
        let (from, to) = match object["apiVersion"].as_str() {
            Some("example.com/v1") => ("replicas", "size"),
            Some("example.com/v1alpha1") => ("size", "replicas"),
            _ => anyhow::bail!("the version does not exist"),
        };
        let count = object["spec"][from].as_u64().context("the Widget is not valid")?;
        let color = object["spec"]["color"].take();
        object["spec"] = json!({to: count});
        let annotations = object["metadata"].get("annotations");
        if let Some(kept) =
            annotations.and_then(|it| it.get(COLOR)).cloned().filter(|_| to == "replicas")
        {
            object["spec"]["color"] = kept;
        } else if color.is_string() {
            object["metadata"]["annotations"][COLOR] = color;
        }
        object["apiVersion"] = request["desiredAPIVersion"].clone();
    }
    Ok(json!({"result": {"status": "Success"}, "convertedObjects": objects}))
}

/// The names of the members at `keys`, in their order.
fn members(text: &str, keys: &[&str]) -> Result<String> {
    let node = Node::find(text, keys).context("there is no request")?;
    Ok(Vec::from_iter(node.children().map(Node::key)).join(" "))
}
