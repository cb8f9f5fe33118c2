//! One webhook of any type: an entry in a configuration, or a CRD's conversion.

use std::sync::Arc;

use evenkeel_core::olm;
use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::{BadEntry, Entry, Placed, ServiceRef, TargetId, TargetKind};
use evenkeel_core::text::is_service_path;
use serde::Serialize;
use serde_json::Value;
use url::Url;

use crate::catalog::Resource;
use crate::manifest::TEMPLATE;
use crate::object::{BadInput, Object};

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
    /// As it is written.
    pub entry: Entry,
}

/// Where a webhook is called.
#[derive(Debug, Clone, PartialEq)]
pub enum Destination<'a> {
    /// At a URL.
    Url(Url),
    /// Through a Service.
    Service(&'a ServiceRef),
}

/// Why the API server would refuse a `clientConfig`. A URL is not quoted, since it may hold a
/// password.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum InvalidDestination {
    #[error("clientConfig must have exactly one of url and service")]
    NotJustOne,
    #[error("the service needs both a name and a namespace")]
    UnnamedService,
    #[error(
        "the path {0} must start with '/', and have only lowercase letters, digits, '-' and '.'"
    )]
    Path(String),
    #[error("the URL cannot be read ({0})")]
    UnreadableUrl(#[from] url::ParseError),
    #[error("the URL {0}")]
    Url(&'static str),
}

impl Webhook {
    /// The webhooks in `object`, which for most objects is none.
    pub fn all_in(object: &Arc<Object>) -> Result<Vec<Self>, BadInput> {
        let kind = TargetKind::of(object.group(), object.kind());
        let Some(kind) = kind.filter(|kind| kind.has_webhooks()) else {
            return Ok(Vec::new());
        };
        let entries =
            Entry::all_in(kind, &object.value).map_err(|BadEntry { pointer, field, cause }| {
                object.refuse(&pointer, format!("{field} in {}: {cause}", object.reference()))
            })?;
        entries.into_iter().map(|placed| Self::new(object, kind, placed)).collect()
    }

    /// The object that it is in.
    pub fn target(&self) -> TargetId {
        TargetId { kind: self.kind, name: self.object.name().into() }
    }

    /// Where it is called, or why the API server would refuse that.
    pub fn destination(&self) -> Result<Destination<'_>, InvalidDestination> {
        match (&self.entry.client_config.url, &self.entry.client_config.service) {
            (Some(url), None) => check_url(url).map(Destination::Url),
            (None, Some(service)) => check_service(service).map(|()| Destination::Service(service)),
            _ => Err(InvalidDestination::NotJustOne),
        }
    }

    /// Its Service, if it is called through one.
    pub fn service(&self) -> Option<&ServiceRef> {
        self.entry.client_config.service.as_ref().filter(|_| self.entry.client_config.url.is_none())
    }

    /// Its `caBundle`. `None` means that it has none, and so the system's roots.
    pub fn bundle(&self) -> Option<Bundle> {
        self.entry.client_config.bundle()
    }

    /// Whether OLM has registered it, from a ClusterServiceVersion.
    pub fn is_of_olm(&self) -> bool {
        match self.kind {
            TargetKind::Crd => self.fields_of_olm().get("f:webhook").is_some(),
            _ => self.object.at("/metadata/labels").get(olm::OWNER_LABEL).is_some(),
        }
    }

    /// Whether it is a conversion that OLM had to turn on, since the bundle's CRD had none.
    pub fn was_turned_on_by_olm(&self) -> bool {
        self.fields_of_olm().get("f:strategy").is_some()
    }

    /// Whether a dry-run review is harmless to it.
    pub fn takes_dry_runs(&self) -> bool {
        self.entry.takes_dry_runs(self.kind)
    }

    /// The index of its first rule for this operation on pods by name. A rule for every resource is
    /// that of a policy engine, and says nothing of what is done to pods.
    pub fn rule_on_pods(&self, operation: &str) -> Option<usize> {
        self.entry.rules.iter().position(|rule| {
            rule.resources.iter().any(|resource| resource == "pods")
                && rule.lists(operation, "", "pods")
        })
    }

    /// Whether it is called for `operation` on some objects of `resource`, and lets them through if
    /// the call fails. Its selectors are left aside, since a mutator before it may change the labels.
    pub fn may_fail_open(&self, operation: &str, resource: &Resource) -> bool {
        let mut rules = self.entry.rules.iter();
        !self.fails_closed && rules.any(|it| it.lists(operation, &resource.group, &resource.name))
    }

    /// Whether it could keep a pod from starting. Most are on custom kinds, and cannot.
    pub fn may_gate_pods(&self) -> bool {
        self.fails_closed
            && self.entry.groups().any(|group| ["*", "", "discovery.k8s.io"].contains(&group))
    }

    /// For a conversion, the version in which its CRD stores objects.
    pub fn storage_version(&self) -> Option<&str> {
        self.object.storage_version()
    }

    /// Whether an error of the API server's says that it came from here.
    pub fn is_named_in(&self, message: &str) -> bool {
        let (group, kind) = (self.object.text("/spec/group"), self.object.text("/spec/names/kind"));
        match self.kind {
            TargetKind::Crd => {
                message.contains(&format!("conversion webhook for {group}/"))
                    && message.contains(&format!("Kind={kind} "))
            }
            _ => message.contains(&format!("webhook \"{}\"", self.name)),
        }
    }

    /// Its Service, or the host of its URL, which is what fails for several webhooks at once.
    pub fn server(&self) -> String {
        match self.destination() {
            Ok(Destination::Service(service)) => format!("service {service}"),
            Ok(Destination::Url(url)) => url.authority().into(),
            Err(_) => format!("{} {}", self.object.reference(), self.name),
        }
    }

    /// The fields of a CRD's conversion that OLM was the last to change.
    fn fields_of_olm(&self) -> &Value {
        let mut owners = self.object.items("/metadata/managedFields").iter();
        let of_olm =
            owners.find(|it| it["manager"] == olm::FIELD_MANAGER && it["subresource"].is_null());
        of_olm.map_or(&Value::Null, |owner| &owner["fieldsV1"]["f:spec"]["f:conversion"])
    }

    fn new(
        object: &Arc<Object>,
        kind: TargetKind,
        Placed { pointer, entry, .. }: Placed,
    ) -> Result<Self, BadInput> {
        let config = format!("{pointer}/clientConfig");
        if object.file.is_some() && object.at(&config).to_string().contains("{{") {
            return Err(object.refuse(&config, TEMPLATE));
        }
        let converts = kind == TargetKind::Crd;
        let is_beta = !converts && object.text("/apiVersion").ends_with("v1beta1");
        Ok(Self {
            fails_closed: if entry.failure_policy.is_some() {
                !entry.fails_open()
            } else {
                !is_beta
            },
            timeout_seconds: entry.timeout_seconds.unwrap_or(if is_beta || converts {
                30
            } else {
                10
            }),
            object: object.clone(),
            kind,
            name: entry.name.clone(),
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
            "type": self.kind.row().webhook_type,
            "failurePolicy": if self.fails_closed { "Fail" } else { "Ignore" },
            "service": self.service().map(ServiceRef::to_string),
            "url": url.map(String::from),
            "file": self.object.file.as_deref(),
            "line": self.object.line_of(&self.pointer),
        });
        summary.serialize(serializer)
    }
}

fn check_service(service: &ServiceRef) -> Result<(), InvalidDestination> {
    if service.name.is_empty() || service.namespace.is_empty() {
        return Err(InvalidDestination::UnnamedService);
    }
    match is_service_path(service.path()) {
        true => Ok(()),
        false => Err(InvalidDestination::Path(service.path().into())),
    }
}

/// Reads a webhook's URL, or says why the API server would refuse it.
pub fn check_url(text: &str) -> Result<Url, InvalidDestination> {
    let url = Url::parse(text)?;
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
    Err(InvalidDestination::Url(problem))
}
