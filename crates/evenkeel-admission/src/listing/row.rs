//! The rows of `ls`.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::registration::{MatchCondition, Selector};
use evenkeel_diagnose::Counts;
use evenkeel_objects::{Destination, Inventory, Webhook};
use jiff::Timestamp;
use serde::Serialize;

use super::protection::Protection;
use super::traffic::Traffic;
use crate::policy::Policy;
use crate::role::Role;
use crate::scope::Scope;

/// A cluster's webhooks and policies.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    /// Those on which the API server has spent the most time come first.
    pub rows: Vec<Row>,
    /// When the API server that was asked began to count.
    pub counted_since: Option<Timestamp>,
    /// What could not be read.
    pub not_seen: Vec<String>,
}

/// One webhook or policy. What is not known is `None`.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// Its name.
    pub name: String,
    /// What it is.
    #[serde(rename = "type")]
    pub role: Role,
    /// Its configuration or CRD, or the policy, as `kind/name`.
    pub object: String,
    /// The resources in its rules, as `plural.group`.
    pub resources: Vec<String>,
    /// The operations in them.
    pub operations: BTreeSet<String>,
    /// What else narrows it: selectors, match conditions and a policy's bindings.
    pub limited_by: Vec<String>,
    /// Whether it takes any request. A policy with no binding does not.
    pub in_force: bool,
    /// `Fail` or `Ignore`.
    pub failure_policy: &'static str,
    /// How long the API server waits for it.
    pub timeout_seconds: Option<u32>,
    /// Its Service, or the host of its URL.
    pub server: Option<String>,
    /// The endpoints of its Service that are ready.
    pub ready_replicas: Option<usize>,
    /// All of them that are not leaving.
    pub replicas: Option<usize>,
    /// When the certificate of one replica stops being trusted.
    pub certificate_expires: Option<Timestamp>,
    /// Why it is not trusted now.
    pub certificate_problem: Option<String>,
    /// The requests that it has denied.
    pub denied: Option<u64>,
    /// Its calls. The API server does not count a policy's.
    pub traffic: Option<Traffic>,
    /// Whether those counts are also another row's. The API server counts by name and type alone.
    pub shares_counts: bool,
    /// What evenkeel does for it.
    pub evenkeel: Option<Protection>,
}

/// What one handshake with one replica has shown.
#[derive(Debug, Clone, Default)]
pub struct Glance {
    /// When its certificate stops being trusted.
    pub expires: Option<Timestamp>,
    /// Why that is not trusted now.
    pub distrust: Option<String>,
    /// Its version of evenkeel.
    pub version: Option<String>,
}

impl Listing {
    /// `glances` has one item for each of the inventory's webhooks.
    pub fn new(
        inventory: &Inventory,
        glances: Vec<Glance>,
        policies: &[Policy],
        counts: Option<&Counts>,
        not_seen: Vec<String>,
    ) -> Self {
        let each = inventory.webhooks.iter().zip(glances);
        let mut rows =
            Vec::from_iter(each.map(|(it, glance)| Row::of_webhook(it, glance, inventory, counts)));
        rows.extend(policies.iter().map(|policy| Row::of_policy(policy, counts)));
        let mut namesakes = BTreeMap::<_, usize>::new();
        rows.iter()
            .for_each(|row| *namesakes.entry((row.role, row.name.clone())).or_default() += 1);
        for row in rows.iter_mut().filter(|row| row.traffic.is_some()) {
            row.shares_counts = namesakes[&(row.role, row.name.clone())] > 1;
        }
        let cost = |row: &Row| row.traffic.as_ref().map_or(0.0, |it| it.seconds);
        rows.sort_by_cached_key(|row| (row.role.is_a_policy(), row.name.clone(), row.role));
        rows.sort_by(|one, other| cost(other).total_cmp(&cost(one)));
        Self { rows, counted_since: counts.and_then(Counts::started), not_seen }
    }
}

impl Row {
    /// Whether it is in force with no ready replica, or with a certificate that is not trusted.
    pub fn is_down(&self) -> bool {
        self.in_force && (self.ready_replicas == Some(0) || self.certificate_problem.is_some())
    }

    fn of_webhook(
        webhook: &Webhook,
        glance: Glance,
        inventory: &Inventory,
        counts: Option<&Counts>,
    ) -> Self {
        let (role, entry) = (Role::of(webhook), &webhook.entry);
        let mut row =
            Self::new(role, &webhook.name, webhook.object.reference(), webhook.fails_closed);
        row.cover(&Scope::of(entry), &entry.match_conditions);
        if role == Role::Conversion {
            row.resources.push(webhook.name.clone());
            row.in_force = true;
        }
        row.timeout_seconds = Some(webhook.timeout_seconds);
        row.server = match webhook.destination() {
            Ok(Destination::Service(service)) => Some(service.to_string()),
            Ok(Destination::Url(url)) => Some(url.origin().ascii_serialization()),
            Err(_) => None,
        };
        (row.ready_replicas, row.replicas) = replicas_of(webhook, inventory).unzip();
        row.certificate_expires = glance.expires;
        row.certificate_problem = glance.distrust;
        row.denied = counts.map(|counts| counts.of(webhook).denied);
        row.traffic = counts.map(|counts| Traffic::of(webhook, counts));
        row.evenkeel = Protection::of(webhook, inventory)
            .map(|it| Protection { version: glance.version, ..it });
        row
    }

    fn of_policy(policy: &Policy, counts: Option<&Counts>) -> Self {
        let name = policy.object.name();
        let mut row =
            Self::new(policy.role, name, policy.object.reference(), policy.fails_closed());
        row.cover(&policy.scope, &policy.conditions);
        for binding in &policy.bindings {
            let words = [&["binding".into(), binding.name.clone()], &binding.actions[..]].concat();
            row.limited_by.push(words.join(" "));
        }
        row.in_force &= !policy.bindings.is_empty();
        row.denied =
            counts.filter(|_| policy.role == Role::ValidatingPolicy).map(|it| it.denied_by(name));
        row
    }

    fn new(role: Role, name: &str, object: String, fails_closed: bool) -> Self {
        Self {
            name: name.into(),
            role,
            object,
            resources: Vec::new(),
            operations: BTreeSet::new(),
            limited_by: Vec::new(),
            in_force: false,
            failure_policy: if fails_closed { "Fail" } else { "Ignore" },
            timeout_seconds: None,
            server: None,
            ready_replicas: None,
            replicas: None,
            certificate_expires: None,
            certificate_problem: None,
            denied: None,
            traffic: None,
            shares_counts: false,
            evenkeel: None,
        }
    }

    fn cover(&mut self, scope: &Scope, conditions: &[MatchCondition]) {
        for rule in scope.resource_rules.iter().map(|named| &named.rule) {
            self.operations.extend(rule.operations.iter().cloned());
            for (group, resource) in rule
                .api_groups
                .iter()
                .flat_map(|group| rule.resources.iter().map(move |it| (group, it)))
            {
                let name =
                    if group.is_empty() { resource.clone() } else { format!("{resource}.{group}") };
                if !self.resources.contains(&name) {
                    self.resources.push(name);
                }
            }
        }
        let selectors: [(&str, &Selector); 2] =
            [("namespaces", &scope.namespace_selector), ("objects", &scope.object_selector)];
        let selectors = selectors.into_iter().filter(|(_, selector)| !selector.is_empty());
        self.limited_by.extend(selectors.map(|(of, selector)| format!("{of} {selector}")));
        self.limited_by.extend(conditions.iter().map(|it| format!("condition {}", it.name)));
        self.in_force = !self.resources.is_empty();
    }
}

/// How many endpoints of its Service are ready, and how many there are, where that is known.
fn replicas_of(webhook: &Webhook, inventory: &Inventory) -> Option<(usize, usize)> {
    let service =
        webhook.service().filter(|it| inventory.is_complete("EndpointSlice", &it.namespace))?;
    if inventory.service_of(webhook).is_some_and(|it| it.is_external_name) {
        return None;
    }
    // A pod can be in two slices for a moment.
    let mut replicas = BTreeMap::new();
    for endpoint in inventory.slices_of(service).into_iter().flat_map(|it| it.items("/endpoints")) {
        if endpoint["conditions"]["terminating"] != true {
            let key = [&endpoint["targetRef"]["name"], &endpoint["addresses"][0]]
                .map(ToString::to_string);
            *replicas.entry(key).or_default() |= endpoint["conditions"]["ready"] != false;
        }
    }
    Some((replicas.values().filter(|is_ready: &&bool| **is_ready).count(), replicas.len()))
}
