//! The verdict that Go would give on a chain: the API server on a webhook's, and a webhook written
//! in Go on its caller's.
//!
//! webpki is no judge of that: Go accepts a leaf that is flagged as a CA, or is its own anchor, and
//! other tools issue both. Of name constraints, only those on DNS names are applied.

use std::net::IpAddr;

use jiff::Timestamp;

use super::certificate::{Certificate, Fingerprint, Name};
use crate::text::one_line;

/// Go gives up after this many signature checks, which also bounds the work on a hostile chain.
const MAX_SIGNATURE_CHECKS: usize = 100;

const NO_CA: &str = "is not a CA that may sign certificates";

/// Why a chain would be refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum VerifyError {
    #[error("no certificate was presented")]
    NoCertificate,
    #[error("the bundle holds no certificate")]
    NoRoots,
    #[error("the certificate is for [{}], not for {wanted}", offered.join(", "))]
    WrongName { wanted: String, offered: Vec<String> },
    #[error(
        "the certificate {subject} has no subjectAltName, and its Common Name does not count: it \
         needs {wanted} there"
    )]
    NoNames { subject: String, wanted: String },
    #[error("{subject} expired at {not_after}")]
    Expired { subject: String, not_before: Timestamp, not_after: Timestamp },
    #[error("{subject} is not valid yet: it starts at {not_before}, so a clock may be wrong")]
    NotYetValid { subject: String, not_before: Timestamp },
    #[error("{subject} {flaw}")]
    Unfit { subject: String, flaw: String },
    #[error("the issuer {issuer} is not among the roots [{}]", roots.join("; "))]
    UnknownIssuer { issuer: String, roots: Vec<String> },
    #[error(
        "the bundle's CA has the name of the issuer, {issuer}, but another key, as when a CA is made \
         afresh (SHA-256: the bundle's {in_bundle}, the last one served {served})"
    )]
    OtherKey { issuer: String, in_bundle: Fingerprint, served: Fingerprint },
}

/// What every certificate on a path must be meant for.
#[derive(Clone, Copy)]
enum Usage {
    Server,
    Client,
}

/// Checks `chain`, leaf first, for `host` under `roots`.
pub fn verify(
    chain: &[Certificate],
    roots: &[Certificate],
    host: &str,
    now: Timestamp,
) -> Result<(), VerifyError> {
    let (leaf, intermediates) = chain.split_first().ok_or(VerifyError::NoCertificate)?;
    if roots.is_empty() {
        return Err(VerifyError::NoRoots);
    }
    check_usable(leaf, Usage::Server, now)?;
    if !leaf.has_names() {
        return Err(VerifyError::NoNames { subject: leaf.subject().into(), wanted: host.into() });
    }
    if !leaf.0.names.iter().any(|name| covers(name, host)) {
        return Err(VerifyError::WrongName {
            wanted: host.to_owned(),
            offered: leaf.0.names.iter().map(Name::to_string).collect(),
        });
    }
    check_path(leaf, intermediates, roots, Usage::Server, now)
}

/// Checks a caller's `chain` under `roots`. Unless `names` is empty, one of them must be the leaf's
/// Common Name, or one of its DNS names.
pub fn verify_client(
    chain: &[Certificate],
    roots: &[Certificate],
    names: &[String],
    now: Timestamp,
) -> Result<(), VerifyError> {
    let (leaf, intermediates) = chain.split_first().ok_or(VerifyError::NoCertificate)?;
    check_usable(leaf, Usage::Client, now)?;
    check_path(leaf, intermediates, roots, Usage::Client, now)?;
    let is_its = |name: &String| {
        leaf.0.common_name.as_ref() == Some(name)
            || leaf.0.names.contains(&Name::Dns(name.to_ascii_lowercase()))
    };
    if names.is_empty() || names.iter().any(is_its) {
        return Ok(());
    }
    let common_name = leaf.0.common_name.iter().map(|name| one_line(name, 200));
    Err(VerifyError::WrongName {
        wanted: names.join(" or "),
        offered: common_name.chain(leaf.0.names.iter().map(Name::to_string)).collect(),
    })
}

fn check_path(
    leaf: &Certificate,
    intermediates: &[Certificate],
    roots: &[Certificate],
    usage: Usage,
    now: Timestamp,
) -> Result<(), VerifyError> {
    let mut search = Search {
        roots,
        intermediates,
        usage,
        now,
        path: vec![leaf],
        checks_left: MAX_SIGNATURE_CHECKS,
        near_miss: None,
    };
    if roots.contains(leaf) || search.reaches_a_root_from(leaf) {
        return Ok(());
    }
    Err(search.near_miss.unwrap_or_else(|| no_issuer(leaf, intermediates, roots)))
}

fn no_issuer(
    leaf: &Certificate,
    intermediates: &[Certificate],
    roots: &[Certificate],
) -> VerifyError {
    let last = intermediates.last().unwrap_or(leaf);
    let namesake = |root: &&Certificate| last.names_as_issuer(root) && !last.is_signed_by(root);
    match roots.iter().find(namesake) {
        Some(root) => VerifyError::OtherKey {
            issuer: last.issuer().to_owned(),
            in_bundle: root.id(),
            served: last.id(),
        },
        None => VerifyError::UnknownIssuer {
            issuer: leaf.issuer().to_owned(),
            roots: roots.iter().take(8).map(|root| root.subject().to_owned()).collect(),
        },
    }
}

/// The last instant at which `chain` passes [`verify`], by its longest-lived path.
pub fn trusted_until(
    chain: &[Certificate],
    roots: &[Certificate],
    host: &str,
) -> Option<Timestamp> {
    let ends = chain.iter().chain(roots).map(Certificate::not_after);
    ends.filter(|&end| verify(chain, roots, host, end).is_ok()).max()
}

/// A depth-first search for any valid path.
struct Search<'a> {
    roots: &'a [Certificate],
    intermediates: &'a [Certificate],
    usage: Usage,
    now: Timestamp,
    path: Vec<&'a Certificate>,
    checks_left: usize,
    /// The first true issuer that was refused, which explains more than "unknown issuer".
    near_miss: Option<VerifyError>,
}

impl<'a> Search<'a> {
    fn reaches_a_root_from(&mut self, child: &'a Certificate) -> bool {
        let (roots, intermediates) = (self.roots, self.intermediates);
        if roots.iter().any(|root| self.vouches(root, child)) {
            return true;
        }
        intermediates.iter().any(|parent| {
            if !self.vouches(parent, child) {
                return false;
            }
            // Only a root may sign without saying that it is a CA.
            if let (false, Err(flaw)) = (parent.0.is_ca, unfit(parent, NO_CA)) {
                self.near_miss.get_or_insert(flaw);
                return false;
            }
            self.path.push(parent);
            let found = self.reaches_a_root_from(parent);
            self.path.pop();
            found
        })
    }

    fn vouches(&mut self, parent: &Certificate, child: &Certificate) -> bool {
        if self.checks_left == 0 || !child.names_as_issuer(parent) || self.path.contains(&parent) {
            return false;
        }
        self.checks_left -= 1;
        if !child.is_signed_by(parent) {
            return false;
        }
        let fit = check_usable(parent, self.usage, self.now);
        let fit = fit.and_then(|()| check_issuer(parent, &self.path));
        fit.map_err(|e| self.near_miss.get_or_insert(e)).is_ok()
    }
}

fn check_usable(
    certificate: &Certificate,
    usage: Usage,
    now: Timestamp,
) -> Result<(), VerifyError> {
    if now < certificate.not_before() {
        return Err(VerifyError::NotYetValid {
            subject: certificate.subject().to_owned(),
            not_before: certificate.not_before(),
        });
    }
    if !certificate.is_valid_at(now) {
        return Err(VerifyError::Expired {
            subject: certificate.subject().to_owned(),
            not_before: certificate.not_before(),
            not_after: certificate.not_after(),
        });
    }
    if let Some(oid) = &certificate.0.unknown_critical_extension {
        return unfit(certificate, &format!("has the unknown critical extension {oid}"));
    }
    match usage {
        Usage::Server if !certificate.0.may_serve => {
            unfit(certificate, "is not for server authentication")
        }
        Usage::Client if !certificate.0.may_call => {
            unfit(certificate, "is not for client authentication")
        }
        _ => Ok(()),
    }
}

/// `below` is the path from the leaf up to the certificate that `issuer` signed.
fn check_issuer(issuer: &Certificate, below: &[&Certificate]) -> Result<(), VerifyError> {
    let fields = &issuer.0;
    if !fields.may_sign {
        return unfit(issuer, NO_CA);
    }
    if (fields.max_path_len).is_some_and(|max| below.len() - 1 > max as usize) {
        return unfit(issuer, "allows fewer intermediates than the chain has");
    }
    for name in below.iter().flat_map(|certificate| &certificate.0.names) {
        let Name::Dns(name) = name else { continue };
        let within = |domains: &[String]| domains.iter().any(|domain| is_under(name, domain));
        let permitted = fields.permitted_domains.is_empty() || within(&fields.permitted_domains);
        if !permitted || within(&fields.excluded_domains) {
            return unfit(issuer, "has name constraints that the leaf breaks");
        }
    }
    Ok(())
}

fn unfit(certificate: &Certificate, flaw: &str) -> Result<(), VerifyError> {
    Err(VerifyError::Unfit { subject: certificate.subject().to_owned(), flaw: flaw.to_owned() })
}

fn covers(name: &Name, host: &str) -> bool {
    match (name, host.parse::<IpAddr>()) {
        (Name::Ip(offered), Ok(wanted)) => offered.to_canonical() == wanted.to_canonical(),
        (Name::Dns(pattern), Err(_)) => {
            let host = host.strip_suffix('.').unwrap_or(host);
            match (pattern.strip_prefix("*."), host.split_once('.')) {
                (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
                _ => pattern.eq_ignore_ascii_case(host),
            }
        }
        _ => false,
    }
}

fn is_under(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| {
        domain.is_empty() || domain.starts_with('.') || rest.is_empty() || rest.ends_with('.')
    })
}
