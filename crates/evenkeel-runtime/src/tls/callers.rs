//! Checks the callers' client certificates.
//!
//! The kubelet and the other replicas have none, and use the webhook's port too. So the handshake only
//! proves that a caller holds its key, and the chain is judged afterwards. A refusal is then a reply
//! with a cause, which the API server shows to whoever made the write.

use std::fs::File;
use std::io;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::pki::{Bundle, Certificate, VerifyError, verify_client};
use evenkeel_core::readiness::CaFile;
use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, SignatureScheme};
use tokio::sync::watch;

use crate::error::Error;

/// What a Secret or a ConfigMap can hold.
const MAX_FILE: usize = 1 << 20;
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const POLL: Duration = Duration::from_secs(1);

/// Whether the other end of a connection may send reviews.
pub enum Caller {
    Accepted,
    /// It may only probe and convert, for this reason.
    Refused(String),
}

/// The CAs whose certificates are accepted, and the names that those may have.
pub struct ClientCa {
    path: PathBuf,
    names: Vec<String>,
    /// The last that could be read, which outlast a torn or broken update.
    roots: RwLock<Bundle>,
    pub state: watch::Sender<CaFile>,
}

impl ClientCa {
    /// It refuses everyone until it has been [loaded](Self::load).
    pub fn new(path: PathBuf, names: Vec<String>) -> Self {
        let state = watch::Sender::new(CaFile::Missing("it has yet to be read".into()));
        Self { path, names, roots: RwLock::default(), state }
    }

    pub fn load(&self) -> Result<(), Error> {
        let loaded = read(&self.path).map(|roots| *self.roots.write() = roots);
        let loaded = loaded.map_err(|cause| Error::ClientCa { path: self.path.clone(), cause });
        let state = match &loaded {
            Ok(()) => CaFile::Current,
            Err(error) if self.roots.read().is_empty() => CaFile::Missing(error.to_string()),
            Err(error) => CaFile::Stale(error.to_string()),
        };
        self.state.send_if_modified(|old| std::mem::replace(old, state) != *old);
        loaded
    }

    /// Never ends.
    pub async fn follow(self: Arc<Self>) {
        loop {
            let this = self.clone();
            // Its state tells of a failure.
            _ = tokio::task::spawn_blocking(move || this.load()).await;
            tokio::time::sleep(POLL).await;
        }
    }

    pub(super) fn judge(&self, chain: &[CertificateDer<'_>]) -> Caller {
        let chain: Result<Vec<_>, _> = chain.iter().map(|der| Certificate::from_der(der)).collect();
        let verified = chain
            .map(|chain| verify_client(&chain, &self.roots.read(), &self.names, Timestamp::now()));
        let cause = match verified {
            Ok(Ok(())) => return Caller::Accepted,
            Ok(Err(VerifyError::NoCertificate)) => "none was presented".into(),
            Ok(Err(refused)) => refused.to_string(),
            Err(unreadable) => unreadable.to_string(),
        };
        Caller::Refused(format!("this webhook needs a client certificate that it accepts: {cause}"))
    }
}

fn read(path: &Path) -> io::Result<Bundle> {
    let mut pem = Vec::new();
    File::open(path)?.take(MAX_FILE as u64 + 1).read_to_end(&mut pem)?;
    let text = String::from_utf8_lossy(&pem).replace('\u{feff}', "");
    let roots = Bundle::from_pem(text.as_bytes());
    // Go would skip a damaged one in silence, and lock its callers out.
    let mut blocks = text.split(BEGIN).skip(1).map(|rest| format!("{BEGIN}{rest}"));
    let flaw = if pem.len() > MAX_FILE {
        "it is over 1 MiB: keep only the CAs in it"
    } else if text.contains(&format!("-{BEGIN}")) {
        "two of its certificates share a line: put a newline between them"
    } else if roots.is_empty() {
        "it holds no certificate in PEM form: decode it first if it is base64 or DER"
    } else if blocks.any(|block| Bundle::from_pem(block.as_bytes()).is_empty()) {
        "one of its certificates is damaged or cut short: write it again"
    } else {
        return Ok(roots);
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, flaw))
}

/// Asks for a certificate, and checks only that a caller who has one holds its key.
#[derive(Debug)]
pub(super) struct AnyCaller(pub WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyCaller {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signature, &self.0)
    }

    /// By the key alone, since rustls cannot read the version 1 certificates that `openssl x509` makes.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let leaf = Certificate::from_der(leaf).map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &leaf.key_info().into(), signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
