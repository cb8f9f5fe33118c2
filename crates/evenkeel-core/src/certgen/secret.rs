//! The certificate in the Secret, in the form that kube-webhook-certgen gives it.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;

use crate::pki::{self, Bundle, Certificate, Root, VerifyError};
use crate::text::one_line;

/// Nothing runs between two upgrades of a chart, so nothing could renew a shorter one in time.
const LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Pods that still serve an old certificate need its CA.
const OLD_CAS_KEPT: usize = 3;

const MOST_HOSTS: usize = 1000;

/// The DNS names and IP addresses that a certificate must have. There is at least one.
#[derive(Debug, Clone)]
pub struct Hosts(Vec<String>);

/// A list that no certificate can be made for.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum BadHosts {
    #[error("expected 1 to {MOST_HOSTS} DNS names or IP addresses, with commas between them")]
    Count,
    #[error(
        "{0:?} is no DNS name or IP address: leave out any port, and define any variable in it"
    )]
    Name(String),
}

impl FromStr for Hosts {
    type Err = BadHosts;

    /// A template often leaves spaces, or a comma at the end.
    fn from_str(list: &str) -> Result<Self, BadHosts> {
        let hosts = list.split(',').map(|host| host.trim().trim_end_matches('.'));
        let hosts = Vec::from_iter(hosts.filter(|host| !host.is_empty()).map(str::to_owned));
        if let Some(host) = hosts.iter().find(|host| !is_host(host)) {
            return Err(BadHosts::Name(one_line(host, 253)));
        }
        (1..=MOST_HOSTS).contains(&hosts.len()).then_some(Self(hosts)).ok_or(BadHosts::Count)
    }
}

impl Hosts {
    /// Whether `host` is one of them, or within a wildcard.
    pub(super) fn cover(&self, host: &str) -> bool {
        let domain = host.split_once('.').map(|(_, domain)| domain);
        self.0.iter().any(|own| match own.strip_prefix("*.").zip(domain) {
            Some((own, domain)) => own.eq_ignore_ascii_case(domain),
            None => own.eq_ignore_ascii_case(host),
        })
    }

    /// Those by which the API server calls a Service. With none, it must call one of the others.
    fn called(&self) -> Vec<&String> {
        let services = Vec::from_iter(self.0.iter().filter(|host| host.ends_with(".svc")));
        if services.is_empty() { self.0.iter().collect() } else { services }
    }

    /// These, and the names of the `old` certificate.
    fn with_those_of(&self, old: &Stored) -> Self {
        let mut names = self.0.clone();
        for name in old.chain.iter().take(1).flat_map(Certificate::hosts).take(MOST_HOSTS) {
            if !name.is_empty() && is_host(&name) && !names.contains(&name) {
                names.push(name);
            }
        }
        Self(names)
    }
}

fn is_host(host: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.*".contains(c);
    host.parse::<IpAddr>().is_ok() || (host.len() <= 253 && host.chars().all(is_allowed))
}

/// The certificates in a Secret.
#[derive(Debug, Default)]
pub struct Stored {
    /// The server's, and any sent after it.
    pub chain: Bundle,
    /// What goes into bundles.
    pub ca: Bundle,
}

/// Whether a certificate that exists will do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    /// The API server would take it for every host.
    Sound,
    /// It lacks a host, but works for one that the API server calls. Certgen made it, and may renew it.
    Incomplete(VerifyError),
    /// The same, but someone else made it. So it stays.
    Supplied(VerifyError),
    /// No call can succeed, since it has expired or has the wrong names, or certgen's own is damaged.
    Outdated(VerifyError),
    /// Someone else's, which fails a Service's calls. It may work under another bundle, or for another host.
    Untrusted(VerifyError),
    /// It cannot be judged: it is under another key of the Secret, or a clock is wrong.
    Doubtful(VerifyError),
}

impl Stored {
    /// How it does for `hosts`.
    pub fn condition(&self, hosts: &Hosts, now: Timestamp) -> Condition {
        let verify = |host: &String| pki::verify(&self.chain, &self.ca, host, now);
        let Err(flaw) = hosts.0.iter().try_for_each(verify) else { return Condition::Sound };
        let failures = hosts.called().into_iter().map(|host| verify(host).err());
        let Some(failures) = failures.collect::<Option<Vec<_>>>() else {
            let is_ours = self.is_certgens();
            return if is_ours { Condition::Incomplete(flaw) } else { Condition::Supplied(flaw) };
        };
        // A host that it does have says more than one that it lacks.
        let is_lacking = |error: &VerifyError| matches!(error, VerifyError::WrongName { .. });
        let error = failures.into_iter().min_by_key(is_lacking).unwrap_or(flaw);
        match error {
            VerifyError::NoCertificate | VerifyError::NotYetValid { .. } => {
                Condition::Doubtful(error)
            }
            // A webhook may call that host by its URL.
            _ if !self.is_certgens() && hosts.0.iter().any(|host| verify(host).is_ok()) => {
                Condition::Untrusted(error)
            }
            VerifyError::WrongName { .. }
            | VerifyError::NoNames { .. }
            | VerifyError::Expired { .. } => Condition::Outdated(error),
            _ if self.is_certgens() => Condition::Outdated(error),
            _ => Condition::Untrusted(error),
        }
    }

    /// The hosts whose webhooks a renewal may write: those that this run or an earlier one was given.
    /// Someone else's CA and names may be other teams' too.
    pub fn hosts_in_charge(&self, hosts: &Hosts) -> Hosts {
        if self.is_certgens() { hosts.with_those_of(self) } else { hosts.clone() }
    }

    /// Whether evenkeel's certgen or kube-webhook-certgen made it. Each gives its CAs a name of its
    /// own, which unlike a Secret's metadata cannot outlast the certificate.
    fn is_certgens(&self) -> bool {
        let mut issuers = self.chain.iter().take(1).map(Certificate::issuer);
        issuers.any(|issuer| issuer == "O=nil1" || issuer.starts_with("CN=evenkeel root "))
    }
}

/// A new certificate. The key of its CA is gone.
pub struct Issued {
    /// Its CA, and then the old ones.
    pub ca: Bundle,
    /// In PEM form.
    pub certificate: String,
    /// In PEM form.
    pub key: String,
}

impl Issued {
    /// Makes one for `hosts`. It has the `old` one's names too, which the running release may need.
    pub fn new(hosts: &Hosts, old: &Stored, now: Timestamp) -> Result<Self, pki::Error> {
        let root = Root::without_owner(now, LIFETIME)?;
        let chain = root.issue(&hosts.with_those_of(old).0, now, LIFETIME)?;
        let is_in_use =
            |ca: &&Certificate| old.chain.iter().any(|it| it == *ca || it.is_signed_by(ca));
        let mut ca = Bundle::from_iter([root.certificate().clone()]);
        ca.extend(old.ca.iter().filter(is_in_use).chain(old.ca.iter().take(OLD_CAS_KEPT)).cloned());
        let (certificate, key) = (chain.leaf().to_pem(), chain.key().to_sec1()?.expose_pem());
        Ok(Self { ca, certificate, key })
    }
}
