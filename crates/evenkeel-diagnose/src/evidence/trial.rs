//! Plans the harmless requests that make the API server call each webhook.

use evenkeel_core::registration::{Labels, TargetKind};
use evenkeel_objects::{ApiRequest, Inventory, Match, Object, Resource, Webhook, defined_by};
use jiff::Timestamp;
use serde_json::Value;

use super::made::Made;

/// How many resources are searched for an object that a webhook is sent.
const RESOURCES_SEARCHED: usize = 3;

/// One write, which is only ever made as a dry run.
#[derive(Debug, Clone)]
pub struct Request {
    /// What it is for.
    pub resource: Resource,
    /// `CREATE`, or `UPDATE` for one that changes nothing.
    pub operation: &'static str,
    /// What is created, or is there.
    pub object: Object,
}

/// A way to make the API server call a webhook.
#[derive(Debug, Clone, PartialEq)]
pub enum Trial {
    /// Read an object in each of these versions.
    Read(Vec<Resource>),
    /// Create this made-up object.
    MadeUp(Resource, Value),
    /// Repeat this operation on an object that exists, and that the webhook is sent already.
    Existing(Resource, &'static str),
}

/// The trials for some webhooks, to be made in turn until one gets to them.
#[derive(Debug, Clone)]
pub struct Plan {
    /// By their indices in the inventory. They have the same selectors.
    pub webhooks: Vec<usize>,
    /// They are all for one operation.
    pub trials: Vec<Trial>,
}

impl Plan {
    /// A plan for each operation of each webhook, where a harmless request exists.
    pub fn all(inventory: &Inventory) -> Vec<Self> {
        let selectors = |index: usize| {
            let entry = &inventory.webhooks[index].entry;
            [&entry.namespace_selector, &entry.object_selector].map(ToString::to_string)
        };
        let mut plans = Vec::<Self>::new();
        let each = inventory.webhooks.iter().enumerate().flat_map(|(index, webhook)| {
            ["CREATE", "UPDATE"].map(|operation| (index, trials_for(webhook, operation, inventory)))
        });
        for (index, trials) in each.filter(|(_, trials)| !trials.is_empty()) {
            let is_same = |plan: &&mut Self| {
                plan.trials == trials && selectors(plan.webhooks[0]) == selectors(index)
            };
            match plans.iter_mut().find(is_same) {
                Some(plan) => plan.webhooks.push(index),
                None => plans.push(Self { webhooks: vec![index], trials }),
            }
        }
        plans
    }

    /// The plans that only read.
    pub fn reads(inventory: &Inventory) -> Vec<Self> {
        let plan = |(index, webhook)| {
            Some(Self { webhooks: vec![index], trials: vec![read_of(webhook)?] })
        };
        inventory.webhooks.iter().enumerate().filter_map(plan).collect()
    }
}

impl Request {
    /// The creation of `object`, which goes into `namespace` if it needs one and names none.
    pub fn create(resource: &Resource, object: &Value, namespace: &str) -> Self {
        let mut object = Object::live(object.clone());
        let is_unplaced = resource.namespaced && object.namespace().is_empty();
        if let Some(metadata) = object.value["metadata"].as_object_mut().filter(|_| is_unplaced) {
            metadata.insert("namespace".into(), namespace.into());
        }
        Self { resource: resource.clone(), operation: "CREATE", object }
    }

    /// `operation` on an object that is there. A create gets as far as finding its name taken.
    pub fn again(resource: &Resource, operation: &'static str, existing: &Object) -> Self {
        // An update sends only an empty patch, so all that is known of its object can stay.
        let object =
            if operation == "CREATE" { Object::live(existing.as_new()) } else { existing.clone() };
        Self { resource: resource.clone(), operation, object }
    }

    /// When its object was deleted, if that now waits for its finalizers.
    pub fn deleted_at(&self) -> Option<Timestamp> {
        self.object.items("/metadata/finalizers").first()?;
        self.object.text("/metadata/deletionTimestamp").parse().ok()
    }

    /// Whether the API server calls `webhook` for it.
    pub fn reaches(&self, webhook: &Webhook, inventory: &Inventory) -> Match {
        let Self { resource, operation, object } = self;
        if webhook.kind == TargetKind::Crd {
            let is_its = webhook.name == format!("{}.{}", resource.plural(), resource.group);
            let is_stored = webhook.storage_version() == Some(&resource.version);
            return if is_its && !is_stored { Match::Yes } else { Match::No };
        }
        if !webhook
            .entry
            .rules
            .iter()
            .any(|it| it.lists(operation, &resource.group, &resource.name))
        {
            return Match::No;
        }
        // A Scale has none of its object's labels.
        let labels = if resource.name.ends_with("/scale") {
            Labels::new()
        } else {
            object.labels("/metadata/labels")
        };
        let (namespace, namespace_labels) = match resource.kind.as_str() {
            _ if resource.namespaced => {
                (object.namespace(), inventory.labels_of(object.namespace()))
            }
            "Namespace" if resource.group.is_empty() => (object.name(), Some(labels.clone())),
            _ => ("", None),
        };
        let call = ApiRequest {
            operation,
            group: &resource.group,
            version: &resource.version,
            resource: &resource.name,
            namespace,
            namespace_labels: namespace_labels.as_ref(),
            objects: vec![&labels],
        };
        webhook.matches_any_version(&call, &inventory.catalog.versions_of(resource))
    }

    /// Whether every webhook that it may reach declares that a dry run has no side effects.
    pub fn is_harmless(&self, inventory: &Inventory) -> bool {
        let mut others = inventory.webhooks.iter().filter(|webhook| !webhook.takes_dry_runs());
        others.all(|webhook| self.reaches(webhook, inventory) == Match::No)
    }
}

fn trials_for(webhook: &Webhook, operation: &'static str, inventory: &Inventory) -> Vec<Trial> {
    let mut trials = Vec::new();
    if !webhook.takes_dry_runs() {
        return trials;
    }
    if operation == "CREATE" {
        trials.extend(read_of(webhook));
        let made_up = made_up_requests(webhook, operation, inventory).next();
        trials.extend(made_up.map(|(it, _)| Trial::MadeUp(it.resource, it.object.value)));
    }
    let is_repeatable = |resource: &&Resource| {
        let is_part = ["/status", "/scale"].iter().any(|part| resource.name.ends_with(part));
        // The commands never read a Secret, and a Binding cannot be listed.
        resource.is_local
            && (!resource.name.contains('/') || (is_part && operation == "UPDATE"))
            && !["secrets", "bindings"].contains(&resource.plural())
    };
    let resources = covered(webhook, operation, inventory).filter(is_repeatable);
    trials.extend(
        resources.take(RESOURCES_SEARCHED).map(|it| Trial::Existing(it.clone(), operation)),
    );
    trials
}

/// With one version, no read is sure to need conversion.
fn read_of(webhook: &Webhook) -> Option<Trial> {
    let served = Vec::from_iter(defined_by(&webhook.object).filter(|it| it.is_served));
    (served.len() > 1).then_some(Trial::Read(served))
}

/// The served resources on which the rules cover `operation`, in a version that they name.
fn covered<'a>(
    webhook: &'a Webhook,
    operation: &'a str,
    inventory: &'a Inventory,
) -> impl Iterator<Item = &'a Resource> {
    inventory.catalog.resources.iter().filter(move |resource| {
        let mut rules = webhook.entry.rules.iter();
        resource.is_served
            && rules.any(|rule| {
                rule.lists(operation, &resource.group, &resource.name) && resource.is_within(rule)
            })
    })
}

/// Made-up objects whose creation should get to `webhook`, the likeliest first.
pub fn made_up_objects<'a>(
    webhook: &'a Webhook,
    inventory: &'a Inventory,
) -> impl Iterator<Item = Object> + 'a {
    let requests = made_up_requests(webhook, "CREATE", inventory).map(|(request, _)| request);
    requests.filter(|it| it.is_harmless(inventory)).map(|request| request.object)
}

/// The requests for made-up objects that get to `webhook`.
pub(crate) fn made_up_requests<'a>(
    webhook: &'a Webhook,
    operation: &'static str,
    inventory: &'a Inventory,
) -> impl Iterator<Item = (Request, Made)> + 'a {
    let resources = match webhook.kind {
        TargetKind::Crd => Vec::from_iter(defined_by(&webhook.object).filter(|it| it.is_served)),
        _ => covered(webhook, operation, inventory)
            .filter(|resource| resource.is_local && !resource.name.contains('/'))
            .cloned()
            .collect(),
    };
    resources.into_iter().filter_map(move |resource| {
        let made = Made::of(&resource, webhook, inventory)?;
        let request =
            Request { resource, operation, object: Object::live(made.specimen.to_create()) };
        (request.reaches(webhook, inventory) != Match::No).then_some((request, made))
    })
}
