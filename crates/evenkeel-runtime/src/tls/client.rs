//! The client side, for peers and for a server in our own pod.

use std::sync::Arc;

use evenkeel_core::pki::Chain;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::version::TLS12;
use rustls::{
    ClientConfig, DEFAULT_VERSIONS, DigitallySignedStruct, Error, SignatureScheme,
    SupportedProtocolVersion,
};

use super::key::certified;

/// A client that takes any chain, for a peer or for a server in our own pod. It presents
/// `identity` if it is asked for a certificate.
pub fn unverified_client(identity: Option<&Chain>) -> Result<ClientConfig, Error> {
    unverified(DEFAULT_VERSIONS, identity)
}

/// As [`unverified_client`], for finding out whether a server takes TLS 1.2.
pub fn unverified_tls12_client(identity: Option<&Chain>) -> Result<ClientConfig, Error> {
    unverified(&[&TLS12], identity)
}

/// Has `client` present `chain` to a server that asks for a certificate.
pub fn present(client: &mut ClientConfig, chain: &Chain) -> Result<(), Error> {
    client.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certified(chain)?));
    Ok(())
}

fn unverified(
    versions: &[&'static SupportedProtocolVersion],
    identity: Option<&Chain>,
) -> Result<ClientConfig, Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = AnyChain(provider.signature_verification_algorithms);
    let mut client = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    client.resumption = rustls::client::Resumption::disabled();
    if let Some(identity) = identity {
        present(&mut client, identity)?;
    }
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
