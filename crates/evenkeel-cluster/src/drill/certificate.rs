//! The scenarios that disturb trust.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evenkeel_core::pki;
use evenkeel_core::pki::Bundle;
use evenkeel_core::trust::secret::{ROTATE_ANNOTATION, data};
use evenkeel_core::trust::{Record, secret};
use evenkeel_objects::{Webhook, Workload, args};
use evenkeel_runtime::api::Address;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::subject::{Subject, until};
use super::undo::{Step, Undo};
use crate::api::get_opt;
use crate::snapshot;

/// How long whoever looks after a bundle or a Secret is given to fill it again.
const AWAIT_REPAIR: Duration = Duration::from_secs(20);

/// How late a mounted Secret can be. The API does not show when the pods have caught up.
const VOLUME_LAG: Duration = Duration::from_secs(90);

pub(super) const NO_BUNDLE: &str = "its webhooks have no caBundle";
const NO_SECRET: &str =
    "its pods mount or name no readable Secret with their certificate: rotate it by hand";

pub(super) async fn wipe_bundles(subject: &Subject, undo: &mut Undo<'_>) -> Result<()> {
    let webhooks = current(subject).await?;
    let mut wiped = Vec::from_iter(webhooks.iter().filter(|webhook| webhook.bundle().is_some()));
    ensure!(!wiped.is_empty(), NO_BUNDLE);
    wiped.sort_by_key(|webhook| webhook.object.reference());
    for of_target in wiped.chunk_by(|a, b| Arc::ptr_eq(&a.object, &b.object)) {
        let mut wipe = Vec::new();
        let mut steps = Vec::new();
        for webhook in of_target {
            let config = format!("{}/clientConfig", webhook.pointer);
            let place = format!("{config}/caBundle");
            let old = webhook.object.at(&config);
            let mut without = old.clone();
            without.as_object_mut().map(|config| config.remove("caBundle"));
            wipe.extend([test(&config, old), json!({"op": "remove", "path": place})]);
            let restore = json!({"op": "add", "path": place, "value": old["caBundle"]});
            let address = Address::of_target(&webhook.target());
            steps.push(Step { address, patch: json!([test(&config, &without), restore]) });
        }
        undo.change(&wipe.into(), steps).await?;
    }
    let filled = |all: Vec<Webhook>| all.iter().filter(|each| each.bundle().is_some()).count();
    let is_repaired = async || current(subject).await.is_ok_and(|it| filled(it) >= wiped.len());
    _ = timeout(AWAIT_REPAIR, until(is_repaired)).await;
    undo.run().await
}

/// Why `rotate` can do nothing, if that is plain before it starts.
pub(super) async fn obstacle_to_rotation(subject: &Subject) -> Option<String> {
    let Some(bundle) = subject.webhooks.iter().find_map(Webhook::bundle) else {
        return Some(NO_BUNDLE.into());
    };
    let has_a_way = !own_secrets(subject, &bundle).is_empty()
        || issued_secret(subject, &bundle).await.is_some();
    (!has_a_way).then(|| NO_SECRET.into())
}

pub(super) async fn rotate(subject: &Subject, undo: &mut Undo<'_>) -> Result<()> {
    let webhooks = current(subject).await?;
    let bundle = webhooks.iter().find_map(Webhook::bundle).context(NO_BUNDLE)?;
    for name in own_secrets(subject, &bundle) {
        if rotate_own(subject, Address::of::<Secret>(subject.namespace(), name), undo).await? {
            return Ok(());
        }
    }
    have_reissued(&bundle, undo).await
}

/// The root Secrets that evenkeel's roots in `bundle` name.
fn own_secrets<'a>(subject: &Subject, bundle: &'a Bundle) -> BTreeSet<&'a str> {
    let prefix = format!("{}/", subject.namespace());
    bundle.iter().filter_map(|root| root.owner()?.strip_prefix(&prefix)).collect()
}

/// The Secret with the certificate that is served, among those that the sidecars name or the pods mount.
async fn issued_secret(subject: &Subject, bundle: &Bundle) -> Option<(Address, Value)> {
    let host = subject.webhooks.iter().find_map(Webhook::service)?.host();
    let is_served = |pem: &Vec<u8>| {
        pki::verify(&Bundle::from_pem(pem), bundle, &host, jiff::Timestamp::now()).is_ok()
    };
    for name in secrets_of(&Workload::of(&subject.deployment)?) {
        let address = Address::of::<Secret>(subject.namespace(), name);
        match subject.get(&address).await {
            Ok(secret) if data(&secret).values().any(is_served) => return Some((address, secret)),
            _ => {}
        }
    }
    None
}

fn secrets_of<'a>(workload: &Workload<'a>) -> Vec<&'a str> {
    let flags = workload.sidecars().flat_map(|(_, sidecar)| args(sidecar));
    let named =
        flags.filter_map(|it| it.strip_prefix("--tls-secret=").or(it.strip_prefix("--follow=")));
    named.chain(workload.spec.mounted_secrets()).collect()
}

/// Says whether a replica took the request up. A root can outlast the sidecars that made it.
async fn rotate_own(subject: &Subject, address: Address, undo: &mut Undo<'_>) -> Result<bool> {
    let record =
        |object: Value| secret::decode(&data(&object))?.context("its root Secret is empty");
    let Some(old) = get_opt(&subject.client, &address).await? else { return Ok(false) };
    let old = record(old)?.id();
    let request = |root: Value| json!({"metadata": {"annotations": {ROTATE_ANNOTATION: root}}});
    let withdrawal = Step { address: address.clone(), patch: request(Value::Null) };
    undo.change(&request(old.to_string().into()), vec![withdrawal]).await?;
    let reaches = async |is_reached: &dyn Fn(Record) -> bool| {
        until(async || subject.get(&address).await.and_then(record).is_ok_and(is_reached)).await;
    };
    let is_taken_up = timeout(AWAIT_REPAIR, reaches(&|new| new.id() != old)).await.is_ok();
    if is_taken_up {
        reaches(&|new| new.is_settled()).await;
    }
    undo.run().await?;
    Ok(is_taken_up)
}

/// An issuer replaces a certificate that it cannot read. The keys are left, so nothing secret can
/// be lost.
async fn have_reissued(bundle: &Bundle, undo: &mut Undo<'_>) -> Result<()> {
    let subject = undo.subject;
    let (address, old) = issued_secret(subject, bundle).await.context(NO_SECRET)?;
    let mut empty = Vec::new();
    let mut restore = Vec::new();
    for key in &certificate_keys(&old) {
        let place = format!("/data/{key}");
        let value = &old["data"][key];
        empty.extend([test(&place, value), json!({"op": "add", "path": place, "value": ""})]);
        let patch = json!([test(&place, &"".into()), {"op": "add", "path": place, "value": value}]);
        restore.push(Step { address: address.clone(), patch });
    }
    undo.change(&empty.into(), restore).await?;
    let is_filled = |new: Value| !certificate_keys(&new).is_empty();
    let reissued = until(async || subject.get(&address).await.is_ok_and(is_filled));
    let reissued = timeout(AWAIT_REPAIR, reissued).await;
    undo.run().await?;
    ensure!(
        reissued.is_ok(),
        "nothing issued a certificate into secret/{}: rotate it by hand",
        address.name
    );
    sleep(VOLUME_LAG).await;
    Ok(())
}

/// The subject's webhooks as they are now.
async fn current(subject: &Subject) -> Result<Vec<Webhook>> {
    let mut current = Vec::new();
    for ours in subject.webhooks.chunk_by(|a, b| Arc::ptr_eq(&a.object, &b.object)) {
        let target = snapshot::get_target(&subject.client, &ours[0].target()).await?;
        let webhooks = target.map(|target| Webhook::all_in(&target)).transpose()?;
        let is_ours = |webhook: &Webhook| ours.iter().any(|each| each.name == webhook.name);
        current.extend(webhooks.into_iter().flatten().filter(is_ours));
    }
    Ok(current)
}

fn certificate_keys(secret: &Value) -> Vec<String> {
    let is_public = |pem: &[u8]| !pem.windows(11).any(|word| word == b"PRIVATE KEY");
    let entries = data(secret).into_iter();
    let entries = entries.filter(|(_, pem)| !Bundle::from_pem(pem).is_empty() && is_public(pem));
    entries.map(|(key, _)| key).collect()
}

fn test(path: &str, value: &Value) -> Value {
    json!({"op": "test", "path": path, "value": value})
}

#[test]
fn a_secret_that_a_sidecar_names_comes_before_one_that_is_mounted() {
    let pod = json!({
        "initContainers": [
            {"name": "evenkeel", "args": ["sidecar", "--tls-secret=named", "--follow=followed"]},
            {"name": "other", "args": ["sidecar", "--tls-secret=not-ours"]},
        ],
        "volumes": [{"name": "tls", "secret": {"secretName": "mounted"}}],
    });
    let deployment = evenkeel_objects::Object::live(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": {"spec": pod}}}),
    );
    assert_eq!(secrets_of(&Workload::of(&deployment).unwrap()), ["named", "followed", "mounted"]);
}
