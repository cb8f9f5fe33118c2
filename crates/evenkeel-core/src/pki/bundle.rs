//! A `caBundle`: a set of certificates.

use base64::prelude::*;

use super::certificate::Certificate;

/// Certificates in the order in which they were added, with no repeats. Order does not count when
/// two bundles are compared.
#[derive(Debug, Clone, Default)]
pub struct Bundle(Vec<Certificate>);

impl Bundle {
    /// Reads the certificates that the API server would find in `pem`, skipping all else.
    ///
    /// PEM crates are either stricter or laxer than Go. It skips a damaged block and reads on, and
    /// it loses both of two blocks that share a line.
    pub fn from_pem(pem: &[u8]) -> Self {
        let mut bundle = Self::default();
        let mut body: Option<Vec<u8>> = None;
        for line in pem.split(|&byte| byte == b'\n') {
            match line.trim_ascii_end() {
                b"-----BEGIN CERTIFICATE-----" => body = Some(Vec::new()),
                b"-----END CERTIFICATE-----" => {
                    let der = body.take().and_then(|b| BASE64_STANDARD.decode(b).ok());
                    bundle.extend(der.and_then(|der| Certificate::from_der(&der).ok()));
                }
                text => {
                    if let Some(body) = &mut body {
                        body.extend(text.iter().filter(|byte| !byte.is_ascii_whitespace()));
                    }
                }
            }
        }
        bundle
    }

    /// The bundle in PEM form.
    pub fn to_pem(&self) -> String {
        self.0.iter().map(Certificate::to_pem).collect()
    }

    /// Keeps only the certificates for which `keep` holds.
    pub fn retain(&mut self, keep: impl FnMut(&Certificate) -> bool) {
        self.0.retain(keep);
    }
}

impl std::ops::Deref for Bundle {
    type Target = [Certificate];

    fn deref(&self) -> &[Certificate] {
        &self.0
    }
}

impl PartialEq for Bundle {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|certificate| other.contains(certificate))
    }
}

impl Eq for Bundle {}

impl Extend<Certificate> for Bundle {
    fn extend<I: IntoIterator<Item = Certificate>>(&mut self, certificates: I) {
        for certificate in certificates {
            if !self.0.contains(&certificate) {
                self.0.push(certificate);
            }
        }
    }
}

impl FromIterator<Certificate> for Bundle {
    fn from_iter<I: IntoIterator<Item = Certificate>>(certificates: I) -> Self {
        let mut bundle = Self::default();
        bundle.extend(certificates);
        bundle
    }
}
