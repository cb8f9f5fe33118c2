//! The resources that the API server sends to no webhook.

use evenkeel_core::registration::Rule;
use evenkeel_objects::Webhook;

/// What the API server sends to no webhook, so that none can guard itself.
const CONFIGURATIONS: (&str, [&str; 6]) = (
    "admissionregistration.k8s.io",
    [
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
        "mutatingadmissionpolicies",
        "mutatingadmissionpolicybindings",
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ],
);

/// The groups that hold only reviews of tokens and of access.
const REVIEW_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

/// The minor version from which those are sent to no webhook either.
pub const REVIEWS_EXEMPT_FROM: u32 = 37;

pub const NEVER_SENT: &str = "the API server sends them to no webhook";

/// Why a resource is exempt.
#[derive(PartialEq)]
pub enum Exempt {
    Configurations,
    Reviews,
}

/// Each resource of each of a webhook's rules as a rule of its own, with the index of the whole.
pub fn single_resources(webhook: &Webhook) -> impl Iterator<Item = (usize, Rule)> {
    webhook.entry.rules.iter().enumerate().flat_map(|(index, whole)| {
        let single =
            move |it: &String| (index, Rule { resources: vec![it.clone()], ..whole.clone() });
        whole.resources.iter().map(single)
    })
}

/// `rule` has one resource.
pub fn exemption(rule: &Rule) -> Option<Exempt> {
    let resource = rule.resources[0].as_str();
    let names = |group: &str| rule.api_groups.iter().any(|named| named == group);
    let (group, configurations) = CONFIGURATIONS;
    if (names(group) || names("*")) && configurations.contains(&resource) {
        return Some(Exempt::Configurations);
    }
    let is_review = resource.ends_with("reviews") || resource == "*";
    (is_review && REVIEW_GROUPS.into_iter().any(names)).then_some(Exempt::Reviews)
}

/// Whether reviews of tokens or access fail while `webhook` is down, in this minor version.
pub fn gates_reviews(webhook: &Webhook, minor: Option<u32>) -> bool {
    webhook.fails_closed && minor.is_none_or(|minor| minor < REVIEWS_EXEMPT_FROM)
}
