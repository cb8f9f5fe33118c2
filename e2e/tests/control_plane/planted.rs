//! Conversion webhooks for `parts.yaml`, with a fault planted at each path.

use std::net::SocketAddr;

use anyhow::Result;
use bytes::Bytes;
use evenkeel_e2e::programs::naive::acceptor;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

type Convert = fn(&str, &mut Value);

/// Each path, with the kind of finding and the field that must be named.
pub const FAULTS: [(&str, &str, &str); 19] = [
    ("/drops-a-field", "lost", "spec.title"),
    ("/uses-a-pruned-field", "lost", "spec.title"),
    ("/keeps-one-item", "lost", "spec.ports"),
    ("/drops-within-items", "lost", "spec.ports[*].number"),
    ("/drops-the-status", "lost", "status.phase"),
    ("/drops-labels", "lost", "metadata.labels.evenkeel.invalid/sample"),
    ("/uses-a-float", "changed", "spec.serial"),
    ("/folds-case", "changed", "spec.title"),
    ("/sorts", "changed", "spec.tags"),
    ("/joins-and-splits", "changed", "spec.tags"),
    ("/invents", "added", "spec.title"),
    ("/spells-a-choice-wrong", "rejected", "spec.color"),
    ("/omits-a-zero", "rejected", "spec.count"),
    ("/refuses-green", "failed", "spec.color"),
    ("/panics-on-no-tags", "failed", "spec.tags"),
    ("/keeps-the-version", "protocol", ""),
    ("/renames", "protocol", ""),
    ("/reverses-a-batch", "protocol", ""),
    ("/wrong-uid", "protocol", ""),
];

/// Takes every call as one to the path `only`, where that is given.
pub async fn start(pem: &str, only: Option<&'static str>) -> SocketAddr {
    start_with(pem, only, convert).await
}

/// As [`start`], with another conversion, which is told the path.
pub async fn start_with(pem: &str, only: Option<&'static str>, convert: Convert) -> SocketAddr {
    let (tls, listener) =
        (acceptor(pem.as_bytes()).unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let handshake = tls.accept(stream);
            tokio::spawn(async move {
                let (stream, service) =
                    (TokioIo::new(handshake.await?), service_fn(|it| answer(it, only, convert)));
                anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
            });
        }
    });
    address
}

async fn answer(
    request: Request<Incoming>,
    only: Option<&str>,
    convert: Convert,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let mut review: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let (fault, request) = (only.unwrap_or(head.uri.path()), review["request"].take());
    let mut objects = request["objects"].as_array().cloned().unwrap_or_default();
    objects.iter_mut().for_each(|object| convert(fault, object));
    let any = |field: &str, value: Value| objects.iter().any(|it| it["spec"][field] == value);
    let (mut uid, mut result) = (request["uid"].clone(), json!({"status": "Success"}));
    match fault {
        "/refuses-green" if any("color", "green".into()) => {
            let title = objects[0]["spec"]["title"].as_str().unwrap_or_default();
            result = json!({"status": "Failure", "message": format!("no green for {title:?}")});
        }
        "/panics-on-no-tags" if any("tags", json!([])) => {
            return Ok(Response::builder().status(500).body(Full::default())?);
        }
        "/reverses-a-batch" => objects.reverse(),
        "/wrong-uid" => uid = "1".into(),
        _ => {}
    }
    review["response"] = json!({"uid": uid, "result": result, "convertedObjects": objects});
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(review.to_string().into())?)
}

fn convert(fault: &str, object: &mut Value) {
    let is_up = object["apiVersion"] == "example.com/v1";
    let mut rename = |old: &str, new: &str| {
        let (from, to) = if is_up { (old, new) } else { (new, old) };
        object["spec"][to] = object["spec"][from].take();
    };
    rename("size", "count");
    if fault == "/uses-a-pruned-field" {
        rename("title", "heading");
    }
    if fault != "/keeps-the-version" {
        object["apiVersion"] = if is_up { "example.com/v2" } else { "example.com/v1" }.into();
    }
    if is_up {
        damage(fault, object);
    }
    let extra = object["spec"]["extra"].take();
    *object = evenkeel_core::patch::without_nulls(object);
    if !extra.is_null() {
        object["spec"]["extra"] = extra;
    }
}

fn damage(fault: &str, object: &mut Value) {
    let spec = &mut object["spec"];
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut tags: Vec<String> = serde_json::from_value(spec["tags"].clone()).unwrap_or_default();
    match fault {
        "/drops-a-field" => spec["title"] = Value::Null,
        "/keeps-one-item" if list(&spec["ports"]).len() > 1 => {
            spec["ports"] = json!([spec["ports"][0]])
        }
        "/drops-within-items" => {
            spec["ports"] =
                list(&spec["ports"]).iter().map(|it| json!({"name": it["name"]})).collect()
        }
        "/drops-the-status" => object["status"] = Value::Null,
        "/drops-labels" => object["metadata"]["labels"] = Value::Null,
        "/uses-a-float" => spec["serial"] = spec["serial"].as_f64().map(|it| it as i64).into(),
        "/folds-case" => spec["title"] = spec["title"].as_str().map(str::to_lowercase).into(),
        "/sorts" => {
            tags.sort();
            spec["tags"] = tags.into();
        }
        "/joins-and-splits" => spec["tags"] = tags.iter().flat_map(|tag| tag.split(',')).collect(),
        "/invents" if spec["title"].is_null() => spec["title"] = "untitled".into(),
        "/spells-a-choice-wrong" if spec["color"] == "blue" => spec["color"] = "Blue".into(),
        "/omits-a-zero" if spec["count"] == 0 => spec["count"] = Value::Null,
        "/is-typed-in-go" => {
            (spec["serial"], spec["extra"]) = (Value::Null, Value::Null);
            spec["title"] = spec["title"].as_str().unwrap_or("untitled").into();
        }
        "/renames" => object["metadata"]["name"] = "other".into(),
        _ => {}
    }
}
