//! One write, and the review that the API server makes of it.

use evenkeel_core::registration::Labels;
use evenkeel_objects::{ApiRequest, Object, Resource, text};
use evenkeel_versions::Schema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::scope::{Scope, Taken};

/// The creation or the update of one object.
#[derive(Debug)]
pub struct Write {
    /// What it is for.
    pub resource: Resource,
    /// As it is sent.
    pub object: Object,
    /// What it replaces.
    pub old: Option<Object>,
    /// The `userInfo` of who sends it.
    pub user: Value,
    /// What else decides what a webhook is sent.
    pub surroundings: Surroundings,
}

/// What the API server consults for a write. What could not be read is left out.
#[derive(Debug, Default)]
pub struct Surroundings {
    /// Every version of the resource.
    pub versions: Vec<String>,
    /// The labels of the object's namespace.
    pub namespace_labels: Option<Labels>,
    /// A custom resource's schema.
    pub schema: Option<Schema>,
    /// A pod's ServiceAccount, or null.
    pub account: Value,
    /// The LimitRanges beside a pod.
    pub limit_ranges: Vec<Value>,
}

/// With its members in the API server's order. A handler in the shell may take the first `uid`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: &'a str,
    kind: Value,
    resource: Value,
    request_kind: Value,
    request_resource: Value,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    operation: &'a str,
    user_info: &'a Value,
    object: &'a Value,
    old_object: Option<&'a Value>,
    dry_run: bool,
    options: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    kind: &'a str,
    api_version: String,
    request: Request<'a>,
}

impl Write {
    /// `CREATE` or `UPDATE`.
    pub fn operation(&self) -> &'static str {
        if self.old.is_some() { "UPDATE" } else { "CREATE" }
    }

    /// Whether it is of this kind in the core group.
    pub fn is_of(&self, kind: &str) -> bool {
        self.resource.group.is_empty() && self.resource.kind == kind
    }

    /// Whether `scope` takes it, once the mutators so far have made `object` of it.
    pub(super) fn is_within(&self, scope: &Scope, object: &Value) -> Taken {
        let Resource { group, version, name: resource, .. } = &self.resource;
        if group == "admissionregistration.k8s.io" {
            return Taken::No("the configuration of admission is exempt from it".into());
        }
        let labels_of = |object: &Value| {
            serde_json::from_value::<Labels>(object["metadata"]["labels"].clone())
                .unwrap_or_default()
        };
        let labels = labels_of(object);
        let old_labels = self.old.as_ref().map(|old| labels_of(&old.value));
        let own_labels = Some(&labels).filter(|_| self.is_of("Namespace"));
        let call = ApiRequest {
            operation: self.operation(),
            group,
            version,
            resource,
            namespace: self.namespace(),
            namespace_labels: own_labels.or(self.surroundings.namespace_labels.as_ref()),
            objects: [&labels].into_iter().chain(&old_labels).collect(),
        };
        scope.takes(&call, self.object.name(), &self.surroundings.versions)
    }

    /// What a match condition sees of it.
    pub(super) fn for_conditions(&self, object: &Value) -> Value {
        json!(self.request("", object))
    }

    /// The body of a call, in this `version` of the protocol.
    pub(super) fn review(&self, version: &str, uid: &str, object: &Value) -> String {
        let review = Review {
            kind: "AdmissionReview",
            api_version: format!("admission.k8s.io/{version}"),
            request: self.request(uid, object),
        };
        serde_json::to_string(&review).unwrap_or_default() + "\n"
    }

    fn namespace(&self) -> &str {
        if self.is_of("Namespace") { self.object.name() } else { self.object.namespace() }
    }

    fn request<'a>(&'a self, uid: &'a str, object: &'a Value) -> Request<'a> {
        let Resource { group, version, name, kind, .. } = &self.resource;
        let kind = json!({"group": group, "version": version, "kind": kind});
        let resource = json!({"group": group, "version": version, "resource": name});
        let options = if self.old.is_some() { "UpdateOptions" } else { "CreateOptions" };
        Request {
            uid,
            request_kind: kind.clone(),
            request_resource: resource.clone(),
            kind,
            resource,
            name: text(&object["metadata"]["name"]),
            namespace: self.namespace(),
            operation: self.operation(),
            user_info: &self.user,
            object,
            old_object: self.old.as_ref().map(|old| &old.value),
            dry_run: true,
            options: json!({"kind": options, "apiVersion": "meta.k8s.io/v1", "dryRun": ["All"]}),
        }
    }
}
