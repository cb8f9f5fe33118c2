//! What a server presents in a handshake.

use super::certificate::Certificate;
use super::error::Error;
use super::key::PrivateKey;

/// A leaf, the certificates sent after it, and the leaf's key.
#[derive(Debug, Clone)]
pub struct Chain {
    certificates: Vec<Certificate>,
    key: PrivateKey,
}

impl Chain {
    /// Pairs `leaf` with `key`, which must be its own.
    pub fn new(leaf: Certificate, key: PrivateKey) -> Result<Self, Error> {
        if !key.belongs_to(&leaf) {
            return Err(Error::KeyMismatch(leaf.subject().to_owned()));
        }
        let certificates = vec![leaf];
        Ok(Self { certificates, key })
    }

    /// Sends `intermediates` too.
    pub fn followed_by(mut self, intermediates: impl IntoIterator<Item = Certificate>) -> Self {
        self.certificates.extend(intermediates);
        self
    }

    /// The server's own certificate.
    pub fn leaf(&self) -> &Certificate {
        &self.certificates[0]
    }

    /// Every certificate, the leaf first.
    pub fn certificates(&self) -> &[Certificate] {
        &self.certificates
    }

    /// The leaf's key.
    pub fn key(&self) -> &PrivateKey {
        &self.key
    }
}

impl PartialEq for Chain {
    fn eq(&self, other: &Self) -> bool {
        self.certificates == other.certificates
    }
}
