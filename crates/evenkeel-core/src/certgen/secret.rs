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
    /// It lacks a name, but none by which the API server calls a Service. So it may be in use.
    Incomplete(VerifyError),
    /// It has expired, or lacks a name that calls may need.
    Outdated(VerifyError),
    /// It fails in a way that suggests that someone else made it, or that a clock is wrong.
    Doubtful(VerifyError),
}

impl Stored {
    /// How it does for `hosts`.
    pub fn condition(&self, hosts: &Hosts, now: Timestamp) -> Condition {
        let verify = |host: &String| pki::verify(&self.chain, &self.ca, host, now);
        let Err(error) = hosts.0.iter().try_for_each(verify) else { return Condition::Sound };
        let services = Vec::from_iter(hosts.0.iter().filter(|host| host.ends_with(".svc")));
        let serves = !services.is_empty() && services.into_iter().all(|it| verify(it).is_ok());
        match error {
            VerifyError::WrongName { .. } if serves => Condition::Incomplete(error),
            VerifyError::WrongName { .. }
            | VerifyError::NoNames { .. }
            | VerifyError::Expired { .. } => Condition::Outdated(error),
            _ => Condition::Doubtful(error),
        }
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
        let mut names = hosts.0.clone();
        for name in old.chain.iter().take(1).flat_map(Certificate::hosts).take(MOST_HOSTS) {
            if !name.is_empty() && is_host(&name) && !names.contains(&name) {
                names.push(name);
            }
        }
        let root = Root::without_owner(now, LIFETIME)?;
        let chain = root.issue(&names, now, LIFETIME)?;
        let is_in_use =
            |ca: &&Certificate| old.chain.iter().any(|it| it == *ca || it.is_signed_by(ca));
        let mut ca = Bundle::from_iter([root.certificate().clone()]);
        ca.extend(old.ca.iter().filter(is_in_use).chain(old.ca.iter().take(OLD_CAS_KEPT)).cloned());
        let (certificate, key) = (chain.leaf().to_pem(), chain.key().to_sec1()?.expose_pem());
        Ok(Self { ca, certificate, key })
    }
}
