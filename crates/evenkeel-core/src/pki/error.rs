//! What can go wrong with a certificate or a key.

/// A certificate or key could not be read or made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not an X.509 certificate.
    #[error("not an X.509 certificate: {0}")]
    Certificate(String),
    /// The bytes hold no usable key. The parser's own message is withheld: it may quote the key.
    #[error("no RSA, ECDSA or Ed25519 private key in PEM form (PKCS#8, PKCS#1 or SEC1)")]
    Key,
    /// The key belongs to another certificate.
    #[error("the private key does not belong to the certificate of {0}")]
    KeyMismatch(String),
    /// Signing failed.
    #[error("cannot issue a certificate: {0}")]
    Issue(String),
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Self::Issue(error.to_string())
    }
}
