//! Finds each webhook's Service, its workloads, and the container that serves it.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::registration::{ServiceRef, TargetId, TargetKind};
use evenkeel_core::text::{is_dns_label, is_dns_subdomain};
use evenkeel_sidecar::Config;
use serde_json::Value;

use super::draft::{Draft, Refusal, Refusals, refusal};
use super::options::Options;
use crate::hosting::{Hosting, Workload};
use crate::injector::injector_annotation;
use crate::inventory::Inventory;
use crate::object::{Object, items};
use crate::webhook::Webhook;

/// The name of the sidecar's container.
pub(super) const SIDECAR: &str = "evenkeel";

/// Where a workload keeps its pod's spec.
pub(super) const POD: &str = "/spec/template/spec";

/// One Service, and all that goes with it.
pub(super) struct Site<'a> {
    pub inventory: &'a Inventory,
    pub reference: &'a ServiceRef,
    pub service: &'a Object,
    /// The port on the pods, by number or name.
    pub target_port: &'a Value,
    pub webhooks: Vec<&'a Webhook>,
    pub applications: Vec<Application<'a>>,
}

/// A container that serves the webhooks.
pub(super) struct Application<'a> {
    pub workload: Workload<'a>,
    /// Its place among the pod's containers.
    pub index: usize,
    pub port: u64,
    pub port_name: Option<&'a str>,
}

impl<'a> Site<'a> {
    pub fn all(inventory: &'a Inventory, draft: &mut Draft<'_>) -> Result<Vec<Self>, Refusals> {
        let mut by_service: BTreeMap<String, Vec<&Webhook>> = BTreeMap::new();
        for webhook in &inventory.webhooks {
            match webhook.service() {
                Some(service) => by_service.entry(service.to_string()).or_default().push(webhook),
                None => draft.warn(format!("{} has no Service, and is left alone", webhook.name)),
            }
        }
        let (mut sites, mut refusals) = (Vec::<Self>::new(), Vec::new());
        if by_service.is_empty() {
            refusals.push(Refusal(
                "the input has no webhook that is called through a Service: give it the whole \
                 install, with its webhook configurations or CRDs"
                    .into(),
            ));
        }
        for webhooks in by_service.into_values() {
            match Self::find(inventory, webhooks) {
                Ok(site) => {
                    refusals.extend(sites.iter().find_map(|other| site.shares_pods_with(other)));
                    sites.push(site);
                }
                Err(refusal) => refusals.push(refusal),
            }
        }
        Refusals::unless_empty(refusals).map(|()| sites)
    }

    pub fn namespace(&self) -> &'a str {
        &self.reference.namespace
    }

    pub fn targets(&self) -> BTreeSet<TargetId> {
        self.webhooks.iter().map(|webhook| webhook.target()).collect()
    }

    /// What its sidecars have in common. `secret` holds the certificate so far.
    pub fn sidecar(&self, secret: Option<String>, keep_issuer: bool) -> Config {
        let (service, targets) = (self.reference.name.clone(), Vec::from_iter(self.targets()));
        let converts = targets.iter().any(|target| target.kind == TargetKind::Crd);
        let crd_guard = converts.then(|| format!("{service}.{}.evenkeel.dev", self.namespace()));
        let (adopt, follow) = if keep_issuer { (None, secret) } else { (secret, None) };
        Config { service, targets, adopt, follow, crd_guard, ..Config::default() }
    }

    /// The API server speaks only TLS, so an application without it ran only behind something else.
    pub fn may_be_live(&self, options: &Options) -> bool {
        let has_an_issuer = |webhook: &&Webhook| {
            webhook.bundle().is_some() || injector_annotation(&webhook.object).is_some()
        };
        !options.plain_http || self.webhooks.iter().any(has_an_issuer)
    }

    fn find(inventory: &'a Inventory, webhooks: Vec<&'a Webhook>) -> Result<Self, Refusal> {
        let first = webhooks[0];
        let refuse = |webhook: &Webhook, cause| refusal(&webhook.object, &webhook.pointer, cause);
        for webhook in &webhooks {
            webhook.destination().map_err(|cause| refuse(webhook, cause.to_string()))?;
            if !is_dns_subdomain(webhook.object.name()) {
                return Err(refuse(webhook, "give it a valid name".into()));
            }
        }
        let Some(hosting) = Hosting::of(first, inventory) else {
            let service = first.service().map(ToString::to_string).unwrap_or_default();
            return Err(refuse(first, format!("service {service} is not in the input: add it")));
        };
        let Hosting { reference, service, .. } = hosting;
        if !is_dns_label(&reference.namespace) {
            return Err(refuse(first, "give its Service a valid namespace".into()));
        }
        let port = reference.port();
        if let Some(other) = webhooks.iter().find(|w| w.service().is_some_and(|s| s.port() != port))
        {
            let cause = format!(
                "{} is on port {port} of service {reference}, and this webhook on another, but a \
                 sidecar serves one port: use one for both",
                first.name
            );
            return Err(refuse(other, cause));
        }
        let target_port = hosting.target_port().ok_or_else(|| {
            refusal(service, "/spec/ports", format!("{} needs its port {port}: add it", first.name))
        })?;
        if hosting.workloads.is_empty() {
            return Err(refusal(
                service,
                "/spec/selector",
                "it selects the pods of no Deployment, StatefulSet or DaemonSet in the input: add \
                 the workload, or put the selector's labels in its pod template",
            ));
        }
        // A Service passes over the pods that lack a port of that name.
        let has_it = |w: &Workload<'_>| !target_port.is_string() || w.port(target_port).is_some();
        let workloads = hosting.workloads.into_iter().filter(has_it);
        let applications = workloads.map(|workload| Application::find(workload, target_port));
        let applications = applications.collect::<Result<Vec<_>, _>>()?;
        if applications.is_empty() {
            let cause = format!("none of its pods has a port called {target_port}: declare it");
            return Err(refusal(service, "/spec/ports", cause));
        }
        Ok(Self { inventory, reference, service, target_port, webhooks, applications })
    }

    fn shares_pods_with(&self, other: &Self) -> Option<Refusal> {
        let workloads = |site: &Self| Vec::from_iter(site.applications.iter().map(|a| a.object()));
        let theirs = workloads(other);
        let is_theirs = |ours: &&Object| theirs.iter().any(|each| std::ptr::eq(*each, *ours));
        let cause = format!(
            "it serves webhooks through both service {} and service {}, but a sidecar stands for \
             one: point them all at one Service",
            self.reference, other.reference
        );
        workloads(self).into_iter().find(is_theirs).map(|shared| refusal(shared, "", cause))
    }
}

impl<'a> Application<'a> {
    pub fn object(&self) -> &'a Object {
        self.workload.object
    }

    /// Where its container is in the workload.
    pub fn pointer(&self) -> String {
        format!("{POD}/containers/{}", self.index)
    }

    pub fn container(&self) -> &'a Value {
        self.object().at(&self.pointer())
    }

    /// The place of the sidecar among the init containers, if it is there already.
    pub fn sidecar(&self) -> Option<usize> {
        let is_it = |init: &Value| init["name"] == SIDECAR && init["args"][0] == "sidecar";
        items(&self.workload.pod()["initContainers"]).iter().position(is_it)
    }

    fn find(workload: Workload<'a>, target: &'a Value) -> Result<Self, Refusal> {
        let (object, containers) = (workload.object, items(&workload.pod()["containers"]));
        let declared = workload.port(target);
        let index = match declared {
            Some(port) => containers.iter().position(|c| items(&c["ports"]).contains(port)),
            None => matches!(containers, [only] if only.is_object()).then_some(0),
        };
        let port = declared.map_or(target, |port| &port["containerPort"]).as_u64();
        let (Some(index), Some(port @ 1..=65_535)) = (index, port) else {
            let cause = format!(
                "no container declares the port {target}: declare it on the one that serves it, \
                 which cannot be an init container"
            );
            return Err(refusal(object, &format!("{POD}/containers"), cause));
        };
        let port_name = declared.and_then(|port| port["name"].as_str()).filter(|n| !n.is_empty());
        Ok(Self { workload, index, port, port_name })
    }
}
