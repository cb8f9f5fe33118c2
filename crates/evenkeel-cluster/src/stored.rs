//! Reads the metadata of every custom object, a page at a time. The API server decodes and converts each
//! object for that, and so fails where any other list would.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_core::text::{listed, one_line};
use evenkeel_diagnose::{Culprit, ListFailure, Stored, is_rbac_refusal};
use evenkeel_objects::{Catalog, Kind, Object, Resource, defined_by};
use futures::StreamExt;
use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::api_error;
use crate::snapshot::path_of;

/// Each object of a page may take a call to a conversion webhook.
const PAGE: u32 = 250;

/// A list converts one object at a time, so no webhook gets more calls at once than this.
const CRDS_AT_ONCE: usize = 4;

/// A webhook that hangs must not take all the time there is.
const PAGE_TIME: Duration = Duration::from_secs(11);

/// For the 429 that follows a change to a CRD.
const BUSY_PAUSE: Duration = Duration::from_millis(500);

/// What a custom object often owns, beside the kinds that run pods. The commands list no Secret.
const DEPENDENTS: [&str; 6] =
    ["ConfigMap", "Service", "ServiceAccount", "PersistentVolumeClaim", "Role", "RoleBinding"];

/// What was read, and what was not.
#[derive(Default)]
pub(crate) struct Reading {
    pub stored: Vec<Stored>,
    pub not_seen: Vec<String>,
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    items: Option<Vec<Item>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(rename = "continue")]
    token: Option<String>,
}

#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    managed_fields: Vec<Entry>,
    owner_references: Vec<Entry>,
}

/// Of `managedFields` or of `ownerReferences`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    api_version: String,
    kind: String,
    manager: String,
}

/// Why a page did not come.
enum Miss {
    /// The API server could not decode or convert an object.
    Failed(String),
    /// That says nothing of the objects.
    NotSeen(String),
}

struct Reader<'a> {
    client: &'a Client,
    deadline: Instant,
}

/// Reads the objects of `crds`, and then perhaps their built-in dependents, for at most `time`.
pub(crate) async fn read(
    client: &Client,
    crds: &[&Object],
    with_dependents: bool,
    time: Duration,
) -> Reading {
    let reader = Reader { client, deadline: Instant::now() + time };
    let established = crds.iter().filter(|crd| crd.condition("Established")["status"] == "True");
    let reads = futures::stream::iter(established).map(|crd| reader.crd(crd));
    let mut reading = Reading::default();
    let mut unseen = BTreeMap::<String, Vec<String>>::new();
    let mut all = reads.buffer_unordered(CRDS_AT_ONCE).collect::<Vec<_>>().await;
    all.sort_by(|(one, _), (other, _)| one.crd.cmp(&other.crd));
    let built_in = Catalog::of(&[]).resources;
    for resource in built_in.iter().filter(|it| with_dependents && is_often_owned(it)) {
        let mut stored = Stored { crd: resource.name.clone(), ..Stored::default() };
        let gap = reader.list(resource, &[], &mut stored).await.err();
        let failure = stored.failures.pop().map(|failure| one_line(&failure.message, 300));
        all.push((stored, gap.or(failure)));
    }
    for (stored, gap) in all {
        if let Some(reason) = gap {
            unseen.entry(reason).or_default().push(stored.crd.clone());
        }
        reading.stored.push(stored);
    }
    for (reason, crds) in unseen {
        reading.not_seen.push(format!("some objects of {}, since {reason}", listed(crds, 3)));
    }
    reading
}

fn is_often_owned(resource: &Resource) -> bool {
    Kind::named(&resource.kind).is_some_and(|kind| {
        kind.is_built_in() && (kind.pods.is_some() || DEPENDENTS.contains(&kind.name))
    })
}

impl Reader<'_> {
    /// What the objects of `crd` show, and why some were not read. With no webhook, each version reads
    /// as well as any other.
    async fn crd(&self, crd: &Object) -> (Stored, Option<String>) {
        let mut stored = Stored { crd: crd.name().into(), ..Stored::default() };
        let mut versions = Vec::from_iter(defined_by(crd).filter(|it| it.is_served));
        versions.sort_by_key(|it| crd.storage_version() != Some(&it.version));
        let count = if crd.converts_by_webhook() { versions.len() } else { 1 };
        for version in versions.iter().take(count) {
            if let Err(reason) = self.list(version, &versions, &mut stored).await {
                return (stored, Some(reason));
            }
        }
        (stored, None)
    }

    /// Lists one `version` to its end, or up to the object that it fails on.
    async fn list(
        &self,
        version: &Resource,
        all: &[Resource],
        stored: &mut Stored,
    ) -> Result<(), String> {
        let is_first = stored.count.is_none() && stored.managed.is_empty();
        let (mut token, mut last, mut count) = (None, None, 0);
        // How many of the next objects hold one that fails.
        let mut suspects = 0_u32;
        loop {
            let size = if suspects == 0 { PAGE } else { suspects.div_ceil(2) };
            let page = match self.page(version, size, &token).await {
                Ok(page) => page,
                Err(Miss::NotSeen(reason)) => return Err(reason),
                Err(Miss::Failed(message)) => {
                    let mut failure =
                        ListFailure { version: version.version.clone(), message, culprit: None };
                    if failure.may_be_of_one_object() {
                        if size > 1 {
                            suspects = size;
                            continue;
                        }
                        failure.culprit = Some(self.culprit(all, &token, last).await);
                    }
                    stored.failures.push(failure);
                    return Ok(());
                }
            };
            for Item { metadata } in page.items.unwrap_or_default() {
                let name = metadata.full_name();
                if is_first {
                    for owner in &metadata.owner_references {
                        stored.note_owner(&name, &owner.api_version, &owner.kind);
                    }
                    let entries = metadata.managed_fields.iter();
                    stored.note(
                        &name,
                        entries.map(|it| (it.api_version.as_str(), it.manager.as_str())),
                    );
                }
                last = Some(name);
                count += 1;
            }
            suspects = suspects.saturating_sub(size);
            token = page.metadata.token.filter(|token| !token.is_empty());
            if token.is_none() {
                stored.count = Some(count);
                return Ok(());
            }
        }
    }

    /// The object at `token`. In the version in which it is stored, it needs no conversion.
    async fn culprit(
        &self,
        versions: &[Resource],
        token: &Option<String>,
        last: Option<String>,
    ) -> Culprit {
        for version in versions {
            if let Ok(Page { items: Some(items), .. }) = self.page(version, 1, token).await
                && let Some(item) = items.first()
            {
                return Culprit::Named(item.metadata.full_name());
            }
        }
        last.map_or(Culprit::First, Culprit::After)
    }

    async fn page(
        &self,
        version: &Resource,
        size: u32,
        token: &Option<String>,
    ) -> Result<Page, Miss> {
        let params = ListParams {
            limit: Some(size),
            continue_token: token.clone(),
            ..ListParams::default()
        };
        let collection = kube::core::Request::new(path_of(version, "", None));
        let ask = async {
            loop {
                let request =
                    collection.list_metadata(&params).map_err(kube::Error::BuildRequest)?;
                match self.client.request::<Page>(request).await {
                    Err(kube::Error::Api(status)) if status.code == 429 => sleep(BUSY_PAUSE).await,
                    answer => return answer,
                }
            }
        };
        let out_of_time = || Miss::NotSeen("time ran out: raise --read-for".into());
        if Instant::now() >= self.deadline {
            return Err(out_of_time());
        }
        match timeout_at(self.deadline.min(Instant::now() + PAGE_TIME), ask).await {
            Ok(Ok(page)) => Ok(page),
            Ok(Err(kube::Error::Api(status))) if status.code == 500 => {
                Err(Miss::Failed(status.message))
            }
            Ok(Err(error)) => Err(Miss::NotSeen(match api_error(error).to_string() {
                message if is_rbac_refusal(&message) => "this user may not list them".into(),
                message => one_line(&message, 300),
            })),
            Err(_) if Instant::now() >= self.deadline => Err(out_of_time()),
            Err(_) => Err(Miss::NotSeen(format!("a page of them took over {PAGE_TIME:?}"))),
        }
    }
}

impl Metadata {
    fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name).trim_start_matches('/').into()
    }
}
