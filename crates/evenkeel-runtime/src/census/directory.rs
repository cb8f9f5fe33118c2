//! Lists the other pods behind our Services, and dials none of them.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_core::peers::Unlisted;
use evenkeel_core::steering::SERVICE_LABEL;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::{Api, Client};

use super::endpoints::{IP_FAMILIES, Listed, peers_in};
use crate::api;

const TIMEOUT: Duration = Duration::from_millis(1200);

/// Where a replica looks its peers up.
#[derive(Clone)]
pub struct Directory {
    pub client: Client,
    pub namespace: String,
    pub services: Vec<String>,
    pub own_name: String,
    pub own_port: u16,
}

impl Directory {
    /// By name, so a pod that is behind several of the Services is one peer.
    pub(crate) async fn peers(&self) -> Result<BTreeMap<String, Listed>, Unlisted> {
        let mut listed = self.everyone().await?;
        listed.remove(&self.own_name);
        Ok(listed)
    }

    /// The same with this pod, if it is among them.
    pub(crate) async fn everyone(&self) -> Result<BTreeMap<String, Listed>, Unlisted> {
        let listed = try_join_all(self.services.iter().map(|service| self.list(service))).await?;
        Ok(BTreeMap::from_iter(listed.into_iter().flatten()))
    }

    async fn list(&self, service: &str) -> Result<BTreeMap<String, Listed>, Unlisted> {
        match api::within(TIMEOUT, self.slices_of(service)).await {
            Ok(slices) => Ok(peers_in(&slices, &self.own_name, self.own_port)),
            Err(error) => Err(Unlisted(format!(
                "cannot list endpointslices of service {}/{service}: {}",
                self.namespace,
                api::describe(&error)
            ))),
        }
    }

    /// Those in the Service's primary IP family, which is the one that the API server dials.
    async fn slices_of(&self, service: &str) -> kube::Result<Vec<EndpointSlice>> {
        let params = ListParams::default().labels(&format!("{SERVICE_LABEL}={service}"));
        let api = Api::<EndpointSlice>::namespaced(self.client.clone(), &self.namespace);
        let mut slices = api.list(&params).await?.items;
        if IP_FAMILIES.iter().all(|family| slices.iter().any(|it| it.address_type == *family)) {
            let services = Api::<Service>::namespaced(self.client.clone(), &self.namespace);
            // The RBAC of an earlier release does not allow this, and then either family will do.
            let spec = services.get(service).await.ok().and_then(|service| service.spec);
            if let Some(primary) = spec.and_then(|spec| spec.ip_families?.into_iter().next()) {
                slices.retain(|slice| slice.address_type == primary);
            }
        }
        Ok(slices)
    }
}
