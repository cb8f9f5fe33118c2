//! A chain, as rustls takes it.

use evenkeel_core::pki::Chain;
use rustls::crypto::aws_lc_rs;
use rustls::sign::CertifiedKey;

pub(super) fn certified(chain: &Chain) -> Result<CertifiedKey, rustls::Error> {
    let key = aws_lc_rs::sign::any_supported_type(&chain.key().expose_der())?;
    let certificates = chain.certificates().iter().map(|it| it.der().to_vec().into());
    Ok(CertifiedKey::new(certificates.collect(), key))
}
