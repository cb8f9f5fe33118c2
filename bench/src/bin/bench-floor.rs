//! The floor: hyper and rustls read the body, and return a fixed reply.
//!
//! Its arguments are a PEM file with the chain and the key, and the reply.

use anyhow::{Context, Result};
use bytes::Bytes;
use evenkeel_e2e::programs::naive::{acceptor, always_ready};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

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
    let (tls, reply) = (acceptor(&std::fs::read(argument(1)?)?)?, Bytes::from(argument(2)?));
    let listener = TcpListener::bind(std::env::var("EVENKEEL_LISTEN")?).await?;
    tokio::spawn(always_ready());
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let (handshake, reply) = (tls.accept(stream), reply.clone());
        tokio::spawn(async move {
            let service = service_fn(|request| answer(request, reply.clone()));
            let stream = TokioIo::new(handshake.await?);
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
        });
    }
}
