//! Reads and writes a CRD's objects, a page at a time and at a limited rate.

use std::time::Duration;

use evenkeel_core::text::one_line;
use evenkeel_versions::{Definition, Version};
use kube::api::{
    ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectList, Patch, PatchParams,
};
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::report::MigrationError;
use crate::api::{Pager, collection, within};

/// Each object of a page may need a call to the webhook.
const PAGE: u32 = 100;

/// How many writes are under way at once.
pub(super) const AT_ONCE: usize = 8;

const TIME_LIMIT: Duration = Duration::from_secs(70);

/// How often a request is made while the API server answers 429, as it does after a CRD has changed.
const ATTEMPTS: u32 = 10;

const FIELD_MANAGER: &str = "evenkeel-migrate";

/// The objects of a CRD, in one version.
pub struct Objects {
    client: Client,
    resource: ApiResource,
    pause: Duration,
    next_turn: Mutex<Instant>,
}

/// One list, page by page.
pub struct Pages<'a> {
    objects: &'a Objects,
    pager: Pager,
}

impl Objects {
    /// At most `rate` writes are made in a second.
    pub fn new(client: &Client, definition: &Definition, version: &Version, rate: u32) -> Self {
        let kind = GroupVersionKind::gvk(&definition.group, &version.name, &definition.kind);
        Self {
            client: client.clone(),
            resource: ApiResource::from_gvk_with_plural(&kind, &definition.plural),
            pause: Duration::from_secs(1) / rate.max(1),
            next_turn: Mutex::new(Instant::now()),
        }
    }

    /// A list of them all.
    pub fn pages(&self) -> Pages<'_> {
        Pages { objects: self, pager: Pager::new(ListParams::default(), PAGE) }
    }

    /// Reads `object` again, in any `version`.
    pub(super) async fn get_in(&self, object: &Value, version: &Version) -> kube::Result<Value> {
        let (version, api_version) = (version.name.clone(), version.api_version.clone());
        let resource = ApiResource { version, api_version, ..self.resource.clone() };
        let namespace = object["metadata"]["namespace"].as_str();
        let api = collection::<DynamicObject>(&self.client, &resource, namespace);
        patiently(|| api.get(field(object, "name"))).await.map(|it| json!(it))
    }

    /// Waits until the rate allows `count` more writes, which can then follow each other at once.
    pub(super) async fn wait_for_turns(&self, count: u32) {
        let turn = {
            let mut next = self.next_turn.lock();
            let turn = Instant::now().max(*next);
            *next = turn + self.pause * count;
            turn
        };
        sleep_until(turn).await;
    }

    /// Sends a merge patch of the metadata.
    pub(super) async fn patch(
        &self,
        object: &Value,
        metadata: &Value,
        dry_run: bool,
    ) -> kube::Result<Value> {
        let (api, patch) = (self.api_of(object), Patch::Merge(json!({"metadata": metadata})));
        let params = PatchParams { dry_run, ..PatchParams::apply(FIELD_MANAGER) };
        patiently(|| api.patch(field(object, "name"), &params, &patch)).await.map(|it| json!(it))
    }

    async fn page(&self, params: ListParams) -> Result<ObjectList<DynamicObject>, MigrationError> {
        let api = collection(&self.client, &self.resource, None);
        let error = match patiently(|| api.list(&params)).await {
            Ok(page) => return Ok(page),
            Err(error) => error,
        };
        // The list has outlasted etcd's history, and goes on in the present. What it then misses
        // has been written since it began, and so in the storage version.
        if let kube::Error::Api(status) = &error
            && status.code == 410
            && let Some(metadata) = status.metadata.clone().filter(|it| it.continue_.is_some())
        {
            return Ok(ObjectList { types: Default::default(), metadata, items: Vec::new() });
        }
        let ApiResource { group, version, plural, .. } = &self.resource;
        Err(match missing_version(&error, group) {
            Some(gone) => MigrationError::Unfit(format!(
                "cannot list {plural}, since some are still stored in {gone}, which the CRD no longer \
                 has: put {gone} back into its versions, served, and migrate with --drop {gone}"
            )),
            None => MigrationError::of_request(format!("list {plural} in {version}"), error),
        })
    }

    fn api_of(&self, object: &Value) -> Api<DynamicObject> {
        collection(&self.client, &self.resource, object["metadata"]["namespace"].as_str())
    }
}

impl Pages<'_> {
    /// The next page, if there is one.
    pub async fn next(&mut self) -> Result<Option<Vec<Value>>, MigrationError> {
        let page = self.pager.next(|params| self.objects.page(params)).await?;
        Ok(page.map(|page| page.iter().map(|item| json!(item)).collect()))
    }
}

pub(super) async fn patiently<T, F>(request: impl Fn() -> F) -> kube::Result<T>
where
    F: Future<Output = kube::Result<T>>,
{
    for _ in 1..ATTEMPTS {
        match within(TIME_LIMIT, request()).await {
            Err(error) if code_of(&error) == 429 => sleep(Duration::from_secs(1)).await,
            answer => return answer,
        }
    }
    within(TIME_LIMIT, request()).await
}

/// The status, or 0 if the API server gave none.
pub(super) fn code_of(error: &kube::Error) -> u16 {
    if let kube::Error::Api(status) = error { status.code } else { 0 }
}

/// A webhook can deny with any code.
pub(super) fn is_from_a_webhook(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.message.contains("denied the request"))
}

/// The version in which the API server has met a stored object, and which it does not know.
fn missing_version(error: &kube::Error, group: &str) -> Option<String> {
    let kube::Error::Api(status) = error else { return None };
    let (_, rest) =
        status.message.split_once(&format!("from an invalid group/version: {group}/"))?;
    Some(rest.chars().take_while(char::is_ascii_alphanumeric).collect())
}

/// What the API server has against one object. An error that would meet every other ends the run.
pub(super) fn objection(error: kube::Error, object: &Value) -> Result<String, MigrationError> {
    match error {
        kube::Error::Api(status)
            if status.code != 401 && !status.message.contains("is forbidden: User ") =>
        {
            Ok(one_line(&status.message, 500))
        }
        _ => Err(MigrationError::of_request(format!("patch {}", name_of(object)), error)),
    }
}

pub(super) fn field<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"][key].as_str().unwrap_or_default()
}

pub(super) fn name_of(object: &Value) -> String {
    format!("{}/{}", field(object, "namespace"), field(object, "name"))
        .trim_start_matches('/')
        .into()
}
