//! Reads the objects that an audit is about, a page at a time.

use std::fmt::Debug;

use anyhow::{Context, Result};
use evenkeel_objects::{Object, Resource};
use evenkeel_runtime::api::{Pager, collection};
use kube::Client;
use kube::api::{ApiResource, ListParams};
use kube::core::DynamicResourceScope;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::api::{api_error, in_time};
use crate::snapshot::{PAGE, api_resource};

/// How far an audit has come.
#[derive(Debug, Clone, Copy)]
pub struct Tick<'a> {
    /// What is being counted. It may be a resource's name, and so is untrusted text.
    pub what: &'a str,
    /// How many are done.
    pub done: usize,
    /// Of how many, once they have all been read.
    pub total: Option<usize>,
}

/// The part of a cluster to audit.
pub(super) struct Selection<'a> {
    pub client: &'a Client,
    pub namespace: Option<&'a str>,
    pub labels: Option<&'a str>,
    pub tick: &'a dyn Fn(Tick<'_>),
}

impl Selection<'_> {
    /// Hands each object to `keep`, as a `K`. A list that paused for the dry runs would expire, so
    /// `keep` notes the little that they need.
    pub async fn read<K>(&self, resource: &Resource, mut keep: impl FnMut(Object)) -> Result<()>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
        K: Clone + Debug + Serialize + DeserializeOwned,
    {
        let api = &collection::<K>(self.client, &api_resource(resource), self.namespace);
        let list = |params| async move { in_time(api.list(&params)).await.map_err(api_error) };
        let params =
            ListParams { label_selector: self.labels.map(Into::into), ..ListParams::default() };
        let mut pager = Pager::new(params, PAGE);
        let failure = || format!("cannot list {}", resource.name);
        let mut done = 0;
        while let Some(page) = pager.next(list).await.with_context(failure)? {
            done += page.items.len();
            for item in page.items {
                let mut value = json!(item);
                value["apiVersion"] = resource.api_version().into();
                value["kind"] = resource.kind.as_str().into();
                keep(Object::live(value));
            }
            (self.tick)(Tick { what: &resource.name, done, total: None });
        }
        Ok(())
    }
}
