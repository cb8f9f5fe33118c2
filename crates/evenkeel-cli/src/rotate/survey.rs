//! Finds the targets that trust a Secret's roots, and what its replicas complain of.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use evenkeel_core::pki::Bundle;
use evenkeel_core::trust::{TargetId, TargetKind};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::connection::api_error;

/// CRDs are large, and a cluster can have thousands.
const PAGE: u32 = 100;

/// A replica repeats a warning that still holds every minute.
const COMPLAINT_LIFE: Duration = Duration::from_secs(90);

pub(super) struct Survey {
    client: Client,
    secret: String,
    owner: String,
    targets: Vec<TargetId>,
}

impl Survey {
    /// The Secret doesn't list its targets, so they are found by the roots in their bundles.
    pub async fn begin(client: Client, secret: &str, owner: &str) -> Result<Self> {
        let mut survey =
            Self { client, secret: secret.into(), owner: owner.into(), targets: Vec::new() };
        for kind in [TargetKind::Mutating, TargetKind::Validating, TargetKind::Crd] {
            let found = survey.list(kind, ListParams::default()).await;
            let found = found.context("cannot look for the targets, so run this without --wait")?;
            survey.targets.extend(found.into_iter().map(|(target, _)| target));
        }
        survey.targets.dedup();
        Ok(survey)
    }

    /// The targets' bundles that hold a root of the Secret, as they are now.
    pub async fn bundles(&self) -> Result<Vec<(TargetId, Bundle)>> {
        let mut bundles = Vec::new();
        for target in &self.targets {
            let named = ListParams::default().fields(&format!("metadata.name={}", target.name));
            bundles.extend(self.list(target.kind, named).await?);
        }
        Ok(bundles)
    }

    /// The latest warning of each kind from each replica. Only replicas can see each other, so
    /// this is how one that holds things up is named.
    pub async fn complaints(&self) -> Vec<String> {
        let about =
            format!("type=Warning,involvedObject.kind=Secret,involvedObject.name={}", self.secret);
        let api = Api::<Event>::default_namespaced(self.client.clone());
        let mut events = match api.list(&ListParams::default().fields(&about)).await {
            Ok(events) => events.items,
            Err(error) => {
                return vec![format!(
                    "perhaps a replica, but events can't be read: {}",
                    api_error(error)
                )];
            }
        };
        let at = |event: &Event| event.last_timestamp.as_ref().map(|time| time.0);
        let since = jiff::Timestamp::now().checked_sub(COMPLAINT_LIFE).ok();
        events.retain(|event| at(event) >= since);
        events.sort_by_key(at);
        let by_replica = |event: Event| {
            ((event.source.and_then(|source| source.host), event.reason), event.message)
        };
        let latest: BTreeMap<_, _> = events.into_iter().map(by_replica).collect();
        (latest.into_iter())
            .filter_map(|((replica, _), message)| {
                Some(format!("what {} reports: {}", replica?, message?))
            })
            .collect()
    }

    async fn list(&self, kind: TargetKind, params: ListParams) -> Result<Vec<(TargetId, Bundle)>> {
        match kind {
            TargetKind::Mutating => {
                self.scan(kind, params, |configuration: MutatingWebhookConfiguration| {
                    configuration
                        .webhooks
                        .into_iter()
                        .flatten()
                        .map(|w| w.client_config.ca_bundle)
                        .collect()
                })
                .await
            }
            TargetKind::Validating => {
                self.scan(kind, params, |configuration: ValidatingWebhookConfiguration| {
                    configuration
                        .webhooks
                        .into_iter()
                        .flatten()
                        .map(|w| w.client_config.ca_bundle)
                        .collect()
                })
                .await
            }
            TargetKind::Crd => {
                self.scan(kind, params, |crd: CustomResourceDefinition| {
                    vec![
                        crd.spec
                            .conversion
                            .and_then(|conversion| conversion.webhook?.client_config?.ca_bundle),
                    ]
                })
                .await
            }
        }
    }

    async fn scan<K>(
        &self,
        kind: TargetKind,
        mut params: ListParams,
        bundles_of: fn(K) -> Vec<Option<k8s_openapi::ByteString>>,
    ) -> Result<Vec<(TargetId, Bundle)>>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug,
    {
        let (api, mut found) = (Api::<K>::all(self.client.clone()), Vec::new());
        params.limit = Some(PAGE);
        loop {
            let page = api.list(&params).await.map_err(api_error)?;
            for object in page.items {
                let target = TargetId { kind, name: object.name_any() };
                let bundles =
                    bundles_of(object).into_iter().flatten().map(|pem| Bundle::from_pem(&pem.0));
                let ours =
                    bundles.filter(|bundle| bundle.iter().any(|root| root.is_root_of(&self.owner)));
                found.extend(ours.map(|bundle| (target.clone(), bundle)));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }
}
