//! Harmless calls that make the API server call a webhook itself. Firewalls and overlay networks
//! break that route, and a probe from anywhere else doesn't show it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use evenkeel_core::registration::TargetKind;
use evenkeel_diagnose::{Inventory, Layer, Match, Object, Probed, Route, Webhook};
use evenkeel_runtime::api::Address;
use evenkeel_runtime::api::Discovery;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, timeout};

use crate::connection::{api_error, get, in_time};
use crate::place::Place;

/// Reads one object of a CRD in every served version. There is no result if it has no objects, or
/// too few versions for a read to need conversion.
pub(super) async fn convert(
    client: &Client,
    webhook: &Webhook,
    patience: Duration,
) -> Option<Probed> {
    let crd = &webhook.object;
    let served = crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
    let resources = Vec::from_iter(served.map(|version| {
        let version = version["name"].as_str().unwrap_or_default();
        let kind =
            GroupVersionKind::gvk(crd.text("/spec/group"), version, crd.text("/spec/names/kind"));
        ApiResource::from_gvk_with_plural(&kind, crd.text("/spec/names/plural"))
    }));
    if webhook.kind != TargetKind::Crd || resources.len() < 2 {
        return None;
    }
    let reads = async {
        let all = Api::<DynamicObject>::all_with(client.clone(), &resources[0]);
        let listed = in_time(all.list(&ListParams::default().limit(1))).await?;
        let Some(first) = listed.items.first() else { return Ok(false) };
        // A list may come from the cache. A get by name is read from etcd, and converted afresh.
        for resource in resources {
            get(
                client,
                &Address { resource, namespace: first.namespace(), name: first.name_any() },
            )
            .await?;
        }
        Ok(true)
    };
    let begun = Instant::now();
    let read = timeout(patience, reads).await;
    let probed = Probed {
        seconds: begun.elapsed().as_secs_f64(),
        ..Probed::blank(webhook, Route::ApiServer)
    };
    match read {
        Ok(Ok(found)) => found.then(|| probed.ended(Ok(None))),
        Ok(Err(kube::Error::Api(status))) if status.message.contains("conversion webhook") => {
            Some(probed.ended(Err(Layer::explain(&status.message))))
        }
        // The object went away between the list and the get.
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => None,
        Ok(Err(error)) => Some(probed.skipped(format!(
            "cannot read {} through the API server: {}",
            webhook.name,
            api_error(error)
        ))),
        Err(_) => Some(probed.ended(Err(Layer::explain(
            "a read that needs conversion was canceled after the probe's timeout",
        )))),
    }
}

/// Creates `sample` as a dry run. Returns a result for each webhook of which that says something,
/// by its index in the inventory.
pub(super) async fn create(
    client: &Client,
    discovery: &Discovery,
    inventory: &Inventory,
    sample: &Object,
) -> Result<Vec<(usize, Probed)>> {
    let (place, name) =
        (Place::of(discovery, client, inventory, sample).await?, sample.reference());
    let plural = &place.address.resource.plural;
    let labels = sample.labels("/metadata/labels");
    let verdicts =
        inventory.webhooks.iter().map(|webhook| place.matches(webhook, "CREATE", &labels));
    let matched: Vec<_> =
        verdicts.enumerate().filter(|(_, verdict)| *verdict != Match::No).collect();
    if matched.is_empty() {
        bail!(
            "the sample {name} matches no webhook that is being probed, so it would show nothing"
        );
    }

    let object = serde_json::from_value::<DynamicObject>(sample.value.clone());
    let object = object.with_context(|| format!("cannot read the sample {name}"))?;
    let (begun, dry_run) = (Instant::now(), PostParams { dry_run: true, ..PostParams::default() });
    let refusal = match in_time(place.address.api(client).create(&dry_run, &object)).await {
        // Admission comes before the check that the name is free.
        Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => None,
        answer => answer.err().map(|error| api_error(error).to_string()),
    };
    let probed = |index: usize| Probed {
        endpoint: Some(name.clone()),
        seconds: begun.elapsed().as_secs_f64(),
        ..Probed::blank(&inventory.webhooks[index], Route::ApiServer)
    };
    let Some(message) = refusal else {
        let passed = |(index, verdict): (usize, Match)| {
            let note = match verdict {
                Match::Depends(reason) => Some(format!("whether it was called turns on {reason}")),
                _ if !inventory.webhooks[index].fails_closed => {
                    Some("it fails open, so a failed call would look the same".into())
                }
                _ => None,
            };
            (index, probed(index).ended(Ok(note)))
        };
        return Ok(matched.into_iter().map(passed).collect());
    };
    // The first webhook to refuse ends the request, and is the only one of which we learn anything.
    let is_named = |webhook: &Webhook| match webhook.kind {
        TargetKind::Crd => {
            message.contains("conversion webhook")
                && webhook.name == format!("{plural}.{}", sample.group())
        }
        _ => message.contains(&format!("webhook \"{}\"", webhook.name)),
    };
    let candidates = matched.iter().map(|&(index, _)| index).chain(0..inventory.webhooks.len());
    Ok(match candidates.into_iter().find(|&index| is_named(&inventory.webhooks[index])) {
        Some(index) if message.contains("denied the request") => {
            vec![(index, probed(index).ended(Ok(Some(message))))]
        }
        Some(index) => vec![(index, probed(index).ended(Err(Layer::explain(&message))))],
        None => vec![(
            matched[0].0,
            probed(matched[0].0).skipped(format!("the sample {name} was refused: {message}")),
        )],
    })
}
