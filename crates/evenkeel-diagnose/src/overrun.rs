//! Webhooks that fail open, and yet can refuse a request between them. Mutators run in turn, then the
//! validators all at once, and the whole write has one deadline.

use evenkeel_core::registration::{Rule, TargetKind};
use evenkeel_core::review::specimen;
use evenkeel_objects::{ApiRequest, Match, NAME_LABEL, Webhook};

/// How long the API server gives a write.
pub(crate) const DEADLINE_SECONDS: u32 = 34;

/// What the webhooks on one request may take together, which leaves time for the rest.
const BUDGET_SECONDS: u32 = 20;

/// Webhooks that one request waits for in turn, and for longer than it may.
pub(crate) struct Overrun<'a> {
    pub webhooks: Vec<&'a Webhook>,
    pub request: String,
}

impl<'a> Overrun<'a> {
    /// One on a request that `webhook` is sent, among those that are `counted`.
    pub fn find(webhook: &Webhook, counted: &[&'a Webhook]) -> Option<Self> {
        let rules = webhook.entry.rules.iter();
        let mut resources = rules.flat_map(|rule| rule.resources.iter().map(move |it| (rule, it)));
        resources.find_map(|(rule, resource)| Self::on(webhook, rule, resource, counted))
    }

    /// How long they may take together.
    pub fn seconds(&self) -> u64 {
        self.webhooks.iter().map(|webhook| u64::from(webhook.timeout_seconds)).sum()
    }

    /// A timeout under which they all fit.
    pub fn share(&self) -> u32 {
        (BUDGET_SECONDS / self.webhooks.len() as u32).max(1)
    }

    fn on(webhook: &Webhook, rule: &Rule, resource: &str, counted: &[&'a Webhook]) -> Option<Self> {
        let first = |list: &'_ [String], for_any: &'static str| {
            list.first().map(|it| if it == "*" { for_any } else { it }.to_owned())
        };
        let operation = first(&rule.operations, "CREATE")?;
        let (group, version) = (first(&rule.api_groups, "")?, first(&rule.api_versions, "v1")?);
        let resource = if resource.starts_with('*') { "configmaps" } else { resource };
        let (namespace, labels) =
            (webhook.entry.namespace_selector.example(), webhook.entry.object_selector.example());
        let call = ApiRequest {
            operation: &operation,
            group: &group,
            version: &version,
            resource: resource.trim_end_matches("/*"),
            namespace: namespace.get(NAME_LABEL).map_or(specimen::NAME, String::as_str),
            namespace_labels: Some(&namespace),
            objects: vec![&labels],
        };
        let met = counted.iter().copied().filter(|other| other.matches(&call) == Match::Yes);
        let (mut webhooks, validators): (Vec<_>, Vec<_>) =
            met.partition(|other| other.kind == TargetKind::Mutating);
        webhooks.extend(validators.into_iter().max_by_key(|other| other.timeout_seconds));
        let has_it = webhooks.iter().any(|other| std::ptr::eq(*other, webhook));
        let this = Self { webhooks, request: format!("{operation} of {resource}") };
        (has_it && this.seconds() >= DEADLINE_SECONDS.into()).then_some(this)
    }
}
