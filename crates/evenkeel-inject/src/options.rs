//! What the user asks of an injection.

use std::str::FromStr;

use evenkeel_core::text::{is_dns_label, is_dns_subdomain};
use evenkeel_objects::{Installer, Workload};

use crate::mode::Mode;
use crate::policy::Policy;
use crate::tuning::Tuning;

/// The flags of `evenkeel inject`.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the command's help describes each")]
pub struct Options {
    pub image: String,
    pub mode: Mode,
    pub namespace: Option<String>,
    pub services: Vec<NamedService>,
    pub secrets: Vec<NamedSecret>,
    pub plain_http: bool,
    pub cert_volume: Option<String>,
    pub keep_issuer: bool,
    pub rotation_off: bool,
    pub client_auth: bool,
    pub client_names: Vec<String>,
    pub port: Option<u16>,
    pub health_port: Option<u16>,
    pub tuning: Tuning,
    pub policy: Policy,
    /// What applies the result. Under kustomize, that is not known.
    pub installer: Option<Installer>,
}

impl Options {
    /// What the flags and the policy choose for a workload in `namespace`. Its annotations overrule that.
    pub(crate) fn chosen_for(&self, workload: &Workload<'_>, namespace: &str) -> Tuning {
        let mut tuning = self.tuning.clone();
        self.policy.apply(&mut tuning, workload.runner, namespace);
        tuning
    }

    /// Helm keeps `crds/` out of reach, brings charts with no webhook, and shows only warnings.
    pub(crate) fn is_for_helm(&self) -> bool {
        self.installer == Some(Installer::Helm)
    }
}

/// The Service of webhooks that are registered at run time: `NAME[:PORT]`.
#[derive(Debug, Clone)]
pub struct NamedService {
    pub(crate) name: String,
    pub(crate) port: Option<u16>,
}

/// The Secret with an application's certificate: `[SERVICE=]NAME`.
#[derive(Debug, Clone)]
pub struct NamedSecret {
    pub(crate) service: Option<String>,
    pub(crate) name: String,
}

/// Says what was expected.
#[derive(Debug, thiserror::Error)]
#[error("expected {0}")]
pub struct BadName(&'static str);

impl FromStr for NamedService {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        let (name, port) = match text.split_once(':') {
            Some((name, port)) => (name, port.parse().map(Some)),
            None => (text, Ok(None)),
        };
        match port {
            Ok(port) if is_dns_label(name) => Ok(Self { name: name.into(), port }),
            _ => Err(BadName("a Service's name, as in hook or hook:443. Its namespace goes in -n")),
        }
    }
}

impl FromStr for NamedSecret {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        let (service, name) = match text.split_once('=') {
            Some((service, name)) => (Some(service), name),
            None => (None, text),
        };
        if !is_dns_subdomain(name) || !service.is_none_or(is_dns_label) {
            return Err(BadName(
                "a Secret's name, as in hook-tls, or with its Service's: hook=hook-tls",
            ));
        }
        Ok(Self { service: service.map(str::to_owned), name: name.into() })
    }
}
