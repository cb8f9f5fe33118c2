//! Reads a Service's EndpointSlices, and writes the one that its replicas share.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_core::steering::{Member, Members, Roster, SERVICE_LABEL};
use evenkeel_core::text::comma_separated;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort, EndpointSlice};
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::api;
use crate::census::endpoints::{Listed, STEERED, listed, peers_in};

/// Annotations of the shared slice, with pods' UIDs.
const DOUBTED: &str = "evenkeel.dev/doubted";
const OUT: &str = "evenkeel.dev/out";

const TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(500);

/// Those of one Service.
#[derive(Clone)]
pub(super) struct Slices {
    pub client: Client,
    pub namespace: String,
    pub service: String,
    /// The name of the one that the replicas share.
    pub shared: String,
    pub own_name: String,
    pub own_port: u16,
}

/// What the watch has shown. It is empty while the watch is down.
#[derive(Default)]
pub(super) struct Seen {
    service: Service,
    slices: BTreeMap<String, EndpointSlice>,
}

/// How the Service stands, for a replica that is among its endpoints.
pub(super) struct Standing {
    /// Our pod's UID.
    pub us: String,
    pub members: Members,
    /// The same pods, with their names and addresses.
    pub pods: BTreeMap<String, Listed>,
    pub roster: Roster,
    /// That of the shared slice, if it exists.
    pub revision: Option<String>,
    /// The Service, as an owner.
    service: Value,
    address_type: String,
    /// The Service's ports that lead to this replica.
    own_ports: Vec<EndpointPort>,
    /// The ports in the shared slice.
    shared_ports: Vec<EndpointPort>,
}

impl Slices {
    /// Keeps `seen` current. Never ends.
    pub async fn follow(self, seen: watch::Sender<Seen>) {
        let config =
            watcher::Config::default().labels(&format!("{SERVICE_LABEL}={}", self.service));
        loop {
            let service = self.await_service().await;
            let uid = service.uid();
            let (mut slices, mut is_whole) = (BTreeMap::new(), false);
            let following = api::watch(self.api(), config.clone(), PAUSE, |event| {
                match event {
                    Ok(Event::InitApply(slice) | Event::Apply(slice)) => {
                        slices.insert(slice.name_any(), slice);
                    }
                    Ok(Event::Delete(slice)) => _ = slices.remove(&slice.name_any()),
                    Ok(Event::InitDone) => is_whole = true,
                    Ok(Event::Init) => (slices, is_whole) = (BTreeMap::new(), false),
                    Err(error) => {
                        tracing::warn!("cannot steer service {}: {error}", self.service);
                        is_whole = false;
                    }
                }
                let slices = if is_whole { slices.clone() } else { BTreeMap::new() };
                seen.send_replace(Seen { service: service.clone(), slices });
            });
            // A slice whose owner is a Service that has been made anew would be collected again and again.
            let is_of_another = |slice: &EndpointSlice| {
                let mut owners = slice.owner_references().iter();
                slice.name_any() != self.shared
                    && owners.any(|it| it.kind == "Service" && Some(&it.uid) != uid.as_ref())
            };
            let mut news = seen.subscribe();
            tokio::select! {
                () = following => {}
                () = async { _ = news.wait_for(|it| it.slices.values().any(is_of_another)).await } => {}
            }
            seen.send_replace(Seen::default());
            sleep(PAUSE).await;
        }
    }

    /// Nothing, until this replica's pod has an address in the family that the API server dials.
    pub fn standing(&self, seen: &Seen) -> Option<Standing> {
        let address_type = seen.service.spec.as_ref()?.ip_families.as_ref()?.first()?.clone();
        let others = seen.slices.values().filter(|slice| slice.name_any() != self.shared);
        let others = Vec::from_iter(others.filter(|it| it.address_type == address_type).cloned());
        let by_name = peers_in(&others, &self.own_name, self.own_port);
        let us = uid_of(&by_name.get(&self.own_name)?.endpoint)?;
        let pods = by_name.into_values().filter_map(|it| Some((uid_of(&it.endpoint)?, it)));
        let pods = BTreeMap::from_iter(pods);
        let member = |(uid, Listed { peer, address, .. }): (&String, &Listed)| {
            let port = address.as_ref()?.port();
            Some((
                uid.clone(),
                Member { serving: peer.serving, terminating: peer.terminating, port },
            ))
        };
        let has_us =
            |it: &&EndpointSlice| listed(it).iter().any(|it| uid_of(it) == Some(us.clone()));
        let mut own_ports = others.iter().find(has_us)?.ports.clone()?;
        own_ports.retain(|port| port.port == Some(self.own_port.into()));
        let shared = seen.slices.get(&self.shared);
        Some(Standing {
            us,
            members: pods.iter().filter_map(member).collect(),
            pods,
            roster: shared.map(roster_in).unwrap_or_default(),
            revision: shared.and_then(ResourceExt::resource_version),
            service: json!(seen.service.owner_ref(&())?),
            address_type,
            own_ports,
            shared_ports: shared.and_then(|slice| slice.ports.clone()).unwrap_or_default(),
        })
    }

    /// Makes the shared slice, and leaves alone what a peer may have written into it just now.
    pub async fn create(&self, standing: &Standing) -> kube::Result<()> {
        let (params, empty) = (PatchParams::apply("evenkeel-steer"), self.empty(standing));
        api::within(TIMEOUT, self.api().patch(&self.shared, &params, &Patch::Apply(empty))).await?;
        Ok(())
    }

    /// Writes `roster`, unless the slice has changed since it was seen. Returns its new revision.
    pub async fn replace(
        &self,
        standing: &Standing,
        roster: &Roster,
    ) -> kube::Result<Option<String>> {
        let mut slice = self.empty(standing);
        let joined = |pods: &BTreeSet<String>| Vec::from_iter(pods.iter().cloned()).join(",");
        slice["metadata"]["resourceVersion"] = json!(standing.revision);
        slice["metadata"]["annotations"] =
            json!({DOUBTED: joined(&roster.doubted), OUT: joined(&roster.out)});
        let pods =
            Vec::from_iter(roster.listed.iter().filter_map(|uid| standing.pods.get_key_value(uid)));
        if !pods.is_empty() {
            // Should no replica be left to take them off the list, it goes with them.
            let owner = |(uid, pod): &(&String, &Listed)| json!({"apiVersion": "v1", "kind": "Pod", "name": pod.peer.name, "uid": uid});
            slice["metadata"]["ownerReferences"] = pods.iter().map(owner).collect();
            let lists_us = roster.listed.contains(&standing.us);
            slice["ports"] =
                json!(if lists_us { &standing.own_ports } else { &standing.shared_ports });
        }
        slice["endpoints"] = pods.iter().map(|(_, pod)| as_ready(&pod.endpoint)).collect();
        let slice = serde_json::from_value(slice).map_err(kube::Error::SerdeError)?;
        let (api, params) = (self.api(), PostParams::default());
        Ok(api::within(TIMEOUT, api.replace(&self.shared, &params, &slice))
            .await?
            .resource_version())
    }

    fn empty(&self, standing: &Standing) -> Value {
        json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {
                "name": self.shared,
                "labels": {SERVICE_LABEL: self.service, STEERED.0: STEERED.1},
                "ownerReferences": [standing.service],
            },
            "addressType": standing.address_type,
        })
    }

    async fn await_service(&self) -> Service {
        let services = Api::<Service>::namespaced(self.client.clone(), &self.namespace);
        loop {
            match api::within(TIMEOUT, services.get(&self.service)).await {
                Ok(service) => return service,
                Err(error) => {
                    tracing::warn!(
                        "cannot steer service {}: {}",
                        self.service,
                        api::describe(&error)
                    );
                }
            }
            sleep(PAUSE * 10).await;
        }
    }

    fn api(&self) -> Api<EndpointSlice> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}

fn roster_in(slice: &EndpointSlice) -> Roster {
    let pods = |key| slice.annotations().get(key).map(|it| comma_separated(it)).unwrap_or_default();
    Roster {
        listed: listed(slice).iter().filter_map(uid_of).collect(),
        doubted: BTreeSet::from_iter(pods(DOUBTED)),
        out: BTreeSet::from_iter(pods(OUT)),
    }
}

fn uid_of(endpoint: &Endpoint) -> Option<String> {
    endpoint.target_ref.as_ref()?.uid.clone()
}

fn as_ready(endpoint: &Endpoint) -> Value {
    let mut endpoint = json!(endpoint);
    endpoint["conditions"] = json!({"ready": true, "serving": true, "terminating": false});
    endpoint
}
