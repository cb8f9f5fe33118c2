//! Whom a probe trusts.

use evenkeel_core::pki;
use evenkeel_core::pki::{Bundle, Certificate};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};

/// Gives the API server's verdict on a chain, and keeps the evidence.
#[derive(Debug)]
pub(super) struct Judge {
    pub roots: Bundle,
    pub host: String,
    pub algorithms: WebPkiSupportedAlgorithms,
    pub seen: Mutex<Presented>,
}

#[derive(Debug, Default)]
pub(super) struct Presented {
    pub chain: Vec<Certificate>,
    /// Why it is not trusted.
    pub distrust: Option<String>,
}

impl ServerCertVerifier for Judge {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed: Result<Vec<_>, _> =
            [leaf].into_iter().chain(intermediates).map(|der| Certificate::from_der(der)).collect();
        let verdict = parsed.as_ref().map_err(ToString::to_string).and_then(|chain| {
            pki::verify(chain, &self.roots, &self.host, Timestamp::now())
                .map_err(|error| error.to_string())
        });
        *self.seen.lock() =
            Presented { chain: parsed.unwrap_or_default(), distrust: verdict.clone().err() };
        verdict.map(|()| ServerCertVerified::assertion()).map_err(rustls::Error::General)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

pub(super) fn system_roots() -> Bundle {
    let found = rustls_native_certs::load_native_certs();
    found.certs.iter().flat_map(|der| Certificate::from_der(der)).collect()
}
