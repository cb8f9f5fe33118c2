//! The Route's versions. Each list has another shape in each.

use std::collections::BTreeMap;

use evenkeel::{Denial, Hook, Hub, Request, Webhooks};
use kube::{CustomResource, ResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A version of the Route, in the order in which its CRD lists them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Version {
    /// The hub.
    V1,
    /// It has the names of the services, and no colour or protocol.
    Alpha,
    /// It has the services' paths too, a map of listeners, and no tags.
    Beta,
}

impl Version {
    /// All three.
    pub const ALL: [Self; 3] = [Self::V1, Self::Alpha, Self::Beta];

    /// As the CRD calls it.
    pub fn name(self) -> &'static str {
        ["v1", "v1alpha1", "v1beta1"][self as usize]
    }
}

/// The operator that converts Routes, and stores them in `storage`.
pub fn webhooks(name: &str, storage: &str) -> Webhooks {
    let versions = Hub::<Route>::new().spoke::<Alpha>().spoke::<Beta>().stored_as(storage);
    let of_alpha = |name: &str| Hook::new(name).resource("example.com", "v1alpha1", "routes");
    let look = async |route: Value, _| require_defaults(&route).map(|()| route);
    Webhooks::new(name)
        .convert(versions)
        .mutate("stamp.routes.example.com", stamp)
        .mutate_as(of_alpha("look.routes.example.com"), look)
        .validate_as(of_alpha("check.routes.example.com"), async |route, _| {
            require_defaults(&route)
        })
}

/// A policy may count on the defaults of its own version, whichever version a request is in.
fn require_defaults(route: &Value) -> Result<(), Denial> {
    match ["labels", "servers", "ports"].into_iter().find(|it| route["spec"].get(it).is_none()) {
        Some(missing) => Err(Denial::field(format!("spec.{missing}"), "has not been defaulted")),
        None => Ok(()),
    }
}

/// A patch has the API server take a request in another version to the hub and back.
async fn stamp(mut route: Route, request: Request<Route>) -> Result<Route, Denial> {
    if route.name_any().ends_with(['0', '3', '7']) {
        route.labels_mut().insert("stamp".into(), request.uid().into());
    }
    Ok(route)
}

#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Route", namespaced, status = "Status")]
pub(crate) struct Spec {
    #[schemars(range(max = 1000))]
    pub replicas: u32,
    pub color: Option<String>,
    #[schemars(range(max = 1000))]
    pub weight: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub values: Option<Value>,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub listeners: Vec<Listener>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Target {
    Service(Service),
    Internet { domain: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Service {
    pub name: String,
    #[serde(default)]
    pub paths: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Listener {
    pub name: String,
    pub number: u32,
    pub protocol: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Status {
    pub phase: String,
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct OldStatus {
    phase: String,
}

#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1alpha1", kind = "Route", root = "Alpha")]
#[kube(namespaced, status = "OldStatus")]
pub(crate) struct AlphaSpec {
    #[schemars(range(max = 1000))]
    size: u32,
    #[serde(default)]
    labels: Vec<String>,
    #[serde(default)]
    servers: Vec<String>,
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    ports: Vec<AlphaPort>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct AlphaPort {
    name: String,
    port: u32,
}

#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1beta1", kind = "Route", root = "Beta")]
#[kube(namespaced, status = "OldStatus")]
pub(crate) struct BetaSpec {
    #[schemars(range(max = 1000))]
    count: u32,
    tint: Option<String>,
    #[serde(default)]
    backends: Vec<Service>,
    #[serde(default)]
    sockets: BTreeMap<String, Socket>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Socket {
    number: u32,
    protocol: Option<String>,
}

fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

impl Spec {
    pub fn services(&self) -> impl Iterator<Item = &Service> {
        self.targets.iter().filter_map(|target| match target {
            Target::Service(service) => Some(service),
            Target::Internet { .. } => None,
        })
    }

    /// What `version` shows of it, as JSON.
    pub fn shown_in(&self, version: Version) -> Value {
        let route = Route::new("", self.clone());
        let spec = match version {
            Version::V1 => return with_no_none(serde_json::json!(self), self),
            Version::Alpha => serde_json::json!(Alpha::from(route).spec),
            Version::Beta => serde_json::json!(Beta::from(route).spec),
        };
        with_no_none(spec, &Self::default())
    }

    /// What a spec of `version` says, with nothing kept.
    pub fn read(version: Version, spec: &Value) -> serde_json::Result<Self> {
        Ok(match version {
            Version::V1 => Self::deserialize(spec)?,
            Version::Alpha => Route::from(Alpha::new("", AlphaSpec::deserialize(spec)?)).spec,
            Version::Beta => Route::from(Beta::new("", BetaSpec::deserialize(spec)?)).spec,
        })
    }
}

/// A client leaves out what it does not set. Only the free-form values of `spec` have real nulls.
fn with_no_none(mut json: Value, spec: &Spec) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(members) => members.retain(|_, member| {
                strip(member);
                !member.is_null()
            }),
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    strip(&mut json);
    if let Some(values) = &spec.values {
        json["values"] = values.clone();
    }
    json
}

impl From<Alpha> for Route {
    fn from(Alpha { metadata, spec, status }: Alpha) -> Self {
        let service = |name| Target::Service(Service { name, paths: Vec::new() });
        let listener = |AlphaPort { name, port }| Listener { name, number: port, protocol: None };
        let spec = Spec {
            replicas: spec.size,
            tags: spec.labels,
            targets: spec.servers.into_iter().map(service).collect(),
            listeners: spec.ports.into_iter().map(listener).collect(),
            ..Spec::default()
        };
        Self { metadata, spec, status: status.map(Into::into) }
    }
}

impl From<Route> for Alpha {
    fn from(Route { metadata, spec, status }: Route) -> Self {
        let port = |Listener { name, number, .. }| AlphaPort { name, port: number };
        let spec = AlphaSpec {
            size: spec.replicas,
            servers: spec.services().map(|service| service.name.clone()).collect(),
            labels: spec.tags,
            ports: spec.listeners.into_iter().map(port).collect(),
        };
        Self { metadata, spec, status: status.map(Into::into) }
    }
}

impl From<Beta> for Route {
    fn from(Beta { metadata, spec, status }: Beta) -> Self {
        let listener = |(name, Socket { number, protocol })| Listener { name, number, protocol };
        let spec = Spec {
            replicas: spec.count,
            color: spec.tint,
            targets: spec.backends.into_iter().map(Target::Service).collect(),
            listeners: spec.sockets.into_iter().map(listener).collect(),
            ..Spec::default()
        };
        Self { metadata, spec, status: status.map(Into::into) }
    }
}

impl From<Route> for Beta {
    fn from(Route { metadata, spec, status }: Route) -> Self {
        let socket = |Listener { name, number, protocol }| (name, Socket { number, protocol });
        let spec = BetaSpec {
            count: spec.replicas,
            backends: spec.services().cloned().collect(),
            tint: spec.color,
            sockets: spec.listeners.into_iter().map(socket).collect(),
        };
        Self { metadata, spec, status: status.map(Into::into) }
    }
}

impl From<OldStatus> for Status {
    fn from(OldStatus { phase }: OldStatus) -> Self {
        Self { phase, detail: None }
    }
}

impl From<Status> for OldStatus {
    fn from(Status { phase, .. }: Status) -> Self {
        Self { phase }
    }
}
