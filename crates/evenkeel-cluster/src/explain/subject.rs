//! Turns what the user has named into a write.

use anyhow::{Context, Result, ensure};
use evenkeel_admission::explain::{applied_to, without_server_fields};
use evenkeel_objects::{Catalog, Object, Resource};
use kube::Client;

use crate::api::get_object;
use crate::snapshot::path_of;

/// What to explain.
#[derive(Debug)]
pub enum Subject {
    /// Applying this object.
    Written(Object),
    /// An update that changes nothing, of the object with this kind and name.
    #[expect(missing_docs, reason = "as kubectl takes them")]
    Live { kind: String, name: String },
}

/// A write, before its surroundings are known.
pub(super) struct Located {
    pub resource: Resource,
    pub object: Object,
    pub old: Option<Object>,
}

impl Subject {
    pub(super) async fn locate(
        &self,
        client: &Client,
        catalog: &Catalog,
        not_seen: &mut Vec<String>,
    ) -> Result<Located> {
        match self {
            Self::Written(object) => written(client, catalog, object, not_seen).await,
            Self::Live { kind, name } => live(client, catalog, kind, name).await,
        }
    }
}

async fn live(client: &Client, catalog: &Catalog, kind: &str, name: &str) -> Result<Located> {
    let resource = catalog.called(kind).with_context(|| {
        format!("there is no file {kind}/{name}, and the cluster serves no kind {kind}")
    })?;
    check_honours_dry_runs(resource, catalog)?;
    let namespace = client.default_namespace();
    let place = if resource.namespaced { format!(" in {namespace}") } else { String::new() };
    let object = get_object(client, &path_of(resource, namespace, Some(name))).await?;
    let object = object.with_context(|| format!("there is no {kind}/{name}{place}"))?;
    Ok(Located { resource: resource.clone(), old: Some(object.clone()), object })
}

async fn written(
    client: &Client,
    catalog: &Catalog,
    file: &Object,
    not_seen: &mut Vec<String>,
) -> Result<Located> {
    let (api_version, reference) = (file.text("/apiVersion"), file.reference());
    let resource = catalog.find(api_version, file.kind()).with_context(|| {
        format!(
            "the cluster serves no kind {:?} in {api_version}: check those, or apply its CRD first",
            file.kind()
        )
    })?;
    check_honours_dry_runs(resource, catalog)?;
    let mut value = without_server_fields(file.value.clone());
    let metadata = value["metadata"].as_object_mut();
    let metadata = metadata.with_context(|| format!("a {} has no metadata", file.kind()))?;
    if !resource.namespaced {
        metadata.remove("namespace");
    } else if file.namespace().is_empty() {
        metadata.insert("namespace".into(), client.default_namespace().into());
    }
    let mut object = Object::live(value);
    let mut old = None;
    if !object.name().is_empty() {
        let path = path_of(resource, object.namespace(), Some(object.name()));
        match get_object(client, &path).await {
            Ok(found) => old = found,
            Err(error) => not_seen.push(format!("whether {reference} exists: {error:#}")),
        }
    }
    if let Some(old) = &old {
        object = Object::live(applied_to(old, &object.value));
    }
    Ok(Located { resource: resource.clone(), object, old })
}

fn check_honours_dry_runs(resource: &Resource, catalog: &Catalog) -> Result<()> {
    ensure!(
        catalog.honours_dry_runs(resource),
        "{} may be served by an aggregated API, which need not honour a dry run, so nothing was sent",
        resource.name
    );
    Ok(())
}
