//! Calls a webhook server as the API server does, with no API server between.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use evenkeel_core::pki::Certificate;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use rustls::crypto::aws_lc_rs;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::issuer::HOST;

/// Where a server is, and what it must be trusted by.
#[derive(Clone)]
pub struct Dialer {
    address: SocketAddr,
    tls: TlsConnector,
}

/// One connection: HTTP/1.1 with keep-alive, over TLS.
pub struct Connection(SendRequest<Full<Bytes>>);

impl Dialer {
    /// For a server with the operator's name, under one of `roots`.
    pub fn new(address: SocketAddr, roots: &[Certificate]) -> Result<Self> {
        let mut store = rustls::RootCertStore::empty();
        roots.iter().try_for_each(|root| store.add(root.der().to_vec().into()))?;
        let config =
            rustls::ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_root_certificates(store);
        let mut config = config.with_no_client_auth();
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Self { address, tls: Arc::new(config).into() })
    }

    /// Makes a connection, with a full handshake.
    pub async fn connect(&self) -> Result<Connection> {
        let (sender, connection) = handshake(TokioIo::new(self.stream().await?)).await?;
        tokio::spawn(connection);
        Ok(Connection(sender))
    }

    /// As [`connect`](Self::connect), for a client that writes its own HTTP.
    pub async fn stream(&self) -> Result<impl AsyncRead + AsyncWrite + Unpin + use<>> {
        let tcp = TcpStream::connect(self.address).await?;
        tcp.set_nodelay(true)?;
        Ok(self.tls.connect(HOST.try_into()?, tcp).await?)
    }
}

impl Connection {
    /// Posts JSON to a path with its query.
    pub async fn post(&mut self, path: &str, body: impl Into<Bytes>) -> Result<Response<Bytes>> {
        let request = Request::post(path).header("host", HOST);
        let request = request.header("content-type", "application/json");
        self.0.ready().await?;
        let reply = self.0.send_request(request.body(Full::new(body.into()))?).await?;
        let (head, body) = reply.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }
}
