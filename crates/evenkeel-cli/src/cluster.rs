//! Reads webhooks, and what stands behind them, from a cluster. It never reads a Secret.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use evenkeel_core::audit::{Inventory, Object, Source};
use evenkeel_core::text::is_dns_label;
use evenkeel_core::trust::{TargetId, TargetKind};
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Client, Resource};
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use crate::connection::{api_error, get};

/// CRDs are large, and a cluster can have thousands.
const PAGE: u32 = 200;
const LISTS_AT_ONCE: usize = 16;

/// A kind's group, version and name.
pub(crate) type Kind = (&'static str, &'static str, &'static str);

/// What it takes to find a Service's pods.
pub(crate) const FOR_PROBES: &[Kind] =
    &[("", "v1", "Service"), ("discovery.k8s.io", "v1", "EndpointSlice")];

/// What the rules look at besides.
pub(crate) const FOR_RULES: &[Kind] = &[
    ("apps", "v1", "Deployment"),
    ("apps", "v1", "StatefulSet"),
    ("apps", "v1", "DaemonSet"),
    ("autoscaling", "v1", "HorizontalPodAutoscaler"),
    ("networking.k8s.io", "v1", "NetworkPolicy"),
    ("policy", "v1", "PodDisruptionBudget"),
];

/// A configuration or CRD named on the command line.
#[derive(Debug, Clone)]
pub(crate) struct Named {
    kind: Option<TargetKind>,
    name: String,
}

/// The objects of one kind, as of one revision.
pub(crate) struct Listed {
    pub objects: Vec<Arc<Object>>,
    pub revision: String,
}

/// What has been read so far, and what could not be.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub objects: Vec<Arc<Object>>,
    /// The revision at which each kind of target was listed.
    pub revisions: Vec<(TargetKind, String)>,
    /// In words.
    pub blind_spots: Vec<String>,
    unseen: BTreeSet<(String, String)>,
}

impl Snapshot {
    /// Reads the `named` targets, or with none named, all that may be read.
    pub async fn of_targets(client: &Client, named: &[Named]) -> Result<Self> {
        let mut this = Self::default();
        for Named { kind, name } in named {
            let before = this.objects.len();
            for kind in
                TargetKind::ALL.into_iter().filter(|each| kind.is_none_or(|kind| kind == *each))
            {
                this.objects.extend(get_target(client, kind, name).await?);
            }
            ensure!(
                this.objects.len() > before,
                "there is no webhook configuration or CRD called {name}"
            );
        }
        for kind in TargetKind::ALL.into_iter().filter(|_| named.is_empty()) {
            match list(client, &resource_of(kind), None).await {
                Ok(listed) => {
                    this.objects.extend(listed.objects);
                    this.revisions.push((kind, listed.revision));
                }
                Err(error) => this.blind_spots.push(format!("{error:#}")),
            }
        }
        if let [first, _, _] = &this.blind_spots[..] {
            bail!("{first}");
        }
        Ok(this)
    }

    /// Reads `kinds` in each namespace that has a webhook's Service.
    pub async fn add_backends(&mut self, client: &Client, kinds: &[Kind]) -> Result<()> {
        let inventory = self.inventory()?;
        let services = inventory.webhooks.iter().filter_map(|webhook| webhook.service());
        // The API server takes any text as a Service's namespace. Only a real name goes in a path.
        let namespaces: BTreeSet<&str> =
            services.map(|service| &*service.namespace).filter(|name| is_dns_label(name)).collect();
        let wanted = namespaces
            .into_iter()
            .flat_map(|namespace| kinds.iter().map(move |&kind| (kind, Some(namespace))));
        self.add(client, wanted.collect()).await;
        Ok(())
    }

    /// Reads the namespaces, for their labels.
    pub async fn add_namespaces(&mut self, client: &Client) {
        self.add(client, vec![(("", "v1", "Namespace"), None)]).await;
    }

    pub fn inventory(&self) -> Result<Inventory> {
        Ok(Inventory::new(
            self.objects.iter().cloned(),
            Source::Cluster { unseen: self.unseen.clone() },
        )?)
    }

    async fn add(&mut self, client: &Client, wanted: Vec<(Kind, Option<&str>)>) {
        let lists = wanted.into_iter().map(|((group, version, kind), namespace)| async move {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
            (kind, namespace, list(client, &resource, namespace).await)
        });
        let mut lists = futures::stream::iter(lists).buffered(LISTS_AT_ONCE);
        while let Some((kind, namespace, listed)) = lists.next().await {
            match listed {
                Ok(listed) => self.objects.extend(listed.objects),
                Err(error) => {
                    self.unseen.insert((kind.into(), namespace.unwrap_or_default().into()));
                    self.blind_spots.push(format!("{error:#}"));
                }
            }
        }
    }
}

impl Named {
    pub fn id(self) -> Option<TargetId> {
        Some(TargetId { kind: self.kind?, name: self.name })
    }

    pub fn matches(&self, kind: TargetKind, name: &str) -> bool {
        self.name == name && self.kind.is_none_or(|named| named == kind)
    }
}

impl FromStr for Named {
    type Err = anyhow::Error;

    /// Takes what `kubectl get -o name` prints, and shorter forms.
    fn from_str(text: &str) -> Result<Self> {
        let Some((word, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: text.into() });
        };
        ensure!(!word.ends_with(':'), "give a URL with --url");
        let word = word.split('.').next().unwrap_or_default().trim_end_matches('s').to_lowercase();
        let names = |kind: &TargetKind| {
            word == kind.api().1.to_lowercase()
                || word == kind.webhook_type()
                || (word == "crd" && *kind == TargetKind::Crd)
        };
        let kind = TargetKind::ALL
            .into_iter()
            .find(names)
            .context("the kind must be mutating, validating or crd")?;
        Ok(Self { kind: Some(kind), name: name.into() })
    }
}

pub(crate) fn resource_of(kind: TargetKind) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(kind.api().0, "v1", kind.api().1))
}

pub(crate) async fn get_target(
    client: &Client,
    kind: TargetKind,
    name: &str,
) -> Result<Option<Arc<Object>>> {
    let resource = resource_of(kind);
    match get(client, &format!("{}/{}", DynamicObject::url_path(&resource, None), escape(name)))
        .await
    {
        Ok(value) => Ok(Some(slim(value, &resource))),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(error) => Err(api_error(error).context(format!("cannot get {} {name}", resource.kind))),
    }
}

pub(crate) async fn list(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
) -> Result<Listed> {
    let (path, mut objects, mut token) =
        (DynamicObject::url_path(resource, namespace), Vec::new(), String::new());
    loop {
        let page = get(client, &format!("{path}?limit={PAGE}&continue={token}")).await;
        let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        let mut page = page
            .map_err(api_error)
            .with_context(|| format!("cannot list {}{place}", resource.plural))?;
        let items = page
            .get_mut("items")
            .and_then(Value::as_array_mut)
            .map(std::mem::take)
            .unwrap_or_default();
        objects.extend(items.into_iter().map(|item| slim(item, resource)));
        token = escape(page["metadata"]["continue"].as_str().unwrap_or_default());
        if token.is_empty() {
            return Ok(Listed {
                objects,
                revision: page["metadata"]["resourceVersion"].as_str().unwrap_or_default().into(),
            });
        }
    }
}

/// Says what the object is, which a list's items don't, and drops a CRD's schemas.
pub(crate) fn slim(mut value: Value, resource: &ApiResource) -> Arc<Object> {
    if let Some(members) = value.as_object_mut() {
        members.insert("apiVersion".into(), resource.api_version.clone().into());
        members.insert("kind".into(), resource.kind.clone().into());
    }
    let versions =
        value.pointer_mut("/spec/versions").and_then(Value::as_array_mut).into_iter().flatten();
    versions.filter_map(Value::as_object_mut).for_each(|version| _ = version.remove("schema"));
    Arc::new(Object::live(value))
}

/// Makes `text` one segment of a path, or one value in a query.
pub(crate) fn escape(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// The API path of a group's version.
pub(crate) fn api_root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}
