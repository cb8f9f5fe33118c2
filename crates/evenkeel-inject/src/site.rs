//! One webhook port on some pods: the routes to it, and the containers that serve it.

use std::collections::BTreeSet;

use evenkeel_core::registration::TargetId;
use evenkeel_objects::{
    Container, Inventory, Object, PortRef, Service, ServicePort, Update, Webhook, Workload,
};

use crate::draft::{Refusal, refusal};
use crate::links::Links;
use crate::options::Options;
use crate::route::Route;
use crate::tuning::Tuning;

/// A Service, and one of its entries.
pub(crate) type Way<'a> = (&'a Object, ServicePort<'a>);

/// What one sidecar stands in front of. It has at least one route and one application.
pub(crate) struct Site<'a> {
    pub inventory: &'a Inventory,
    pub links: &'a Links<'a>,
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
    /// Each entry of each Service that selects the workload.
    pub ways: Vec<Way<'a>>,
    /// What the user has chosen for the workload.
    pub tuning: Tuning,
    /// Whether the input lets the workload's account have the API server dial a pod.
    pub may_proxy: bool,
}

impl<'a> Site<'a> {
    pub fn new(options: &Options, links: &'a Links<'a>, route: Route<'a>) -> Result<Self, Refusal> {
        let find = |it: &Workload<'a>| Application::find(options, links, &route, it.clone());
        let applications = route.workloads.iter().map(find).collect::<Result<_, _>>()?;
        let name = route.reference.name.clone();
        let routes = vec![route];
        let inventory = links.inventory;
        Ok(Self { inventory, links, name, routes, applications, shares_a_service: false })
    }

    pub fn namespace(&self) -> &str {
        &self.routes[0].reference.namespace
    }

    /// The object of this kind and name in its namespace, or one that names no namespace.
    pub fn find(&self, kind: &str, name: &str) -> Option<&'a Object> {
        self.inventory.find(kind, self.namespace(), name).first().copied()
    }

    pub fn webhooks(&self) -> impl Iterator<Item = &'a Webhook> {
        self.routes.iter().flat_map(|route| &route.webhooks).copied()
    }

    pub fn targets(&self) -> BTreeSet<TargetId> {
        self.webhooks().map(Webhook::target).collect()
    }

    /// Whether OLM makes its first Service.
    pub fn is_of_olm(&self) -> bool {
        self.routes[0].webhooks.iter().any(|webhook| webhook.is_of_olm())
    }

    pub fn has_service(&self, name: &str) -> bool {
        self.routes.iter().any(|route| route.reference.name == name)
    }

    /// Whether `workload` is one that serves it.
    pub fn runs_in(&self, workload: &Object) -> bool {
        self.applications.iter().any(|application| application.object().is(workload))
    }

    pub fn absorb(&mut self, other: Self) {
        self.routes.extend(other.routes);
        for theirs in other.applications {
            if !self.applications.iter().any(|ours| ours.id() == theirs.id()) {
                self.applications.push(theirs);
            }
        }
    }

    /// Each entry of a Service that leads to an application's port, and is none of the routes.
    pub fn other_ways_to(&self, application: &Application<'a>) -> Vec<Way<'a>> {
        let mut ways = self.other_ways_into(application);
        ways.retain(|(_, entry)| application.is_at(entry.target()));
        ways
    }

    /// Each entry of a Service that leads to any port of an application's pods, and is none of the routes.
    pub fn other_ways_into(&self, application: &Application<'a>) -> Vec<Way<'a>> {
        let is_a_route = |(service, entry): &Way<'_>| {
            self.routes
                .iter()
                .any(|route| route.service.object.is(service) && route.entry == *entry)
        };
        application.ways.iter().copied().filter(|way| !is_a_route(way)).collect()
    }
}

impl<'a> Application<'a> {
    pub fn object(&self) -> &'a Object {
        self.workload.object
    }

    /// Where its container is in the workload.
    pub fn pointer(&self) -> String {
        format!("{}/containers/{}", self.workload.pod_pointer(), self.index)
    }

    pub fn container(&self) -> &Container<'a> {
        &self.workload.spec.containers[self.index]
    }

    /// Whether `port` is its webhook port.
    pub fn is_at(&self, port: PortRef<'_>) -> bool {
        port == PortRef::Number(self.port) || self.port_name.map(PortRef::Name) == Some(port)
    }

    /// The image of its sidecars.
    pub fn image<'o>(&'o self, options: &'o Options) -> &'o str {
        self.tuning.image.as_ref().unwrap_or(&options.image)
    }

    /// Whether its sidecars have the API server dial them before they are Ready.
    pub fn checks_route(&self) -> bool {
        self.tuning.check_route.unwrap_or(self.may_proxy)
    }

    /// A refusal over its container.
    pub fn refuse(&self, cause: impl std::fmt::Display) -> Refusal {
        refusal(self.object(), &self.pointer(), cause)
    }

    /// Two with the same are one port of one workload.
    pub fn id(&self) -> (*const Object, u16) {
        (self.object(), self.port)
    }

    fn find(
        options: &Options,
        links: &Links<'a>,
        route: &Route<'a>,
        workload: Workload<'a>,
    ) -> Result<Self, Refusal> {
        let object = workload.object;
        let namespace = &route.reference.namespace;
        if workload.kind.update() == Some(Update::Never) {
            let cause = "no change to it reaches the pods that run: put them in a workload that \
                         rolls out, or annotate it with evenkeel.dev/mode: none";
            return Err(refusal(object, "", cause));
        }
        let target = route.entry.target();
        let declared = workload.spec.port(target);
        let containers = &workload.spec.containers;
        let index = match declared {
            Some(port) => containers.iter().position(|container| container.ports.contains(&port)),
            None => (containers.len() == 1).then_some(0),
        };
        let number = declared.map(|port| port.number).or(target.number());
        let (Some(index), Some(port @ 1..)) = (index, number) else {
            let cause = format!(
                "no container declares the port {target}: declare it on the one that serves it, \
                 which cannot be an init container"
            );
            return Err(refusal(object, &format!("{}/containers", workload.pod_pointer()), cause));
        };
        let mut ways = Vec::new();
        for service in links.inventory.services_of(&workload, namespace) {
            ways.extend(Service::read(service)?.ports.into_iter().map(|entry| (service, entry)));
        }
        let port_name = declared.map(|port| port.name).filter(|name| !name.is_empty());
        let tuning = options.chosen_for(&workload, namespace).for_workload(&workload)?;
        let account = workload.spec.account();
        let may_proxy = links.inventory.rbac.may_on_pods(account, namespace, "get", "proxy");
        Ok(Self { workload, index, port, port_name, ways, tuning, may_proxy })
    }
}
