//! One webhook of any type: an entry in a configuration, or a CRD's conversion.

use std::fmt;
use std::sync::Arc;

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::selector::Selector;
use super::{BadInput, Object};
use crate::pki::Bundle;
use crate::trust::TargetKind;

/// A webhook, with the defaults that the API server would give it.
#[derive(Debug, Clone)]
pub struct Webhook {
    /// The configuration or CRD that it is in.
    pub object: Arc<Object>,
    /// Which of those it is.
    pub kind: TargetKind,
    /// Its name. A conversion has the CRD's.
    pub name: String,
    /// Where it is in the object, as a JSON pointer.
    pub pointer: String,
    /// Whether a failed call fails the request.
    pub fails_closed: bool,
    /// How long the API server waits for it.
    pub timeout_seconds: u32,
    pub(super) entry: Entry,
}

/// Where a webhook is called.
#[derive(Debug, Clone, PartialEq)]
pub enum Address<'a> {
    /// At a URL.
    Url(Url),
    /// Through a Service.
    Service(&'a ServiceRef),
}

/// A Service, and the port and path on it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ServiceRef {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    port: Option<u16>,
    path: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Entry {
    name: String,
    client_config: ClientConfig,
    failure_policy: Option<FailurePolicy>,
    timeout_seconds: Option<u32>,
    side_effects: String,
    #[serde(alias = "conversionReviewVersions")]
    admission_review_versions: Vec<String>,
    pub rules: Vec<Rule>,
    pub match_policy: Option<String>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub match_conditions: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
enum FailurePolicy {
    Fail,
    Ignore,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientConfig {
    url: Option<String>,
    service: Option<ServiceRef>,
    ca_bundle: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Rule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub resources: Vec<String>,
    pub operations: Vec<String>,
    pub scope: Option<String>,
}

impl Webhook {
    /// The webhooks in `object`, which for most objects is none.
    pub fn all_in(object: &Arc<Object>) -> Result<Vec<Self>, BadInput> {
        let is_its_kind = |kind: &TargetKind| kind.api() == (object.group(), object.kind());
        let Some(kind) = TargetKind::ALL.into_iter().find(is_its_kind) else {
            return Ok(Vec::new());
        };
        let pointers: Vec<String> = match (kind, object.at("/webhooks")) {
            (TargetKind::Crd, _) if object.text("/spec/conversion/strategy") != "Webhook" => {
                Vec::new()
            }
            (TargetKind::Crd, _) => vec!["/spec/conversion/webhook".into()],
            (_, Value::Null) => Vec::new(),
            (_, Value::Array(entries)) => {
                (0..entries.len()).map(|index| format!("/webhooks/{index}")).collect()
            }
            _ => return Err(object.refuse("/webhooks", "webhooks must be a list")),
        };
        pointers.into_iter().map(|pointer| Self::read(object, kind, pointer)).collect()
    }

    /// Where it is called, or why the API server would refuse that.
    pub fn address(&self) -> Result<Address<'_>, String> {
        match (&self.entry.client_config.url, &self.entry.client_config.service) {
            (Some(url), None) => check_url(url).map(Address::Url),
            (None, Some(service)) => service.check().map(|()| Address::Service(service)),
            _ => Err("clientConfig must have exactly one of url and service".into()),
        }
    }

    /// Its Service, if it is called through one.
    pub fn service(&self) -> Option<&ServiceRef> {
        self.entry.client_config.service.as_ref().filter(|_| self.entry.client_config.url.is_none())
    }

    /// Its `caBundle`. `None` means that it has none, and so the system's roots.
    pub fn bundle(&self) -> Option<Bundle> {
        let text = self.entry.client_config.ca_bundle.replace(['\r', '\n'], "");
        (!text.is_empty())
            .then(|| Bundle::from_pem(&BASE64_STANDARD.decode(text).unwrap_or_default()))
    }

    /// Whether a dry-run review is harmless to it.
    pub fn takes_dry_runs(&self) -> bool {
        self.kind == TargetKind::Crd || self.entry.side_effects.starts_with("None")
    }

    /// The version of review that the API server sends it.
    pub fn review_version(&self) -> &str {
        let mut versions = self.entry.admission_review_versions.iter().map(String::as_str);
        versions.find(|version| ["v1", "v1beta1"].contains(version)).unwrap_or("v1")
    }

    /// The group, version, resource and operation of its first rule.
    pub fn first_rule(&self) -> Option<[&str; 4]> {
        let rule = self.entry.rules.first()?;
        let [group, version, resource, operation] =
            [&rule.api_groups, &rule.api_versions, &rule.resources, &rule.operations];
        Some([group.first()?, version.first()?, resource.first()?, operation.first()?])
    }

    /// The requests that fail while it does, in words.
    pub fn at_stake(&self) -> String {
        if self.kind == TargetKind::Crd {
            return format!("reads and writes of {} that need conversion fail", self.name);
        }
        let rules =
            self.entry.rules.iter().map(|rule| {
                format!("{} of {}", rule.operations.join("/"), rule.resources.join(", "))
            });
        let requests = crate::text::one_line(&rules.collect::<Vec<_>>().join("; "), 200);
        match (requests.is_empty(), self.fails_closed) {
            (true, _) => "nothing is sent to it yet".into(),
            (false, true) => format!("these are refused: {requests}"),
            (false, false) => format!("these are admitted unchecked: {requests}"),
        }
    }

    fn read(object: &Arc<Object>, kind: TargetKind, pointer: String) -> Result<Self, BadInput> {
        let entry = serde_path_to_error::deserialize::<_, Option<Entry>>(object.at(&pointer))
            .map_err(|error| {
                let field = error.path().to_string();
                let place =
                    format!("{pointer}/{}", field.replace(['.', '['], "/").replace(']', ""));
                object
                    .refuse(&place, format!("{field} in {}: {}", object.reference(), error.inner()))
            })?;
        let config = format!("{pointer}/clientConfig");
        if object.file.is_some() && object.at(&config).to_string().contains("{{") {
            return Err(object.refuse(&config, super::manifest::TEMPLATE));
        }
        let entry = entry.unwrap_or_default();
        let (name, beta) = match kind {
            TargetKind::Crd => (object.name().to_owned(), false),
            _ => (entry.name.clone(), object.text("/apiVersion").ends_with("v1beta1")),
        };
        Ok(Self {
            fails_closed: entry
                .failure_policy
                .map_or(!beta, |policy| policy == FailurePolicy::Fail),
            timeout_seconds: entry.timeout_seconds.unwrap_or(if beta || kind == TargetKind::Crd {
                30
            } else {
                10
            }),
            object: object.clone(),
            kind,
            name,
            pointer,
            entry,
        })
    }
}

impl Serialize for Webhook {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Not as it was written, since an invalid one may hold a password.
        let url = self.entry.client_config.url.as_ref().and_then(|url| check_url(url).ok());
        let summary = serde_json::json!({
            "object": self.object.reference(),
            "name": self.name,
            "type": self.kind.webhook_type(),
            "failurePolicy": if self.fails_closed { "Fail" } else { "Ignore" },
            "service": self.service().map(ServiceRef::to_string),
            "url": url.map(String::from),
            "file": self.object.file.as_deref(),
            "line": self.object.line_of(&self.pointer),
        });
        summary.serialize(serializer)
    }
}

impl ServiceRef {
    /// The Service's port.
    pub fn port(&self) -> u16 {
        self.port.unwrap_or(443)
    }

    /// The URL path.
    pub fn path(&self) -> &str {
        if self.path.is_empty() { "/" } else { &self.path }
    }

    /// The name that the certificate must have.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    fn check(&self) -> Result<(), String> {
        if self.name.is_empty() || self.namespace.is_empty() {
            return Err("the service needs both a name and a namespace".into());
        }
        match crate::text::is_service_path(self.path()) {
            true => Ok(()),
            false => Err(format!(
                "the path {} must start with '/', and have only lowercase letters, digits, '-' \
                 and '.'",
                self.path
            )),
        }
    }
}

impl fmt::Display for ServiceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Reads a webhook's URL, or says why the API server would refuse it. The URL is not quoted, since
/// it may hold a password.
pub fn check_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("the URL cannot be read ({error})"))?;
    // The `url` crate mends these, as a browser would. Go does not.
    let has_host = text.split_once("://").is_some_and(|(_, rest)| !rest.starts_with('/'));
    let problem = if url.scheme() != "https" {
        "must start with https://"
    } else if !has_host || text.trim() != text {
        "must have a host, and no space around it"
    } else if !url.username().is_empty() || url.password().is_some() {
        "must have no user or password"
    } else if url.query().into_iter().chain(url.fragment()).any(|part| !part.is_empty()) {
        "must have no query or fragment"
    } else {
        return Ok(url);
    };
    Err(format!("the URL {problem}"))
}
