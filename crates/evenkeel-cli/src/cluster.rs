//! Reads webhooks, and what stands behind them, from a cluster. It never reads a Secret.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_core::text::is_dns_label;
use evenkeel_diagnose::{Inventory, Object, Source, Unseen};
use evenkeel_runtime::api::{Address, collection, target_resource};
use futures::StreamExt;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::autoscaling::v1::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use crate::connection::{api_error, get, in_time};

/// CRDs are large, and a cluster can have thousands.
const PAGE: u32 = 200;
const LISTS_AT_ONCE: usize = 16;

/// What it takes to find a Service's pods.
pub(crate) fn kinds_for_probes() -> Vec<ApiResource> {
    vec![ApiResource::erase::<Service>(&()), ApiResource::erase::<EndpointSlice>(&())]
}

/// What the rules look at, which includes all that probes need.
pub(crate) fn kinds_for_rules() -> Vec<ApiResource> {
    let more = [
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<StatefulSet>(&()),
        ApiResource::erase::<DaemonSet>(&()),
        ApiResource::erase::<HorizontalPodAutoscaler>(&()),
        ApiResource::erase::<NetworkPolicy>(&()),
        ApiResource::erase::<PodDisruptionBudget>(&()),
    ];
    kinds_for_probes().into_iter().chain(more).collect()
}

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
    pub revisions: BTreeMap<TargetKind, String>,
    /// In words.
    pub blind_spots: Vec<String>,
    unseen: BTreeSet<Unseen>,
}

impl Snapshot {
    /// Reads the `named` targets, or with none named, all that may be read.
    pub async fn of_targets(client: &Client, named: &[Named]) -> Result<Self> {
        let mut this = Self::default();
        for Named { kind, name } in named {
            let before = this.objects.len();
            for kind in TargetKind::all().filter(|each| kind.is_none_or(|kind| kind == *each)) {
                this.objects
                    .extend(get_target(client, &TargetId { kind, name: name.clone() }).await?);
            }
            ensure!(
                this.objects.len() > before,
                "there is no webhook configuration or CRD called {name}"
            );
        }
        for kind in TargetKind::all().filter(|_| named.is_empty()) {
            match list(client, &target_resource(kind), None).await {
                Ok(listed) => {
                    this.objects.extend(listed.objects);
                    this.revisions.insert(kind, listed.revision);
                }
                Err(error) => this.blind_spots.push(format!("{error:#}")),
            }
        }
        if this.blind_spots.len() == TargetKind::all().len() {
            bail!("{}", this.blind_spots[0]);
        }
        Ok(this)
    }

    /// Reads `kinds` in each namespace that has a webhook's Service.
    pub async fn add_backends(&mut self, client: &Client, kinds: &[ApiResource]) -> Result<()> {
        let inventory = self.inventory()?;
        let services = inventory.webhooks.iter().filter_map(|webhook| webhook.service());
        // The API server takes any text as a Service's namespace. Only a real name goes in a path.
        let namespaces: BTreeSet<&str> =
            services.map(|service| &*service.namespace).filter(|name| is_dns_label(name)).collect();
        self.add(client, kinds, &Vec::from_iter(namespaces.into_iter().map(Some))).await;
        Ok(())
    }

    /// Reads the namespaces, for their labels.
    pub async fn add_namespaces(&mut self, client: &Client) {
        self.add(client, &[ApiResource::erase::<Namespace>(&())], &[None]).await;
    }

    pub fn inventory(&self) -> Result<Inventory> {
        Ok(Inventory::new(
            self.objects.iter().cloned(),
            Source::Cluster { unseen: self.unseen.clone() },
        )?)
    }

    async fn add(&mut self, client: &Client, kinds: &[ApiResource], namespaces: &[Option<&str>]) {
        let wanted = namespaces
            .iter()
            .flat_map(|&namespace| kinds.iter().map(move |kind| (kind, namespace)));
        let lists = wanted.map(|(resource, namespace)| async move {
            (&resource.kind, namespace, list(client, resource, namespace).await)
        });
        let mut lists = futures::stream::iter(lists).buffered(LISTS_AT_ONCE);
        while let Some((kind, namespace, listed)) = lists.next().await {
            match listed {
                Ok(listed) => self.objects.extend(listed.objects),
                Err(error) => {
                    self.unseen.insert(Unseen {
                        kind: kind.clone(),
                        namespace: namespace.unwrap_or_default().into(),
                    });
                    self.blind_spots.push(format!("{error:#}"));
                }
            }
        }
    }
}

impl Named {
    pub fn matches(&self, kind: TargetKind, name: &str) -> bool {
        self.name == name && self.kind.is_none_or(|named| named == kind)
    }
}

impl FromStr for Named {
    type Err = anyhow::Error;

    /// Takes what `kubectl get -o name` prints, and shorter forms.
    fn from_str(text: &str) -> Result<Self> {
        let Some((word, _)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: text.into() });
        };
        ensure!(!word.ends_with(':'), "give a URL with --url");
        let TargetId { kind, name } = text.parse()?;
        Ok(Self { kind: Some(kind), name })
    }
}

pub(crate) async fn get_target(client: &Client, target: &TargetId) -> Result<Option<Arc<Object>>> {
    let address @ Address { resource, name, .. } = &Address::of_target(target);
    match get(client, address).await {
        Ok(value) => Ok(Some(slim(value, resource))),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(error) => Err(api_error(error).context(format!("cannot get {} {name}", resource.kind))),
    }
}

pub(crate) async fn list(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
) -> Result<Listed> {
    let api: Api<DynamicObject> = collection(client, resource, namespace);
    let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let (mut objects, mut params) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let page = in_time(api.list(&params)).await.map_err(api_error);
        let page = page.with_context(|| format!("cannot list {}{place}", resource.plural))?;
        objects.extend(page.items.into_iter().map(|item| slim(json!(item), resource)));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(Listed {
                objects,
                revision: page.metadata.resource_version.unwrap_or_default(),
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
