//! One webhook of any type: an item of a configuration's `webhooks`, or a CRD's conversion. An
//! APIService is read as one that has only a `clientConfig`.

#![expect(missing_docs, reason = "named as in the Kubernetes API")]

use std::fmt;

use base64::prelude::*;
use http::Uri;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kind::{Layout, TargetKind};
use super::selector::Selector;
use crate::pki::Bundle;

/// As it is written, without the API server's defaults.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    pub client_config: ClientConfig,
    #[serde(alias = "conversionReviewVersions")]
    pub admission_review_versions: Vec<String>,
    pub rules: Vec<Rule>,
    pub failure_policy: Option<FailurePolicy>,
    pub match_policy: Option<String>,
    pub side_effects: String,
    pub timeout_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reinvocation_policy: Option<String>,
    #[serde(skip_serializing_if = "Selector::is_empty")]
    pub namespace_selector: Selector,
    #[serde(skip_serializing_if = "Selector::is_empty")]
    pub object_selector: Selector,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_conditions: Vec<MatchCondition>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceRef>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ca_bundle: String,
}

/// A Service, and the port and path on it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceRef {
    pub namespace: String,
    pub name: String,
    port: Option<u16>,
    path: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub resources: Vec<String>,
    pub operations: Vec<String>,
    pub scope: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MatchCondition {
    pub name: String,
    pub expression: String,
}

/// An entry, and where it and its `clientConfig` are in its object, as JSON pointers.
#[derive(Debug, Clone)]
pub struct Placed {
    pub pointer: String,
    pub config_pointer: String,
    pub entry: Entry,
}

/// A field that the API server would not store, and where it is, as a JSON pointer.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct BadEntry {
    pub pointer: String,
    pub field: String,
    pub cause: String,
}

impl Entry {
    /// What we generate unless told otherwise: it fails closed, and has no side effects.
    pub fn new(name: String) -> Self {
        Self {
            name,
            admission_review_versions: vec!["v1".into()],
            failure_policy: Some(FailurePolicy::Fail),
            match_policy: Some("Equivalent".into()),
            side_effects: "None".into(),
            ..Self::default()
        }
    }

    /// The entries in a target of this kind.
    pub fn all_in(kind: TargetKind, object: &Value) -> Result<Vec<Placed>, BadEntry> {
        let field = |pointer: &str| object.pointer(pointer).unwrap_or(&Value::Null);
        let name = field("/metadata/name").as_str().unwrap_or_default().into();
        match kind.row().layout {
            Layout::Single { switch, .. } if field(switch) != "Webhook" => Ok(Vec::new()),
            Layout::Single { at, .. } => {
                let mut placed = place(at.into(), field(at))?;
                placed.entry.name = name;
                Ok(vec![placed])
            }
            Layout::Bare(at) => {
                let entry = Self { name, client_config: read(at, field(at))?, ..Self::default() };
                Ok(vec![Placed { pointer: at.into(), config_pointer: at.into(), entry }])
            }
            Layout::List(at) => match field(at) {
                Value::Null => Ok(Vec::new()),
                Value::Array(items) => (0..)
                    .zip(items)
                    .map(|(index, item)| place(format!("{at}/{index}"), item))
                    .collect(),
                _ => Err(BadEntry {
                    pointer: at.into(),
                    field: at.trim_start_matches('/').into(),
                    cause: "it must be a list".into(),
                }),
            },
        }
    }

    /// The API groups in its rules.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().flat_map(|rule| &rule.api_groups).map(String::as_str)
    }

    /// Whether one of its rules covers the creation of an object of `crd`, in a version that it has.
    pub fn sees_new_objects_of(&self, crd: &Value) -> bool {
        let spec = &crd["spec"];
        let group = spec["group"].as_str().unwrap_or_default();
        let resource = spec["names"]["plural"].as_str().unwrap_or_default();
        let has_version = |named: &String| {
            let versions = spec["versions"].as_array();
            named == "*" || versions.is_none_or(|all| all.iter().any(|it| it["name"] == *named))
        };
        let mut rules = self.rules.iter().filter(|rule| rule.lists("CREATE", group, resource));
        rules.any(|rule| rule.api_versions.iter().any(has_version))
    }

    /// The version of review that the API server sends it.
    pub fn review_version(&self) -> &str {
        let mut versions = self.admission_review_versions.iter().map(String::as_str);
        versions.find(|version| ["v1", "v1beta1"].contains(version)).unwrap_or("v1")
    }

    /// Whether a dry run has no side effects, in a target of this kind.
    pub fn takes_dry_runs(&self, kind: TargetKind) -> bool {
        kind == TargetKind::Crd || self.side_effects.starts_with("None")
    }

    /// The expression of its match condition with this name.
    pub fn condition(&self, name: &str) -> Option<&str> {
        let condition = self.match_conditions.iter().find(|condition| condition.name == name)?;
        Some(&condition.expression)
    }

    /// Whether it says so. The default depends on the version of its object.
    pub fn fails_open(&self) -> bool {
        self.failure_policy == Some(FailurePolicy::Ignore)
    }
}

fn place(pointer: String, value: &Value) -> Result<Placed, BadEntry> {
    let (entry, config_pointer) = (read(&pointer, value)?, format!("{pointer}/clientConfig"));
    Ok(Placed { pointer, config_pointer, entry })
}

fn read<T: DeserializeOwned + Default>(pointer: &str, value: &Value) -> Result<T, BadEntry> {
    match serde_path_to_error::deserialize::<_, Option<T>>(value) {
        Ok(read) => Ok(read.unwrap_or_default()),
        Err(error) => {
            let field = error.path().to_string();
            let pointer = format!("{pointer}/{}", field.replace(['.', '['], "/").replace(']', ""));
            Err(BadEntry { pointer, field, cause: error.inner().to_string() })
        }
    }
}

impl ClientConfig {
    /// The name or address that the certificate must have.
    pub fn host(&self) -> Option<String> {
        let Some(url) = &self.url else { return self.service.as_ref().map(ServiceRef::host) };
        Some(url.parse::<Uri>().ok()?.host()?.trim_matches(['[', ']']).trim_end_matches('.').into())
    }

    /// Its `caBundle`. `None` means that it has none, and so the system's roots.
    pub fn bundle(&self) -> Option<Bundle> {
        let text = self.ca_bundle.replace(['\r', '\n'], "");
        (!text.is_empty())
            .then(|| Bundle::from_pem(&BASE64_STANDARD.decode(text).unwrap_or_default()))
    }
}

impl ServiceRef {
    pub fn new(namespace: &str, name: &str, port: u16, path: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), port: Some(port), path: path.into() }
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(443)
    }

    pub fn path(&self) -> &str {
        if self.path.is_empty() { "/" } else { &self.path }
    }

    /// The name that the certificate must have.
    pub fn host(&self) -> String {
        service_host(&self.namespace, &self.name)
    }
}

impl fmt::Display for ServiceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Rule {
    /// A rule for one resource, in any scope, with no operation yet.
    pub fn for_resource(group: &str, version: &str, resource: &str) -> Self {
        Self {
            api_groups: vec![group.into()],
            api_versions: vec![version.into()],
            resources: vec![resource.into()],
            operations: Vec::new(),
            scope: Some("*".into()),
        }
    }

    /// Whether it covers resources of this version and scope.
    pub fn takes(&self, version: &str, is_namespaced: bool) -> bool {
        let other_scope = if is_namespaced { "Cluster" } else { "Namespaced" };
        self.scope.as_deref() != Some(other_scope)
            && self.api_versions.iter().any(|named| named == "*" || named == version)
    }

    /// Whether it covers `operation` on `resource`, in some version and scope. A subresource follows
    /// a slash.
    pub fn lists(&self, operation: &str, group: &str, resource: &str) -> bool {
        let fits = |pattern: &str, value: &str| pattern == "*" || pattern == value;
        let (resource, subresource) = split(resource);
        // So `*` covers no subresource, and `pods/*` covers `pods` itself.
        let is_covered = |(first, second)| fits(first, resource) && fits(second, subresource);
        self.operations.iter().any(|pattern| fits(pattern, operation))
            && self.api_groups.iter().any(|pattern| fits(pattern, group))
            && self.resources.iter().map(|pattern| split(pattern)).any(is_covered)
    }
}

/// The operations that admission sees on `resource`, such as `pods/exec`, where they are known.
pub fn operations_on(resource: &str) -> Option<&'static [&'static str]> {
    Some(match resource.split_once('/') {
        _ if resource.contains('*') => return None,
        None if resource == "bindings" => &["CREATE"],
        None => &["CREATE", "UPDATE", "DELETE"],
        Some(("pods", "exec" | "attach" | "portforward")) => &["CONNECT"],
        Some(("pods" | "services" | "nodes", "proxy")) => &["CONNECT"],
        Some(("pods", "binding" | "eviction") | ("serviceaccounts", "token")) => &["CREATE"],
        Some(("pods", "ephemeralcontainers" | "resize") | (_, "status" | "scale")) => &["UPDATE"],
        Some(("pods", "log")) => &[],
        Some(_) => return None,
    })
}

fn split(resource: &str) -> (&str, &str) {
    resource.split_once('/').unwrap_or((resource, ""))
}

/// The name that the API server checks a Service's certificate for.
pub fn service_host(namespace: &str, service: &str) -> String {
    format!("{service}.{namespace}.svc")
}
