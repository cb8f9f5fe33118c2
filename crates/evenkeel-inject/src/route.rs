//! Finds the Service ports that the API server calls, and the workloads behind each.

use std::collections::BTreeMap;

use evenkeel_core::install::barrier;
use evenkeel_core::registration::ServiceRef;
use evenkeel_core::text::{is_dns_label, is_dns_subdomain};
use evenkeel_objects::{Inventory, Kind, Object, Service, ServicePort, Update, Webhook, Workload};

use crate::draft::{Draft, Refusal, refusal};
use crate::options::Options;

/// One port of one Service.
pub(crate) struct Route<'a> {
    pub reference: ServiceRef,
    pub service: Service<'a>,
    /// The Service's entry for the port.
    pub entry: ServicePort<'a>,

    /// There are none if they are registered at run time.
    pub webhooks: Vec<&'a Webhook>,
    pub workloads: Vec<Workload<'a>>,
}

impl<'a> Route<'a> {
    /// Those that the input's webhooks name.
    pub fn all_declared(
        options: &Options,
        inventory: &'a Inventory,
        draft: &mut Draft<'_>,
    ) -> Vec<Result<Self, Refusal>> {
        let mut by_port: BTreeMap<_, (&ServiceRef, Vec<&Webhook>)> = BTreeMap::new();
        for webhook in &inventory.webhooks {
            let Some(service) = webhook.service() else {
                draft.warn(format!("{} has no Service, and is left alone", webhook.name));
                continue;
            };
            if options.is_for_helm() && inventory.service_of(webhook).is_none() {
                pass_over(webhook, service, inventory, draft);
            } else {
                let key = (service.to_string(), service.port());
                by_port.entry(key).or_insert((service, Vec::new())).1.push(webhook);
            }
        }
        let routes = by_port.into_values();
        routes.map(|(reference, webhooks)| Self::declared(inventory, reference, webhooks)).collect()
    }

    /// The route to `reference`, with no webhooks yet.
    pub fn new(
        inventory: &'a Inventory,
        reference: ServiceRef,
        object: &'a Object,
    ) -> Result<Self, Refusal> {
        inventory.check_types_behind(object, &reference.namespace)?;
        let service = Service::read(object)?;
        let port = reference.port();
        let entry = service.port(port).ok_or_else(|| {
            refusal(object, "/spec/ports", format!("its webhooks need its port {port}: add it"))
        })?;
        let mut workloads = inventory.workloads_behind(&service, &reference.namespace);
        if workloads.is_empty() {
            let kinds = Kind::workloads().filter(|kind| kind.update() != Some(Update::Never));
            let cause = format!(
                "it selects the pods of no workload in the input ({}): add the workload, or put the \
                 selector's labels in its pod template",
                Vec::from_iter(kinds.map(|kind| kind.name)).join(", ")
            );
            return Err(refusal(object, "/spec/selector", cause));
        }
        // A Service passes over the pods that lack a port of that name.
        let target = entry.target();
        workloads.retain(|workload| !target.is_name() || workload.spec.port(target).is_some());
        if workloads.is_empty() {
            let cause = format!("none of its pods has a port called {target}: declare it");
            return Err(refusal(object, "/spec/ports", cause));
        }
        Ok(Self { reference, service, entry, webhooks: Vec::new(), workloads })
    }

    fn declared(
        inventory: &'a Inventory,
        reference: &ServiceRef,
        webhooks: Vec<&'a Webhook>,
    ) -> Result<Self, Refusal> {
        let refuse = |webhook: &Webhook, cause| refusal(&webhook.object, &webhook.pointer, cause);
        for webhook in &webhooks {
            webhook.destination().map_err(|cause| refuse(webhook, cause.to_string()))?;
            if !is_dns_subdomain(webhook.object.name()) {
                return Err(refuse(webhook, "give it a valid name".into()));
            }
        }
        let first = webhooks[0];
        let Some(service) = inventory.service_of(first) else {
            return Err(refuse(first, format!("service {reference} is not in the input: add it")));
        };
        if !is_dns_label(&reference.namespace) {
            return Err(refuse(first, "give its Service a valid namespace".into()));
        }
        Ok(Self { webhooks, ..Self::new(inventory, reference.clone(), service.object)? })
    }
}

/// Charts often ship their CRDs or their configurations apart from their pods. Beside other
/// Services, though, a missing one may be a typo.
fn pass_over(
    webhook: &Webhook,
    service: &ServiceRef,
    inventory: &Inventory,
    draft: &mut Draft<'_>,
) {
    let why = format!("left as it is, since service {service} is not in this chart");
    if inventory.everywhere("Service").next().is_some() && webhook.name != barrier::WEBHOOK {
        draft.warn(format!("{}: {why}", webhook.object.reference()));
    } else {
        draft.explain(&webhook.object, why);
    }
}
