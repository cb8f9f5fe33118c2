//! A private key that never shows itself in `Debug` output or an error.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use rcgen::KeyPair;
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;

use super::certificate::Certificate;
use super::error::Error;

/// A private key, cheap to clone.
#[derive(Clone)]
pub struct PrivateKey(Arc<(KeyPair, PrivateKeyDer<'static>)>);

impl PrivateKey {
    /// Reads the first key in `pem`: PKCS#8, PKCS#1 or SEC1.
    pub fn from_pem(pem: &[u8]) -> Result<Self, Error> {
        Self::from_der(PrivateKeyDer::from_pem_slice(pem).map_err(|_| Error::Key)?)
    }

    /// The key in DER form, for the TLS stack.
    pub fn expose_der(&self) -> PrivateKeyDer<'static> {
        self.0.1.clone_key()
    }

    /// The key in PEM form, for storage.
    pub fn expose_pem(&self) -> String {
        let label = match self.0.1 {
            PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
            PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
            _ => "PRIVATE KEY",
        };
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new(label, self.0.1.secret_der()), config)
    }

    /// The same key in the form SEC1. It must be one that evenkeel has made.
    pub(crate) fn to_sec1(&self) -> Result<Self, Error> {
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, self.0.1.secret_der());
        let sec1: EcPrivateKeyRfc5915Der<'_> =
            pair.map_err(|_| Error::Key)?.private_key().as_der().map_err(|_| Error::Key)?;
        Self::from_der(PrivateKeyDer::Sec1(sec1.as_ref().to_vec().into()))
    }

    fn from_der(der: PrivateKeyDer<'static>) -> Result<Self, Error> {
        let pair = KeyPair::try_from(&der).map_err(|_| Error::Key)?;
        Ok(Self(Arc::new((pair, der))))
    }

    pub(crate) fn belongs_to(&self, certificate: &Certificate) -> bool {
        self.pair().public_key_raw() == certificate.0.public_key
    }

    pub(super) fn generate() -> Result<Self, Error> {
        let pair = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let der = PrivateKeyDer::Pkcs8(pair.serialize_der().into());
        Ok(Self(Arc::new((pair, der))))
    }

    pub(super) fn pair(&self) -> &KeyPair {
        &self.0.0
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PrivateKey(..)")
    }
}
