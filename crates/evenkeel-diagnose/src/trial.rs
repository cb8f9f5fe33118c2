//! Plans the harmless requests that make the API server call each webhook.

use evenkeel_core::registration::{Labels, TargetKind};
use evenkeel_core::review::made_up;
use evenkeel_core::review::made_up::Subject;
use serde_json::{Value, json};

use crate::catalog::{Resource, defined_by};
use crate::inventory::Inventory;
use crate::matching::{ApiRequest, Match, NAME_LABEL};
use crate::object::Object;
use crate::slim::EXAMPLE;
use crate::specimen;
use crate::webhook::Webhook;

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
        Self { resource: resource.clone(), operation, object: Object::live(existing.as_new()) }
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
        let made_up = made_up_request(webhook, operation, inventory);
        trials.extend(made_up.map(|it| Trial::MadeUp(it.resource, it.object.value)));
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

fn made_up_request(
    webhook: &Webhook,
    operation: &'static str,
    inventory: &Inventory,
) -> Option<Request> {
    let request = |resource: &Resource| {
        let object = Object::live(made_up_object(resource, webhook, inventory)?);
        let request = Request { resource: resource.clone(), operation, object };
        (request.reaches(webhook, inventory) != Match::No).then_some(request)
    };
    match webhook.kind {
        TargetKind::Crd => {
            defined_by(&webhook.object).filter(|it| it.is_served).find_map(|it| request(&it))
        }
        _ => covered(webhook, operation, inventory)
            .filter(|resource| resource.is_local && !resource.name.contains('/'))
            .find_map(request),
    }
}

/// An object of `resource` that the webhook's selectors take.
fn made_up_object(resource: &Resource, webhook: &Webhook, inventory: &Inventory) -> Option<Value> {
    let mut labels = webhook.entry.object_selector.example();
    labels.insert(specimen::LABEL.into(), "true".into());
    let mut metadata = json!({"name": specimen::NAME});
    if resource.namespaced {
        metadata["namespace"] = namespace_for(webhook, inventory)?.into();
    } else if resource.name == "namespaces" {
        labels.extend(webhook.entry.namespace_selector.example());
        labels.remove(NAME_LABEL).into_iter().for_each(|name| metadata["name"] = name.into());
    }
    let mut object = body_of(resource, &labels, inventory)?;
    metadata["labels"] = json!(labels);
    object["metadata"] = metadata;
    object["apiVersion"] = resource.api_version().into();
    object["kind"] = resource.kind.clone().into();
    Some(object)
}

fn body_of(resource: &Resource, labels: &Labels, inventory: &Inventory) -> Option<Value> {
    let name = format!("{}.{}", resource.name, resource.group);
    let Some(crd) = inventory.crds.iter().find(|crd| crd.name() == name) else {
        return specimen::of_kind(&resource.kind, labels);
    };
    let version = crd.items("/spec/versions").iter().find(|it| it["name"] == resource.version)?;
    version.get(EXAMPLE).filter(|example| example.is_object()).cloned()
}

/// A namespace that the webhook's selector takes, and where objects can still be made.
fn namespace_for(webhook: &Webhook, inventory: &Inventory) -> Option<String> {
    let selector = &webhook.entry.namespace_selector;
    if inventory.all("Namespace", "").next().is_none() {
        return Some(selector.example().remove(NAME_LABEL).unwrap_or("default".into()));
    }
    let open = inventory.all("Namespace", "").filter(|namespace| {
        namespace.at("/metadata/deletionTimestamp").is_null()
            && selector.selects(&namespace.labels("/metadata/labels"))
    });
    // Many webhooks pass over the system's namespaces in their own code.
    let best = open.min_by_key(|it| (it.name() != "default", it.name().starts_with("kube-")));
    best.map(|namespace| namespace.name().into())
}

/// The reviews to send straight to each replica: one of a made-up object for each operation, with the
/// `samples` that it would get in place of that for CREATE. A conversion is asked for each version.
pub fn reviews_for(webhook: &Webhook, inventory: &Inventory, samples: &[Request]) -> Vec<Value> {
    let version = webhook.entry.review_version();
    if webhook.kind == TargetKind::Crd {
        return conversion_reviews(webhook, inventory);
    }
    let reaching = samples.iter().filter(|it| it.reaches(webhook, inventory) != Match::No);
    let mut requests = Vec::from_iter(reaching.cloned());
    let is_sampled = !requests.is_empty();
    let operations = ["CREATE", "UPDATE", "DELETE"].into_iter().skip(is_sampled.into());
    requests.extend(operations.filter_map(|it| made_up_request(webhook, it, inventory)));
    let review = |request: &Request| {
        let subject = request.resource.subject(request.operation);
        made_up::admission_review_of(version, &subject, &request.object.value)
    };
    if !requests.is_empty() {
        return requests.iter().map(review).collect();
    }
    let subject = ["CREATE", "UPDATE", "DELETE", "CONNECT"].into_iter().find_map(|operation| {
        Some(covered(webhook, operation, inventory).next()?.subject(operation))
    });
    vec![made_up::admission_review(version, &subject.unwrap_or_default())]
}

fn conversion_reviews(webhook: &Webhook, inventory: &Inventory) -> Vec<Value> {
    let (stored, others): (Vec<_>, Vec<_>) = defined_by(&webhook.object)
        .partition(|resource| webhook.storage_version() == Some(&resource.version));
    let object = stored.first().and_then(|it| made_up_object(it, webhook, inventory));
    let review = |to: &Resource, objects: &[Value]| {
        made_up::conversion_review(webhook.entry.review_version(), &to.api_version(), objects)
    };
    let served = others.iter().filter(|resource| resource.is_served);
    let mut reviews = Vec::from_iter(served.map(|to| review(to, object.as_slice())));
    if reviews.is_empty() {
        reviews.extend(stored.first().map(|to| review(to, &[])));
    }
    reviews
}

impl Resource {
    fn subject(&self, operation: &str) -> Subject {
        Subject {
            group: self.group.clone(),
            version: self.version.clone(),
            resource: self.name.clone(),
            kind: self.kind.clone(),
            operation: operation.into(),
        }
    }
}
