//! TLS, with a crypto provider that is passed in and never installed for the process.

use std::sync::Arc;

use evenkeel_core::pki::Chain;
use evenkeel_core::readiness::Conditions;
use parking_lot::RwLock;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConfig, DEFAULT_VERSIONS, DigitallySignedStruct, Error, ServerConfig, SignatureScheme,
    SupportedProtocolVersion,
};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::{Accept, TlsAcceptor};

type Versions<'a> = &'a [&'static SupportedProtocolVersion];

/// The chain that the next handshake gets.
#[derive(Debug, Default)]
pub(crate) struct Presented(RwLock<Option<Arc<CertifiedKey>>>);

impl Presented {
    pub fn set(&self, chain: &Chain) -> Result<(), Error> {
        let key = aws_lc_rs::sign::any_supported_type(&chain.key().expose_der())?;
        let certificates = chain.certificates().iter().map(|c| c.der().to_vec().into()).collect();
        *self.0.write() = Some(Arc::new(CertifiedKey::new(certificates, key)));
        Ok(())
    }
}

impl ResolvesServerCert for Presented {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

/// The server side, which is no weaker than an application behind it.
pub(crate) struct Acceptor {
    as_set: TlsAcceptor,
    tls13_only: TlsAcceptor,
    conditions: watch::Receiver<Conditions>,
}

impl Acceptor {
    pub fn new(
        presented: Arc<Presented>,
        is_tls13_only: bool,
        conditions: watch::Receiver<Conditions>,
    ) -> Result<Self, Error> {
        let versions = if is_tls13_only { &[&TLS13] } else { DEFAULT_VERSIONS };
        let as_set = server(presented.clone(), versions)?;
        Ok(Self { as_set, tls13_only: server(presented, &[&TLS13])?, conditions })
    }

    pub fn accept(&self, stream: TcpStream) -> Accept<TcpStream> {
        match self.conditions.borrow().handshake.as_ref().is_some_and(|it| it.is_tls13_only) {
            true => self.tls13_only.accept(stream),
            false => self.as_set.accept(stream),
        }
    }
}

fn server(presented: Arc<Presented>, versions: Versions<'_>) -> Result<TlsAcceptor, Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let mut server = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)?
        .with_no_client_auth()
        .with_cert_resolver(presented);
    // The API server speaks HTTP/1.1 to a Service and never resumes a session. A resumed handshake
    // would also hide the current chain from a peer.
    server.alpn_protocols = vec![b"http/1.1".to_vec()];
    server.session_storage = Arc::new(NoServerSessionStorage {});
    server.send_tls13_tickets = 0;
    Ok(Arc::new(server).into())
}

/// A client that takes any chain, for a peer or for a server in our own pod.
pub fn unverified_client() -> Result<ClientConfig, Error> {
    unverified(DEFAULT_VERSIONS)
}

/// As [`unverified_client`], for finding out whether a server takes TLS 1.2.
pub fn unverified_tls12_client() -> Result<ClientConfig, Error> {
    unverified(&[&TLS12])
}

fn unverified(versions: Versions<'_>) -> Result<ClientConfig, Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = AnyChain(provider.signature_verification_algorithms);
    let mut client = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    client.resumption = rustls::client::Resumption::disabled();
    Ok(client)
}

/// Checks only that the peer holds its leaf's key. Which root the chain leads to is the very thing
/// that a census asks, and the planner judges that. Nothing secret is sent to a peer.
#[derive(Debug)]
struct AnyChain(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyChain {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
