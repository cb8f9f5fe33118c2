//! Reads and writes objects with `get`, `create` and `update`, which is all that charts grant.

use anyhow::{Context, Result, ensure};
use evenkeel_core::registration::TargetId;
use evenkeel_core::text::is_dns_subdomain;
use evenkeel_runtime::api::Address;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::Value;

use crate::api::{api_error, get, in_time};

/// Installers may be set to pass over the fields of this manager.
const FIELD_MANAGER: &str = "kube-webhook-certgen";

/// How often a write may lose to another.
const TRIES: usize = 10;

/// The verb that is tried first to write a target.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub enum Verb {
    Update,
    Patch,
}

/// The Secret that holds the certificate.
pub(super) struct Place {
    pub client: Client,
    pub api: Api<Secret>,
    pub name: String,
    /// For messages.
    pub title: String,
}

impl Place {
    pub fn new(client: &Client, name: &str) -> Result<Self> {
        ensure!(is_dns_subdomain(name), "a Secret cannot be called {name:?}");
        let api = Api::default_namespaced(client.clone());
        let title = format!("secret {}/{name}", client.default_namespace());
        Ok(Self { client: client.clone(), api, name: name.into(), title })
    }

    pub async fn get(&self) -> Result<Option<Secret>> {
        let secret = in_time(self.api.get_opt(&self.name)).await.map_err(api_error);
        secret.with_context(|| format!("cannot get {}", self.title))
    }

    /// The CA in `secret`. One that was made before its key had another `name` has it in `ca`.
    pub fn ca_in<'s>(&self, secret: &'s Secret, name: &str) -> Result<&'s [u8]> {
        value_in(secret, name).or(value_in(secret, "ca")).with_context(|| {
            format!("{} has no key {name}: say --ca-name, or delete it to start afresh", self.title)
        })
    }
}

pub(super) fn value_in<'s>(secret: &'s Secret, key: &str) -> Option<&'s [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

pub(super) fn params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false }
}

/// Edits a target, and says whether that changed it. Any write to a CRD would end its clients'
/// watches, so nothing is written in vain.
pub(super) async fn edit(
    client: &Client,
    target: &TargetId,
    verb: Verb,
    change: impl Fn(&mut Value) -> Result<()>,
) -> Result<bool> {
    ensure!(is_dns_subdomain(&target.name), "no object can be called {:?}", target.name);
    let address = Address::of_target(target);
    let mut tries = 1;
    loop {
        let old = get(client, &address).await.with_context(|| format!("cannot get {target}"))?;
        let mut new = old.clone();
        change(&mut new)?;
        if new == old {
            return Ok(false);
        }
        match write(client, &address, verb, &serde_json::from_value(new)?).await {
            Ok(_) => return Ok(true),
            Err(kube::Error::Api(status)) if status.code == 409 && tries < TRIES => tries += 1,
            Err(error) => return Err(api_error(error).context(format!("cannot write {target}"))),
        }
    }
}

/// Writes with the other verb if RBAC refuses the `first`. `create` is never told which a chart
/// grants, and kube-webhook-certgen updates an APIService whatever it is told.
///
/// Under either verb, the object's `resourceVersion` is a condition.
async fn write(
    client: &Client,
    address: &Address,
    first: Verb,
    object: &DynamicObject,
) -> kube::Result<DynamicObject> {
    let api = address.api::<DynamicObject>(client);
    let name = &address.name;
    let manager = PatchParams::apply(FIELD_MANAGER);
    let send = async |verb| match verb {
        Verb::Update => in_time(api.replace(name, &params(), object)).await,
        Verb::Patch => in_time(api.patch(name, &manager, &Patch::Merge(object))).await,
    };
    let written = send(first).await;
    if !is_forbidden(&written) {
        return written;
    }
    let other = match first {
        Verb::Update => send(Verb::Patch).await,
        Verb::Patch => send(Verb::Update).await,
    };
    if is_forbidden(&other) { written } else { other }
}

fn is_forbidden<T>(answer: &kube::Result<T>) -> bool {
    matches!(answer, Err(kube::Error::Api(status)) if status.code == 403)
}
