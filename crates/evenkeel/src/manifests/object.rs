//! What every generated object has.

use std::fmt;

use serde_json::{Value, json};

use crate::declaration::Operator;
use crate::error::Error;

/// The label by which the Service and the Deployment select the pods.
pub(super) const NAME_LABEL: &str = "app.kubernetes.io/name";

/// An object of kind `K` with the operator's label, and `body` beside its metadata.
pub(super) fn object<K: k8s_openapi::Resource>(
    operator: &Operator,
    name: &str,
    namespace: Option<&str>,
    mut body: Value,
) -> Value {
    body["apiVersion"] = K::API_VERSION.into();
    body["kind"] = K::KIND.into();
    body["metadata"] = json!({"name": name, "labels": labels(operator)});
    if let Some(namespace) = namespace {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

/// `objects`, with the operator's label.
pub(super) fn labelled(operator: &Operator, mut objects: Vec<Value>) -> Vec<Value> {
    objects.iter_mut().for_each(|object| object["metadata"]["labels"] = labels(operator));
    objects
}

pub(super) fn labels(operator: &Operator) -> Value {
    json!({NAME_LABEL: operator.spec.name()})
}

/// `object` as one document of a YAML stream.
pub(super) fn document(object: &Value) -> Result<String, Error> {
    Ok(format!("---\n{}", serde_saphyr::to_string(object).map_err(unprintable)?))
}

pub(super) fn unprintable(error: impl fmt::Display) -> Error {
    Error::Declaration(format!("cannot print the manifests: {error}"))
}

/// Whether `object` is of the kind that `crd` defines.
pub(super) fn defines(crd: &Value, object: &Value) -> bool {
    let group = object["apiVersion"].as_str().and_then(|version| version.split('/').next());
    crd["spec"]["group"].as_str() == group && crd["spec"]["names"]["kind"] == object["kind"]
}
