//! Certificates that another tool issued.
//!
//! Tools disagree on key names, and users rename them, so the layout is read from the contents:
//! which key belongs to which certificate, and which certificate signed which.

use super::secret::Data;
use crate::pki::{Bundle, Certificate, Chain, PrivateKey, Root};

/// What another tool's Secret or folder holds. It has a chain, a signer, or both.
#[derive(Debug, Clone)]
pub struct Issued {
    /// Its serving certificate.
    pub chain: Option<Chain>,
    /// Its CA with the key, if the tool kept that.
    pub signer: Option<Root>,
    /// The certificates that the tool would put in a bundle.
    pub anchors: Bundle,
}

/// Why there is nothing to serve in another tool's Secret or folder.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum IssuedError {
    #[error("it holds no certificate in PEM form: wait for its issuer, or check the name")]
    NoCertificate,
    #[error("it holds no RSA, ECDSA or Ed25519 private key in PEM form: check its issuer")]
    NoKey,
    #[error("no key in it belongs to a certificate in it: an update may be half done")]
    Mismatch,
    #[error(
        "its certificate has no subject alternative name, which the API server needs: reissue it"
    )]
    Nameless,
}

impl Issued {
    /// Finds the certificates and keys among `data`'s values.
    pub fn read(data: &Data) -> Result<Self, IssuedError> {
        Self::read_preferring(data, None)
    }

    /// As [`read`](Self::read), but of several leaves it takes the one under the key `preferred`.
    pub(super) fn read_preferring(
        data: &Data,
        preferred: Option<&str>,
    ) -> Result<Self, IssuedError> {
        let preferred = preferred.and_then(|key| data.get(key)).map(|pem| Bundle::from_pem(pem));
        let files: Vec<Bundle> = data.values().map(|pem| Bundle::from_pem(pem)).collect();
        let keys: Vec<_> = (data.values().flat_map(|pem| PrivateKey::from_pem(pem))).collect();
        if files.iter().all(|file| file.is_empty()) {
            return Err(IssuedError::NoCertificate);
        }
        if keys.is_empty() {
            return Err(IssuedError::NoKey);
        }
        let pairs: Vec<(&Certificate, &PrivateKey, &Bundle)> = (files.iter())
            .filter_map(|file| {
                let first = file.first()?;
                Some((first, keys.iter().find(|key| key.belongs_to(first))?, file))
            })
            .collect();
        // Some tools flag the leaf as a CA, and some give the CA the leaf's names.
        let leaf =
            (pairs.iter().filter(|(leaf, ..)| leaf.has_names())).min_by_key(|(leaf, _, file)| {
                let is_passed_over = preferred.as_ref().is_some_and(|it| it.first() != Some(leaf));
                (is_passed_over, leaf.is_signed_by(leaf), std::cmp::Reverse(file.len()))
            });
        let chain = leaf.and_then(|&(leaf, key, file)| {
            let chain = Chain::new(leaf.clone(), key.clone()).ok()?;
            Some(chain.followed_by(file.iter().skip(1).cloned()))
        });
        let signer = (pairs.iter().filter(|(ca, ..)| ca.may_sign()))
            .find(|(ca, ..)| chain.as_ref().is_none_or(|c| c.leaf().is_signed_by(ca)))
            .and_then(|&(ca, key, _)| Root::new(ca.clone(), key.clone()).ok());
        if chain.is_none() && signer.is_none() {
            let unpaired = pairs.is_empty();
            return Err(if unpaired { IssuedError::Mismatch } else { IssuedError::Nameless });
        }
        let sent = chain.as_ref().map_or(&[][..], Chain::certificates);
        let is_anchor = |c: &&Certificate| !sent.contains(c) || c.is_signed_by(c);
        let all = files.iter().flat_map(|file| file.iter());
        let anchors = all.filter(is_anchor).cloned().collect();
        Ok(Self { chain, signer, anchors })
    }
}
