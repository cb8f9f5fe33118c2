//! A certificate authority: makes roots, cross-signs them and issues leaves.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyUsagePurpose, SerialNumber,
};
use time::OffsetDateTime;

use super::certificate::{Certificate, Fingerprint};
use super::chain::Chain;
use super::error::Error;
use super::key::PrivateKey;
use crate::text::is_dns_subdomain;

/// How long before its making a certificate starts to be valid. The API server allows no clock
/// skew of its own.
pub const BACKDATE: Duration = Duration::from_secs(3600);

/// A CA certificate with its key.
#[derive(Debug, Clone)]
pub struct Root {
    certificate: Certificate,
    key: PrivateKey,
}

impl Root {
    /// Makes a P-256 root for the Secret `owner`, given as `namespace/name`.
    pub fn generate(owner: &str, now: Timestamp, lifetime: Duration) -> Result<Self, Error> {
        let key = PrivateKey::generate()?;
        Self::self_signed(authority(Some(owner), &key)?, key, now, lifetime)
    }

    /// Makes a P-256 root that no replica takes for one of its own.
    pub(crate) fn without_owner(now: Timestamp, lifetime: Duration) -> Result<Self, Error> {
        let key = PrivateKey::generate()?;
        Self::self_signed(authority(None, &key)?, key, now, lifetime)
    }

    /// Pairs `certificate` with `key`. rcgen would sign with a key that doesn't match.
    pub fn new(certificate: Certificate, key: PrivateKey) -> Result<Self, Error> {
        if !key.belongs_to(&certificate) {
            return Err(Error::KeyMismatch(certificate.subject().to_owned()));
        }
        Ok(Self { certificate, key })
    }

    /// The certificate that goes into bundles.
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// The signing key.
    pub fn key(&self) -> &PrivateKey {
        &self.key
    }

    /// Issues a serving certificate for `hosts`, which are DNS names or IP addresses.
    pub fn issue(&self, hosts: &[String], now: Timestamp, life: Duration) -> Result<Chain, Error> {
        self.issue_as(
            leaf("evenkeel replica", hosts, ExtendedKeyUsagePurpose::ServerAuth)?,
            now,
            life,
        )
    }

    /// Issues a client certificate for `name`, which is its Common Name and, if it can be, its DNS name.
    pub fn issue_client(&self, name: &str, now: Timestamp, life: Duration) -> Result<Chain, Error> {
        let hosts = Vec::from_iter(is_dns_subdomain(name).then(|| name.to_owned()));
        self.issue_as(leaf(name, &hosts, ExtendedKeyUsagePurpose::ClientAuth)?, now, life)
    }

    /// Vouches for `successor`, a root made for `owner`. A chain that carries the result verifies
    /// under either root.
    pub fn cross_sign(&self, owner: &str, successor: &Self) -> Result<Certificate, Error> {
        let mut params = authority(Some(owner), &successor.key)?;
        params.not_before = date(successor.certificate.not_before())?;
        params.not_after = date(successor.certificate.not_after())?;
        self.sign(params, &successor.key)
    }

    fn self_signed(
        mut params: CertificateParams,
        key: PrivateKey,
        now: Timestamp,
        lifetime: Duration,
    ) -> Result<Self, Error> {
        set_lifetime(&mut params, now, lifetime)?;
        let certificate = Certificate::from_der(params.self_signed(key.pair())?.der())?;
        Ok(Self { certificate, key })
    }

    fn issue_as(
        &self,
        mut params: CertificateParams,
        now: Timestamp,
        life: Duration,
    ) -> Result<Chain, Error> {
        let key = PrivateKey::generate()?;
        set_lifetime(&mut params, now, life)?;
        Chain::new(self.sign(params, &key)?, key)
    }

    fn sign(&self, mut params: CertificateParams, key: &PrivateKey) -> Result<Certificate, Error> {
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_der(&self.certificate.der().into(), self.key.pair())?;
        Certificate::from_der(params.signed_by(key.pair(), &issuer)?.der())
    }
}

fn leaf(
    name: &str,
    hosts: &[String],
    usage: ExtendedKeyUsagePurpose,
) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(random_serial()?);
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![usage];
    Ok(params)
}

/// A root and its cross-signed copies share these fields. There is no path length limit, which
/// would keep the root from vouching for its successor.
fn authority(owner: Option<&str>, key: &PrivateKey) -> Result<CertificateParams, Error> {
    let key_id = Fingerprint::of(key.pair().public_key_raw()).to_string();
    let mut name = DistinguishedName::new();
    if let Some(owner) = owner {
        name.push(DnType::OrganizationalUnitName, owner);
    }
    name.push(DnType::CommonName, format!("evenkeel root {key_id:.12}"));
    let mut params = CertificateParams::default();
    params.distinguished_name = name;
    params.serial_number = Some(random_serial()?);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(params)
}

/// rcgen's default serial is a hash of the key, which a root shares with its cross-signed copies.
fn random_serial() -> Result<SerialNumber, Error> {
    let mut serial = [0; 16];
    aws_lc_rs::rand::fill(&mut serial).map_err(|_| Error::Issue("no randomness".into()))?;
    serial[0] = serial[0] & 0x7f | 0x40;
    Ok(SerialNumber::from_slice(&serial))
}

fn set_lifetime(
    params: &mut CertificateParams,
    now: Timestamp,
    life: Duration,
) -> Result<(), Error> {
    let out_of_range = |error: jiff::Error| Error::Issue(error.to_string());
    params.not_before = date(now.checked_sub(BACKDATE).map_err(out_of_range)?)?;
    params.not_after = date(now.checked_add(life).map_err(out_of_range)?)?;
    Ok(())
}

fn date(time: Timestamp) -> Result<OffsetDateTime, Error> {
    OffsetDateTime::from_unix_timestamp(time.as_second()).map_err(|e| Error::Issue(e.to_string()))
}
