//! Certificates and Secrets in the forms that other tools leave behind.

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_RSA_SHA256, SignatureAlgorithm,
};
use x509_parser::der_parser::parse_der;

/// The name that the API server checks for.
pub const HOST: &str = "widget-operator.widgets.svc";

/// A tool, by the layout of its Secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "named for the tools")]
pub enum Layout {
    CertController,
    Knative,
    Certgen,
    Olm,
    CertManager,
    CertManagerWebhook,
    ServiceCa,
    SelfSigned,
}

/// What a tool has written.
pub struct Issue {
    /// Its Secret's data.
    pub secret: Vec<(&'static str, String)>,
    /// Its `caBundle`.
    pub bundle: String,
    /// What its pods serve: the chain and the key.
    pub served: (String, String),
}

impl Layout {
    /// Every layout.
    pub const ALL: [Self; 8] = [
        Self::CertController,
        Self::Knative,
        Self::Certgen,
        Self::Olm,
        Self::CertManager,
        Self::CertManagerWebhook,
        Self::ServiceCa,
        Self::SelfSigned,
    ];

    /// A new CA and leaf, stored as the tool stores them.
    pub fn issue(self) -> Result<Issue> {
        let (algorithm, form): (&SignatureAlgorithm, fn(&KeyPair) -> Result<String>) = match self {
            Self::CertController | Self::ServiceCa | Self::SelfSigned => (&PKCS_RSA_SHA256, pkcs1),
            Self::Certgen | Self::Olm => (&PKCS_ECDSA_P256_SHA256, sec1),
            Self::Knative | Self::CertManager => (&PKCS_ECDSA_P256_SHA256, pkcs8),
            Self::CertManagerWebhook => (&PKCS_ECDSA_P384_SHA384, pkcs8),
        };
        let mut authority = named("CA", &[])?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let mut leaf = named(HOST, &[HOST])?;
        match self {
            // These two give the CA the leaf's names, and the second its subject too.
            Self::CertController => authority.subject_alt_names = leaf.subject_alt_names.clone(),
            Self::Knative => {
                authority.subject_alt_names = leaf.subject_alt_names.clone();
                authority.distinguished_name = leaf.distinguished_name.clone();
            }
            Self::Certgen => leaf.is_ca = IsCa::Ca(BasicConstraints::Unconstrained),
            _ => {}
        }
        let ca = CertifiedIssuer::self_signed(authority, KeyPair::generate_for(algorithm)?)?;
        let leaf_key = KeyPair::generate_for(algorithm)?;
        let (crt, bundle) = match self {
            Self::SelfSigned => leaf.self_signed(&leaf_key).map(|own| (own.pem(), own.pem()))?,
            _ => (leaf.signed_by(&leaf_key, &ca)?.pem(), ca.pem()),
        };
        let (key, ca_key) = (form(&leaf_key)?, form(ca.key())?);
        let (served, ca) = ((crt.clone(), key.clone()), bundle.clone());
        let secret = match self {
            Self::CertController => {
                vec![("tls.crt", crt), ("tls.key", key), ("ca.crt", ca), ("ca.key", ca_key)]
            }
            Self::Knative => {
                vec![("server-cert.pem", crt), ("server-key.pem", key), ("ca-cert.pem", ca)]
            }
            Self::Certgen => vec![("cert", crt), ("key", key), ("ca", ca)],
            Self::Olm => vec![("tls.crt", crt), ("tls.key", key), ("olmCAKey", ca)],
            Self::CertManager => vec![("tls.crt", crt), ("tls.key", key), ("ca.crt", ca)],
            Self::CertManagerWebhook => {
                vec![("tls.crt", ca.clone()), ("tls.key", ca_key), ("ca.crt", ca)]
            }
            Self::ServiceCa => vec![("tls.crt", crt + &ca), ("tls.key", key)],
            Self::SelfSigned => {
                vec![("tls.crt", crt), ("tls.key", key), ("note", "placeholder".into())]
            }
        };
        Ok(Issue { secret, bundle, served })
    }
}

/// Parameters for a certificate with this common name and these DNS names.
pub fn named(common_name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params =
        CertificateParams::new(hosts.iter().map(|&host| host.to_owned()).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}

fn pkcs8(key: &KeyPair) -> Result<String> {
    Ok(key.serialize_pem())
}

/// The last member of a PKCS#8 RSA key is the key in PKCS#1.
fn pkcs1(key: &KeyPair) -> Result<String> {
    let (_, wrapper) = parse_der(key.serialized_der())?;
    let inner = wrapper.as_sequence()?.get(2).context("the key is not PKCS#8")?.as_slice()?;
    Ok(pem::encode(&pem::Pem::new("RSA PRIVATE KEY", inner)))
}

fn sec1(key: &KeyPair) -> Result<String> {
    use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der};
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
    let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, key.serialized_der())?;
    let der: EcPrivateKeyRfc5915Der<'_> = pair.private_key().as_der()?;
    Ok(pem::encode(&pem::Pem::new("EC PRIVATE KEY", der.as_ref())))
}
