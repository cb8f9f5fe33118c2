//! Configurations and CRDs as the command line names them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_core::text::is_dns_subdomain;

/// A configuration or CRD named on the command line.
#[derive(Debug, Clone)]
pub struct Named {
    kind: Option<TargetKind>,
    name: String,
}

impl Named {
    pub(crate) fn matches(&self, kind: TargetKind, name: &str) -> bool {
        self.name == name && self.kind.is_none_or(|named| named == kind)
    }

    /// The name, for a command that takes only a CRD.
    pub fn of_crd(&self) -> Result<&str> {
        ensure!(self.matches(TargetKind::Crd, &self.name), "name a CRD, as in crd/{}", self.name);
        ensure!(is_dns_subdomain(&self.name), "a CRD cannot be called {:?}", self.name);
        Ok(&self.name)
    }

    /// What it may stand for.
    pub(crate) fn targets(&self) -> impl Iterator<Item = TargetId> {
        let kinds = TargetKind::with_webhooks().filter(|&kind| self.matches(kind, &self.name));
        kinds.map(|kind| TargetId { kind, name: self.name.clone() })
    }
}

impl FromStr for Named {
    type Err = anyhow::Error;

    /// Takes what `kubectl get -o name` prints, and shorter forms.
    fn from_str(text: &str) -> Result<Self> {
        let Some((word, _)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: text.into() });
        };
        ensure!(!word.ends_with(':'), "give a URL with --url");
        let TargetId { kind, name } = text.parse()?;
        ensure!(kind.has_webhooks(), "an APIService has no webhook: name a configuration or CRD");
        Ok(Self { kind: Some(kind), name })
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl From<TargetId> for Named {
    fn from(TargetId { kind, name }: TargetId) -> Self {
        Self { kind: Some(kind), name }
    }
}
