//! A small policy engine. Each `Policy` requires labels on some resources, and the API server calls the
//! engine only for those. A pod can also say that it is busy, and then a node's drain waits for it.

mod command;
mod eviction;
mod policy;

pub use command::{Command, install};
use evenkeel::{Hook, Scope, Webhooks};
pub use policy::{Policy, PolicySpec, Target};

/// The engine's webhooks and its CRD.
pub fn webhooks() -> Webhooks {
    let labels = Hook::new("labels.policy.example.com")
        .resource("*", "*", "*")
        .scope(Scope::Namespaced)
        .rules_from(Policy::rules);
    let evictions = Hook::new("evictions.policy.example.com").resource("", "v1", "pods/eviction");
    Webhooks::new("policy-engine")
        .crd::<Policy>()
        .validate("policies.policy.example.com", policy::validate)
        .validate_as(labels, policy::enforce)
        .validate(evictions, eviction::guard)
}
