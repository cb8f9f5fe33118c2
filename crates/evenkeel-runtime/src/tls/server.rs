//! The server side.

use std::io;
use std::sync::Arc;

use evenkeel_core::pki::Chain;
use evenkeel_core::readiness::Conditions;
use parking_lot::RwLock;
use rustls::crypto::aws_lc_rs;
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{DEFAULT_VERSIONS, ServerConfig, SupportedProtocolVersion};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::callers::{AnyCaller, Caller, ClientCa};
use super::key::certified;
use super::{BETWEEN_REPLICAS, HTTP_1};
use crate::error::Error;
use crate::settings::Settings;

/// The chain that the next handshake gets.
#[derive(Debug, Default)]
pub(crate) struct Presented(RwLock<Option<Arc<CertifiedKey>>>);

impl Presented {
    pub fn set(&self, chain: &Chain) -> Result<(), rustls::Error> {
        *self.0.write() = Some(Arc::new(certified(chain)?));
        Ok(())
    }
}

impl ResolvesServerCert for Presented {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

/// Shakes hands, with a TLS that is no older than that of an application behind it.
pub(crate) struct Acceptor {
    as_set: TlsAcceptor,
    tls13_only: TlsAcceptor,
    client_ca: Option<Arc<ClientCa>>,
    conditions: watch::Receiver<Conditions>,
}

impl Acceptor {
    pub fn new(
        presented: Arc<Presented>,
        settings: &Settings,
        client_ca: Option<Arc<ClientCa>>,
        conditions: watch::Receiver<Conditions>,
    ) -> Result<Self, Error> {
        let versions = if settings.is_tls13_only { &[&TLS13] } else { DEFAULT_VERSIONS };
        let as_set = server(presented.clone(), settings, versions)?;
        let tls13_only = server(presented, settings, &[&TLS13])?;
        Ok(Self { as_set, tls13_only, client_ca, conditions })
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<(TlsStream<TcpStream>, Caller)> {
        let is_strict =
            self.conditions.borrow().handshake.as_ref().is_some_and(|it| it.is_tls13_only);
        let acceptor = if is_strict { &self.tls13_only } else { &self.as_set };
        let stream = acceptor.accept(stream).await?;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        let caller = self.client_ca.as_ref().map_or(Caller::Accepted, |ca| ca.judge(chain));
        Ok((stream, caller))
    }
}

fn server(
    presented: Arc<Presented>,
    settings: &Settings,
    versions: &[&'static SupportedProtocolVersion],
) -> Result<TlsAcceptor, Error> {
    let (mut provider, allowed) = (aws_lc_rs::default_provider(), settings.cipher_suites()?);
    provider.cipher_suites.retain(|suite| allowed.contains(&suite.suite().into()));
    let any_caller = AnyCaller(provider.signature_verification_algorithms);
    let server = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(versions)
        .map_err(|error| Error::Start(error.to_string()))?;
    let server = match settings.client_ca {
        Some(_) => server.with_client_cert_verifier(Arc::new(any_caller)),
        None => server.with_no_client_auth(),
    };
    let mut server = server.with_cert_resolver(presented);
    // The API server speaks HTTP/1.1 to a Service and never resumes a session. A resumed handshake
    // would also hide the current chain from a peer.
    server.alpn_protocols = vec![BETWEEN_REPLICAS.to_vec(), HTTP_1.to_vec()];
    server.session_storage = Arc::new(NoServerSessionStorage {});
    server.send_tls13_tickets = 0;
    Ok(Arc::new(server).into())
}
