//! Webhooks that fail open, and yet can refuse a request between them. Mutators run in turn, then the
//! validators all at once, and the whole write has one deadline.

use evenkeel_core::registration::{Rule, TargetKind};
use evenkeel_core::text::listed;
use evenkeel_objects::{ApiRequest, Inventory, Match, NAME_LABEL, Webhook};

use evenkeel_core::review::specimen;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::Warning;
use crate::fix::Fix;

/// How long the API server gives a write.
const DEADLINE_SECONDS: u32 = 34;

/// What the webhooks on one request may take together, which leaves time for the rest.
const BUDGET_SECONDS: u32 = 20;

/// Webhooks that one request waits for in turn, and for longer than it may.
pub(super) struct Overrun<'a> {
    webhooks: Vec<&'a Webhook>,
    request: String,
}

pub(super) fn check(case: &mut Case<'_>) {
    let inventory = case.inventory;
    let fails_open = |index: usize| !inventory.webhooks[index].fails_closed;
    let Some(overrun) = Overrun::find(case.index, inventory, fails_open) else { return };
    let names = Vec::from_iter(overrun.webhooks.iter().map(|webhook| webhook.name.as_str()));
    let message = format!(
        "on {} the timeouts of {} add up to {} s, and a request has {DEADLINE_SECONDS} s, so while \
         they hang it is refused although they fail open",
        overrun.request,
        listed(&names, 5),
        seconds(&overrun.webhooks),
    );
    let share = overrun.share();
    let mut fix = Fix::advice(format!("lower each timeoutSeconds to {share}, or take some out"));
    for webhook in overrun.webhooks.iter().filter(|webhook| webhook.timeout_seconds > share) {
        fix = fix.setting_on(webhook, "/timeoutSeconds", share.into());
    }
    case.flag(Warning, Code::TimeoutsAddUp, "/timeoutSeconds", message, fix);
    case.blame(Code::TimeoutsAddUp, format!("the timeouts of {}", names.join(" ")));
}

impl<'a> Overrun<'a> {
    /// One on a request that the webhook at `index` is sent, among those that `count`.
    pub fn find(
        index: usize,
        inventory: &'a Inventory,
        count: impl Fn(usize) -> bool,
    ) -> Option<Self> {
        let webhook = inventory.webhooks.get(index).filter(|_| count(index))?;
        let all = inventory.webhooks.iter().enumerate();
        let counted = Vec::from_iter(all.filter(|(at, _)| count(*at)).map(|(_, other)| other));
        let rules = webhook.entry.rules.iter();
        let mut resources = rules.flat_map(|rule| rule.resources.iter().map(move |it| (rule, it)));
        resources.find_map(|(rule, resource)| Self::on(webhook, rule, resource, &counted))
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
        (has_it && seconds(&webhooks) >= DEADLINE_SECONDS.into())
            .then(|| Self { webhooks, request: format!("{operation} of {resource}") })
    }
}

fn seconds(webhooks: &[&Webhook]) -> u64 {
    webhooks.iter().map(|webhook| u64::from(webhook.timeout_seconds)).sum()
}
