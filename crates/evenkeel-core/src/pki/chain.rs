//! What one side presents in a handshake.

use super::bundle::Bundle;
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

    /// Reads a key and its certificates, the leaf first.
    pub fn from_pem(pem: &[u8]) -> Result<Self, Error> {
        let certificates = Bundle::from_pem(pem);
        let (leaf, rest) = certificates
            .split_first()
            .ok_or_else(|| Error::Certificate("there is none in PEM form".into()))?;
        Ok(Self::new(leaf.clone(), PrivateKey::from_pem(pem)?)?.followed_by(rest.iter().cloned()))
    }

    /// Sends `intermediates` too.
    pub fn followed_by(mut self, intermediates: impl IntoIterator<Item = Certificate>) -> Self {
        self.certificates.extend(intermediates);
        self
    }

    /// The holder's own certificate.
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
