//! One X.509 certificate, parsed once and cheap to clone.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use x509_parser::oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA};
use x509_parser::prelude::*;

use super::error::Error;
use crate::text::one_line;

/// The first 128 bits of a SHA-256 digest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; 16]);

impl Fingerprint {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut prefix = [0; 16];
        prefix.copy_from_slice(&digest(&SHA256, bytes).as_ref()[..16]);
        Self(prefix)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An X.509 certificate. Two are equal when their bytes are.
#[derive(Clone)]
pub struct Certificate(pub(super) Arc<Fields>);

pub(super) struct Fields {
    der: Vec<u8>,
    id: Fingerprint,
    raw_subject: Vec<u8>,
    raw_issuer: Vec<u8>,
    subject: String,
    unit: Option<String>,
    pub common_name: Option<String>,
    not_before: Timestamp,
    not_after: Timestamp,
    issuer: String,
    pub public_key: Vec<u8>,
    key_info: Vec<u8>,
    pub names: Vec<Name>,
    pub is_ca: bool,
    pub may_sign: bool,
    pub max_path_len: Option<u32>,
    pub may_serve: bool,
    pub may_call: bool,
    pub permitted_domains: Vec<String>,
    pub excluded_domains: Vec<String>,
    pub unknown_critical_extension: Option<String>,
    /// The issuer's key, once a signature check has passed. The planner asks again and again.
    signer: OnceLock<Vec<u8>>,
}

/// A subject alternative name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Name {
    Dns(String),
    Ip(IpAddr),
}

impl Certificate {
    /// Parses one certificate in DER form.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let (_, x509) =
            X509Certificate::from_der(der).map_err(|e| Error::Certificate(e.to_string()))?;
        let unit = x509.subject().iter_organizational_unit().next();
        // Of several, Go keeps the last.
        let common_name = x509.subject().iter_common_name().last();
        let mut fields = Fields {
            der: der.to_vec(),
            id: Fingerprint::of(der),
            raw_subject: x509.subject().as_raw().to_vec(),
            raw_issuer: x509.issuer().as_raw().to_vec(),
            subject: one_line(&x509.subject().to_string(), 200),
            issuer: one_line(&x509.issuer().to_string(), 200),
            unit: unit.and_then(|unit| unit.as_str().ok()).map(str::to_owned),
            common_name: common_name.and_then(|name| name.as_str().ok()).map(str::to_owned),
            not_before: timestamp(x509.validity().not_before),
            not_after: timestamp(x509.validity().not_after),
            public_key: x509.public_key().subject_public_key.data.to_vec(),
            key_info: x509.public_key().raw.to_vec(),
            names: Vec::new(),
            is_ca: x509.is_ca(),
            // Version 1 has no extensions with which to say so, and Go lets such a root sign.
            may_sign: x509.is_ca() || x509.version() == X509Version::V1,
            max_path_len: None,
            may_serve: true,
            may_call: true,
            permitted_domains: Vec::new(),
            excluded_domains: Vec::new(),
            unknown_critical_extension: None,
            signer: OnceLock::new(),
        };
        for extension in x509.extensions() {
            fields.read(extension);
        }
        Ok(Self(Arc::new(fields)))
    }

    /// The certificate in DER form.
    pub fn der(&self) -> &[u8] {
        &self.0.der
    }

    /// The certificate in PEM form, ending in a newline.
    pub fn to_pem(&self) -> String {
        let config = ::pem::EncodeConfig::new().set_line_ending(::pem::LineEnding::LF);
        ::pem::encode_config(&::pem::Pem::new("CERTIFICATE", self.der()), config)
    }

    /// Its `SubjectPublicKeyInfo`, in DER form.
    pub fn key_info(&self) -> &[u8] {
        &self.0.key_info
    }

    /// The start of its SHA-256 fingerprint.
    pub fn id(&self) -> Fingerprint {
        self.0.id
    }

    /// The subject, on one line.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// The issuer, on one line.
    pub fn issuer(&self) -> &str {
        &self.0.issuer
    }

    /// The first instant at which it is valid.
    pub fn not_before(&self) -> Timestamp {
        self.0.not_before
    }

    /// The last instant at which it is valid.
    pub fn not_after(&self) -> Timestamp {
        self.0.not_after
    }

    /// Whether `now` is within its validity.
    pub fn is_valid_at(&self, now: Timestamp) -> bool {
        (self.not_before()..=self.not_after()).contains(&now)
    }

    /// Whether it is a root that evenkeel made for the Secret `owner`, given as `namespace/name`.
    pub fn is_root_of(&self, owner: &str) -> bool {
        self.owner() == Some(owner)
    }

    /// The Secret that it is a root of, as `namespace/name`, if evenkeel made it.
    pub fn owner(&self) -> Option<&str> {
        self.0.unit.as_deref().filter(|_| self.is_self_issued())
    }

    /// Whether its issuer has its own name, as a root's has.
    pub fn is_self_issued(&self) -> bool {
        self.0.raw_subject == self.0.raw_issuer
    }

    /// Its DNS names and IP addresses.
    pub fn hosts(&self) -> impl Iterator<Item = String> {
        self.0.names.iter().map(Name::to_string)
    }

    pub(crate) fn has_names(&self) -> bool {
        !self.0.names.is_empty()
    }

    pub(crate) fn may_sign(&self) -> bool {
        self.0.may_sign
    }

    pub(super) fn names_as_issuer(&self, issuer: &Self) -> bool {
        self.0.raw_issuer == issuer.0.raw_subject
    }

    pub(crate) fn is_signed_by(&self, issuer: &Self) -> bool {
        if !self.names_as_issuer(issuer) {
            return false;
        }
        if let Some(signer) = self.0.signer.get() {
            return *signer == issuer.0.public_key;
        }
        let (Ok((_, child)), Ok((_, parent))) =
            (X509Certificate::from_der(self.der()), X509Certificate::from_der(issuer.der()))
        else {
            return false;
        };
        let algorithm = &child.signature_algorithm.algorithm;
        let sha1 = [OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(algorithm);
        let signed = !sha1 && child.verify_signature(Some(parent.public_key())).is_ok();
        if signed {
            self.0.signer.get_or_init(|| issuer.0.public_key.clone());
        }
        signed
    }
}

impl Fields {
    fn read(&mut self, extension: &X509Extension<'_>) {
        match extension.parsed_extension() {
            ParsedExtension::SubjectAlternativeName(san) => {
                self.names = san.general_names.iter().filter_map(Name::read).collect();
            }
            ParsedExtension::BasicConstraints(basic) => {
                self.max_path_len = basic.path_len_constraint;
            }
            ParsedExtension::KeyUsage(usage) => {
                self.may_sign &= usage.flags == 0 || usage.key_cert_sign();
            }
            ParsedExtension::ExtendedKeyUsage(usage) => {
                self.may_serve = usage.any || usage.server_auth;
                self.may_call = usage.any || usage.client_auth;
            }
            ParsedExtension::NameConstraints(constraints) => {
                self.permitted_domains = domains(constraints.permitted_subtrees.as_deref());
                self.excluded_domains = domains(constraints.excluded_subtrees.as_deref());
            }
            ParsedExtension::UnsupportedExtension { oid } if extension.critical => {
                self.unknown_critical_extension = Some(oid.to_id_string());
            }
            _ => {}
        }
    }
}

impl Name {
    fn read(name: &GeneralName<'_>) -> Option<Self> {
        match *name {
            GeneralName::DNSName(dns) => Some(Self::Dns(dns.to_ascii_lowercase())),
            GeneralName::IPAddress(octets) => {
                let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
                let v6 = <[u8; 16]>::try_from(octets).map(IpAddr::from);
                v4.or(v6).ok().map(Self::Ip)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dns(name) => f.write_str(&one_line(name, 253)),
            Self::Ip(address) => address.fmt(f),
        }
    }
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Certificate {}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Certificate({}, {})", self.id(), self.subject())
    }
}

fn domains(subtrees: Option<&[GeneralSubtree<'_>]>) -> Vec<String> {
    let domain = |subtree: &GeneralSubtree<'_>| match subtree.base {
        GeneralName::DNSName(dns) => Some(dns.to_ascii_lowercase()),
        _ => None,
    };
    subtrees.into_iter().flatten().filter_map(domain).collect()
}

/// "Never expires" is written as the last second of 9999, a day past what `Timestamp` holds.
fn timestamp(time: ASN1Time) -> Timestamp {
    Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
}
