//! Finds out what an application's TLS is like.

use std::io;
use std::sync::Arc;

use evenkeel_core::pki::{Certificate, Chain};
use evenkeel_core::readiness::Handshake;
use evenkeel_runtime::tls::{unverified_client, unverified_tls12_client};
use rustls::{ClientConfig, ProtocolVersion};
use tokio::io::AsyncWriteExt;

use super::pool::Pool;

struct Shown {
    leaf: Option<Certificate>,
    version: Option<ProtocolVersion>,
}

/// Many applications insist on TLS 1.3 with no flag that says so, so TLS 1.2 is tried too.
pub(super) async fn examine(pool: &Pool, identity: Option<&Chain>) -> io::Result<Handshake> {
    let Shown { leaf, version } = shake(pool, unverified_client(identity)).await?;
    let is_tls13_only = version == Some(ProtocolVersion::TLSv1_3)
        && shake(pool, unverified_tls12_client(identity)).await.is_err();
    Ok(Handshake { leaf, is_tls13_only })
}

async fn shake(pool: &Pool, client: Result<ClientConfig, rustls::Error>) -> io::Result<Shown> {
    let mut stream = pool.dial_over(&Arc::new(client.map_err(io::Error::other)?).into()).await?;
    let session = stream.get_ref().1;
    let leaf = session.peer_certificates().and_then(|chain| chain.first());
    let leaf = leaf.and_then(|der| Certificate::from_der(der).ok());
    let version = session.protocol_version();
    _ = stream.shutdown().await;
    Ok(Shown { leaf, version })
}
