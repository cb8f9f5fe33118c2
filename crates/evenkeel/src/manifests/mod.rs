//! The install manifests, from the same declaration as the server.

mod install;
pub(crate) mod rbac;
pub(crate) mod registration;
mod workload;

use std::fmt;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use self::install::Backend;
pub use self::install::Install;
use crate::error::require;
use crate::{Error, Webhooks};

/// The objects that install an operator, in the order to apply them. They hold no `caBundle` and no
/// key, and are the same on every run. `Display` gives them as YAML.
#[derive(Debug, Clone)]
pub struct Manifests {
    objects: Vec<DynamicObject>,
    yaml: String,
}

impl Manifests {
    pub(crate) fn new(webhooks: &Webhooks, install: Install) -> Result<Self, Error> {
        install.check(webhooks)?;
        // The configurations come before the CRDs, so that no object can be created unchecked.
        let mut objects = registration::configurations(webhooks, &install)?;
        objects.extend(registration::crds(webhooks, &install));
        if let Backend::Pods { image } = &install.backend {
            let service = vec![workload::service(webhooks, &install)];
            let pods = workload::pods(webhooks, &install, image)?;
            objects = [rbac::objects(webhooks, &install), service, objects, pods].concat();
        }
        for own in install.objects {
            let own = own.map_err(unprintable)?;
            let names = ["/apiVersion", "/kind", "/metadata/name"].map(|field| own.pointer(field));
            require(names.iter().all(|name| name.is_some_and(Value::is_string)), || {
                "an object given to Install::object lacks its apiVersion, kind or name".into()
            })?;
            objects.push(own);
        }
        let mut yaml = String::new();
        for object in &objects {
            yaml += "---\n";
            yaml += &serde_saphyr::to_string(object).map_err(unprintable)?;
        }
        let objects = serde_json::from_value(objects.into()).map_err(unprintable)?;
        Ok(Self { objects, yaml })
    }

    /// The objects, for applying them from Rust.
    pub fn objects(&self) -> &[DynamicObject] {
        &self.objects
    }
}

impl fmt::Display for Manifests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.yaml)
    }
}

/// An object of kind `K` with the operator's label, and `body` beside its metadata.
fn object<K: k8s_openapi::Resource>(
    webhooks: &Webhooks,
    name: &str,
    namespace: Option<&str>,
    mut body: Value,
) -> Value {
    body["apiVersion"] = K::API_VERSION.into();
    body["kind"] = K::KIND.into();
    body["metadata"] = json!({"name": name, "labels": labels(webhooks)});
    if let Some(namespace) = namespace {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

fn labels(webhooks: &Webhooks) -> Value {
    json!({"app.kubernetes.io/name": webhooks.name})
}

fn unprintable(error: impl fmt::Display) -> Error {
    Error::Declaration(format!("cannot print the manifests: {error}"))
}
