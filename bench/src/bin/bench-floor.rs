//! The floor: hyper and rustls read the body, and return a fixed reply.
//!
//! Its arguments are a PEM file with the chain and the key, and the reply.

use anyhow::{Context, Result};
use bytes::Bytes;
use evenkeel_e2e::programs::naive::serve_each;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

async fn answer(
    request: http::Request<Incoming>,
    reply: Bytes,
) -> Result<http::Response<Full<Bytes>>> {
    request.into_body().collect().await?;
    Ok(http::Response::builder().header("content-type", "application/json").body(reply.into())?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |at| std::env::args().nth(at).context("give a PEM file and a reply");
    let (pem, reply) = (std::fs::read(argument(1)?)?, Bytes::from(argument(2)?));
    let converse = async move |stream| {
        let service = service_fn(move |request| answer(request, reply.clone()));
        Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
    };
    serve_each(&pem, converse).await
}
