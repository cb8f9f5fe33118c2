//! Admission reviews, sent to a handler with no server between.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use evenkeel_core::readiness::Conditions;
use evenkeel_core::registration::Rule;
use http::{HeaderMap, HeaderName};
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::json::to_json;
use crate::caches::{Cached, Caches};
use crate::gate::Gates;
use crate::handlers::Shared;
use crate::webhooks::Webhooks;

/// An `AdmissionReview` to send to a handler.
///
/// Its name and namespace are the object's. Its resource is the hook's, if that names just one, or else
/// the plural of the object's kind.
#[derive(Clone)]
#[must_use]
pub struct Review {
    json: Value,
    headers: HeaderMap,
    client: Option<Client>,
    closed: Vec<String>,
    caches: Caches,
}

/// A handler's reply, read as the API server would read it.
#[derive(Debug, Clone)]
pub struct Reply {
    response: Value,
    object: Value,
    patch: Value,
}

impl Review {
    /// The creation of `object`.
    pub fn create<T: Serialize>(object: &T) -> Self {
        Self::new("CREATE", to_json(object), Value::Null)
    }

    /// An update from `old` to `new`.
    pub fn update<T: Serialize>(old: &T, new: &T) -> Self {
        Self::new("UPDATE", to_json(new), to_json(old))
    }

    /// The deletion of `object`.
    pub fn delete<T: Serialize>(object: &T) -> Self {
        Self::new("DELETE", Value::Null, to_json(object))
    }

    /// The opening of a stream with these `options`, such as `PodExecOptions`.
    pub fn connect<T: Serialize>(options: &T) -> Self {
        Self::new("CONNECT", to_json(options), Value::Null)
    }

    /// A whole review, as an API server sent it.
    pub fn from_json(review: Value) -> Self {
        Self {
            json: review,
            headers: HeaderMap::new(),
            client: None,
            closed: Vec::new(),
            caches: Caches::default(),
        }
    }

    /// Names the resource, such as `pods`, or the subresource, such as `pods/eviction`.
    pub fn resource(mut self, group: &str, version: &str, resource: &str) -> Self {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let request = &mut self.json["request"];
        request["resource"] = json!({"group": group, "version": version, "resource": resource});
        request["subResource"] = subresource.into();
        self
    }

    /// Adds an HTTP header.
    ///
    /// # Panics
    ///
    /// If no header can have this name or value.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name: HeaderName = name.parse().expect("a header's name");
        self.headers.append(name, value.parse().expect("a header's value"));
        self
    }

    /// Says who makes the request.
    pub fn user(mut self, name: &str, groups: &[&str]) -> Self {
        self.json["request"]["userInfo"] = json!({"username": name, "groups": groups});
        self
    }

    /// Makes it a dry run.
    pub fn dry_run(mut self) -> Self {
        self.json["request"]["dryRun"] = true.into();
        self
    }

    /// Sets the request's `CreateOptions`, `UpdateOptions` or `DeleteOptions`.
    pub fn options<O: Serialize>(mut self, options: &O) -> Self {
        self.json["request"]["options"] = to_json(options);
        self
    }

    /// Fills the [cache](Webhooks::cache) of `K`. Otherwise it is empty.
    pub fn cached<K: Cached>(mut self, objects: impl IntoIterator<Item = K>) -> Self {
        self.caches.hold(objects);
        self
    }

    /// Gives the handler this client. Otherwise it gets one whose every request fails.
    pub fn client(self, client: Client) -> Self {
        Self { client: Some(client), ..self }
    }

    /// Leaves this gate closed, so that a handler that needs it does not run. The others are open.
    pub fn gate_closed(mut self, gate: impl Into<String>) -> Self {
        self.closed.push(gate.into());
        self
    }

    /// Runs the webhook with this name or path, as the server would. Its rules and selectors are
    /// the API server's to apply, and are not looked at.
    ///
    /// # Panics
    ///
    /// If not exactly one webhook matches, or the review is malformed.
    pub async fn send(mut self, webhooks: &Webhooks, webhook: &str) -> Reply {
        let webhooks = webhooks.0.clone().complete().unwrap_or_else(|error| panic!("{error}"));
        let matching = webhooks
            .admissions
            .iter()
            .filter(|a| a.hook.entry.name == webhook || a.path == webhook);
        let [admission] = matching.collect::<Vec<_>>()[..] else {
            panic!("{webhook} must be the name or path of exactly one admission webhook");
        };
        if self.json["request"].is_object() && self.json["request"]["resource"].is_null() {
            self = self.with_resource_of(&admission.hook.entry.rules);
        }
        let needed = admission.hook.gates.iter();
        let gates = needed.map(|gate| (gate.clone(), !self.closed.contains(gate))).collect();
        let gates = Gates::new(Conditions { gates, ..Conditions::default() });
        let is_held = gates.borrow().gates.values().any(|open| !open);
        let deadline =
            Instant::now() + if is_held { Duration::ZERO } else { admission.hook.timeout };
        let client = self.client.unwrap_or_else(no_cluster);
        self.caches.complete(&webhooks.caches);
        let (namespace, state) = (client.default_namespace().into(), webhooks.state.clone());
        let shared = Arc::new(Shared { client, namespace, gates, state, caches: self.caches });
        let reviewed =
            admission.review(self.json.to_string(), self.headers, &shared, deadline).await;
        let body = reviewed.unwrap_or_else(|error| panic!("{error}")).reply;
        let mut reply: Value = serde_json::from_slice(&body).expect("a reply is JSON");
        let (response, mut object) =
            (reply["response"].take(), self.json["request"]["object"].clone());
        let mut patch = json_patch::Patch::default();
        if let Some(encoded) = response["patch"].as_str() {
            let json = BASE64_STANDARD.decode(encoded).expect("a patch is base64");
            patch = serde_json::from_slice(&json).expect("a patch is JSON");
            json_patch::patch(&mut object, &patch).expect("a patch applies to its object");
        }
        Reply { response, object, patch: json!(patch) }
    }

    fn with_resource_of(self, rules: &[Rule]) -> Self {
        let part = |name: &str| self.json["request"]["kind"][name].as_str().unwrap_or_default();
        let kind = GroupVersionKind::gvk(part("group"), part("version"), part("kind"));
        let ApiResource { group, version, plural, .. } = ApiResource::from_gvk(&kind);
        let named = |names: &[String], otherwise: String| match names {
            [name] if !name.contains('*') => name.clone(),
            _ => otherwise,
        };
        match rules {
            [rule] => self.resource(
                &named(&rule.api_groups, group),
                &named(&rule.api_versions, version),
                &named(&rule.resources, plural),
            ),
            _ => self.resource(&group, &version, &plural),
        }
    }

    fn new(operation: &str, object: Value, old: Value) -> Self {
        let subject = if object.is_null() { &old } else { &object };
        let api_version = subject["apiVersion"].as_str().unwrap_or_default();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let request = json!({
            "uid": "test",
            "operation": operation,
            "kind": {
                "group": group,
                "version": version,
                "kind": subject["kind"].as_str().unwrap_or_default(),
            },
            "name": subject["metadata"]["name"],
            "namespace": subject["metadata"]["namespace"],
            "object": object,
            "oldObject": old,
        });
        Self::from_json(json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "request": request,
        }))
    }
}

impl fmt::Debug for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Review").field(&self.json).finish()
    }
}

impl Reply {
    /// Whether the request is admitted.
    pub fn allowed(&self) -> bool {
        self.response["allowed"] == true
    }

    /// The message, if the request is denied.
    pub fn denial(&self) -> Option<&str> {
        self.response["status"]["message"].as_str()
    }

    /// The HTTP status that the client gets, if the request is denied.
    pub fn code(&self) -> Option<u16> {
        self.response["status"]["code"].as_u64()?.try_into().ok()
    }

    /// The JSON patch, which is an empty list if nothing was changed.
    pub fn patch(&self) -> &Value {
        &self.patch
    }

    /// The object with the patch applied.
    ///
    /// # Panics
    ///
    /// If the request is denied, or the object does not fit `T`.
    pub fn object<T: DeserializeOwned>(&self) -> T {
        assert!(self.allowed(), "the request was denied: {}", self.denial().unwrap_or_default());
        T::deserialize(&self.object)
            .unwrap_or_else(|error| panic!("the object does not fit: {error}"))
    }

    /// The warnings.
    pub fn warnings(&self) -> Vec<String> {
        serde_json::from_value(self.response["warnings"].clone()).unwrap_or_default()
    }

    /// The audit annotations.
    pub fn audit(&self) -> BTreeMap<String, String> {
        serde_json::from_value(self.response["auditAnnotations"].clone()).unwrap_or_default()
    }
}

fn no_cluster() -> Client {
    let refuse = |_| {
        let cause = "this test has no cluster: give one with Review::client";
        std::future::ready(Err::<http::Response<kube::client::Body>, _>(std::io::Error::other(
            cause,
        )))
    };
    Client::new(tower::service_fn(refuse), "default")
}
