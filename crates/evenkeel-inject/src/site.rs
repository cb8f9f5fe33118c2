//! One webhook port on some pods: the routes to it, and the containers that serve it.

use std::collections::BTreeSet;

use evenkeel_core::registration::TargetId;
use evenkeel_objects::{Inventory, Object, Webhook, Workload, items, target_port};
use serde_json::Value;

use crate::draft::{Refusal, refusal};
use crate::route::Route;

/// Where a workload keeps its pod's spec.
pub(crate) const POD: &str = "/spec/template/spec";

/// What one sidecar stands in front of. It has at least one route and one application.
pub(crate) struct Site<'a> {
    pub inventory: &'a Inventory,
    /// What is added for it is named after this, which is its first Service's name if that is free.
    pub name: String,
    pub routes: Vec<Route<'a>>,
    pub applications: Vec<Application<'a>>,
    /// Whether another port of one of its Services leads to another site.
    pub shares_a_service: bool,
}

/// A container that serves the webhooks.
pub(crate) struct Application<'a> {
    pub workload: Workload<'a>,
    /// Its place among the pod's containers.
    pub index: usize,
    pub port: u16,
    pub port_name: Option<&'a str>,
}

impl<'a> Site<'a> {
    pub fn new(inventory: &'a Inventory, route: Route<'a>) -> Result<Self, Refusal> {
        let target = target_port(route.entry);
        let applications = route.workloads.iter().map(|it| Application::find(it.clone(), target));
        let applications = applications.collect::<Result<_, _>>()?;
        let name = route.reference.name.clone();
        Ok(Self { inventory, name, routes: vec![route], applications, shares_a_service: false })
    }

    pub fn namespace(&self) -> &str {
        &self.routes[0].reference.namespace
    }

    /// Whether `object` is in its namespace, or names none and so may be applied there.
    pub fn is_near(&self, object: &Object) -> bool {
        ["", self.namespace()].contains(&object.namespace())
    }

    pub fn webhooks(&self) -> impl Iterator<Item = &'a Webhook> {
        self.routes.iter().flat_map(|route| &route.webhooks).copied()
    }

    pub fn targets(&self) -> BTreeSet<TargetId> {
        self.webhooks().map(Webhook::target).collect()
    }

    pub fn has_service(&self, name: &str) -> bool {
        self.routes.iter().any(|route| route.reference.name == name)
    }

    /// Whether `workload` is one that serves it.
    pub fn runs_in(&self, workload: &Object) -> bool {
        self.applications.iter().any(|application| application.object().is(workload))
    }

    /// Whether both lead to one port of one workload.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.applications.iter().any(|ours| other.applications.iter().any(|theirs| ours.is(theirs)))
    }

    pub fn absorb(&mut self, other: Self) {
        self.routes.extend(other.routes);
        for theirs in other.applications {
            if !self.applications.iter().any(|ours| ours.is(&theirs)) {
                self.applications.push(theirs);
            }
        }
    }

    /// Each entry of a Service that leads to an application's port, and is none of the routes.
    pub fn other_ways_to(&self, application: &Application<'_>) -> Vec<(&'a Object, &'a Value)> {
        let mut entries = self.other_ways_into(&application.workload);
        entries.retain(|(_, entry)| application.is_at(target_port(entry)));
        entries
    }

    /// Each entry of a Service that leads to any port of `workload`, and is none of the routes.
    pub fn other_ways_into(&self, workload: &Workload<'_>) -> Vec<(&'a Object, &'a Value)> {
        let services = self.inventory.all("Service", self.namespace());
        let services = services.filter(|service| workload.is_behind(service));
        let entries =
            services.flat_map(|it| it.items("/spec/ports").iter().map(move |entry| (it, entry)));
        let is_a_route = |entry| self.routes.iter().any(|route| std::ptr::eq(route.entry, entry));
        entries.filter(|(_, entry)| !is_a_route(*entry)).collect()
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

    /// Whether `port`, a number or a name, is its webhook port.
    pub fn is_at(&self, port: &Value) -> bool {
        *port == self.port || self.port_name.is_some_and(|name| port == name)
    }

    /// A refusal over its container.
    pub fn refuse(&self, cause: impl std::fmt::Display) -> Refusal {
        refusal(self.object(), &self.pointer(), cause)
    }

    fn is(&self, other: &Self) -> bool {
        self.object().is(other.object()) && self.port == other.port
    }

    fn find(workload: Workload<'a>, target: &'a Value) -> Result<Self, Refusal> {
        let (object, containers) = (workload.object, items(&workload.pod()["containers"]));
        let declared = workload.port(target);
        let index = match declared {
            Some(port) => containers.iter().position(|c| items(&c["ports"]).contains(port)),
            None => matches!(containers, [only] if only.is_object()).then_some(0),
        };
        let port = declared.map_or(target, |port| &port["containerPort"]).as_u64();
        let (Some(index), Some(Ok(port @ 1..))) = (index, port.map(u16::try_from)) else {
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
