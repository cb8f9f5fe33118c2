//! A conversion webhook, and what the API server asks of its answers.

use futures::future::BoxFuture;
use serde_json::Value;

use crate::definition::Version;
use crate::kept::{ANNOTATIONS_LIMIT, size_of_annotations};

/// The objects as a replica returns them.
pub type Converting<'a> = BoxFuture<'a, Result<Vec<Value>, Failure>>;

/// Converts objects, on each of its replicas.
pub trait Converter: Sync {
    /// Their names. There is at least one.
    fn replicas(&self) -> Vec<String>;

    /// Has the replica at that index convert `objects`.
    fn convert<'a>(
        &'a self,
        replica: usize,
        objects: &'a [Value],
        to: &'a Version,
    ) -> Converting<'a>;
}

/// Why a call gave no objects.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Failure {
    /// It says nothing about these objects.
    #[error("{0}")]
    Unreachable(String),
    /// The webhook could not convert them. Its words may quote them.
    #[error("{0}")]
    Refused(String),
    /// The API server would not take the reply.
    #[error("{0}")]
    Breach(String),
}

/// What the API server does under `strategy: None`.
pub struct Unchanged;

impl Converter for Unchanged {
    fn replicas(&self) -> Vec<String> {
        vec!["the API server".into()]
    }

    fn convert<'a>(&'a self, _: usize, objects: &'a [Value], to: &'a Version) -> Converting<'a> {
        let mut objects = objects.to_vec();
        objects.iter_mut().for_each(|object| object["apiVersion"] = to.api_version.clone().into());
        Box::pin(std::future::ready(Ok(objects)))
    }
}

/// `objects` in the version `to`, as the API server has them once it has checked and pruned the reply.
pub(crate) async fn convert(
    converter: &dyn Converter,
    replica: usize,
    objects: &[Value],
    to: &Version,
) -> Result<Vec<Value>, Failure> {
    let mut converted = converter.convert(replica, objects, to).await?;
    if converted.len() != objects.len() {
        return Err(Failure::Breach(
            "the reply has another number of objects than the request".into(),
        ));
    }
    for (object, sent) in converted.iter_mut().zip(objects) {
        check(object, sent, to).map_err(Failure::Breach)?;
        let mut metadata = sent["metadata"].as_object().cloned().unwrap_or_default();
        for field in ["labels", "annotations"] {
            metadata.remove(field);
            let map = object["metadata"][field].as_object().filter(|map| !map.is_empty());
            metadata.extend(map.map(|map| (field.into(), map.clone().into())));
        }
        object["metadata"] = metadata.into();
        to.schema.prune(object);
    }
    Ok(converted)
}

fn check(object: &Value, sent: &Value, to: &Version) -> Result<(), String> {
    if object["apiVersion"] != to.api_version {
        return Err(format!("an object's apiVersion is not {}", to.api_version));
    }
    let text = |object: &Value, pointer| {
        object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
    };
    for pointer in ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"] {
        if text(object, pointer) != text(sent, pointer) {
            return Err(format!(
                "an object's {} is not the one that was sent",
                pointer[1..].replace('/', ".")
            ));
        }
    }
    for (field, is_value) in
        [("labels", is_label_value as fn(&str) -> bool), ("annotations", |_| true)]
    {
        let map = &object["metadata"][field];
        let is_valid =
            |(key, value): (&String, &Value)| is_key(key) && value.as_str().is_some_and(is_value);
        if !map.is_null() && !map.as_object().is_some_and(|map| map.iter().all(is_valid)) {
            return Err(format!("an object's {field} are not valid"));
        }
    }
    match size_of_annotations(object) > ANNOTATIONS_LIMIT {
        true => Err("an object's annotations are over the limit of 256 KiB".into()),
        false => Ok(()),
    }
}

fn is_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
    evenkeel_core::text::is_dns_subdomain(&prefix.to_lowercase())
        && !name.is_empty()
        && is_label_value(name)
}

fn is_label_value(text: &str) -> bool {
    let is_inner = |c: char| "-_.".contains(c);
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || is_inner(c))
        && text.trim_matches(is_inner) == text
}
