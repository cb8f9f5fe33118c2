//! One file for each finding. To add one, give it a [`Code`](crate::Code), a file, and a row here.

mod added_in_one_step;
mod admission_cycle;
mod bad_match_condition;
mod bad_reply;
mod blocks_critical_pods;
mod blocks_own_install;
mod blocks_own_pods;
mod blocks_system;
mod bundle_lacks_conversion;
mod bundle_wiped;
mod ca_swapped;
mod certificate_expiring;
mod certificate_lacks_name;
mod chains_differ;
mod closed_while_down;
mod contested_ca_bundle;
mod contested_field;
mod conversion_deadlock;
mod conversion_dropped;
mod conversion_stays;
mod crash_looping;
mod crd_deleted;
mod denies_finalizing;
mod drops_fields;
mod empty_rules;
mod ephemeral_containers;
mod exempt_rule;
mod expired_ca_bundle;
mod generated_ca;
mod headless_service;
mod helm_hook;
mod impossible_operation;
mod invalid_csv;
mod invalid_url;
mod leftover_owner;
mod mutates_pod_updates;
mod needless_conversion;
mod network_policy_blocks;
mod no_ca_bundle;
mod no_ca_source;
mod no_crd_guard;
mod no_disruption_budget;
mod no_drain;
mod no_endpoints;
mod no_pods_left;
mod no_readiness_probe;
mod no_service;
mod not_phased_in;
mod old_stored_version;
mod overlapping_versions;
mod placeholder_ca_bundle;
mod port_mismatch;
mod port_moves;
mod port_out_of_reach;
mod publishes_unready;
mod renamed_objects;
mod rendered_ca_bundle;
mod rule_matches_nothing;
mod rules_wiped;
mod secret_goes_with_csv;
mod selector_moves;
mod selects_strangers;
mod set_of_objects;
mod shared;
mod sidecar_removed;
mod single_replica;
mod stale_managed_fields;
mod stale_owner_references;
mod stale_twin;
mod still_exempt;
mod still_failing_open;
mod stuck_barrier;
mod taken_field;
mod taken_over;
mod timeouts_add_up;
mod two_disruption_budgets;
mod unavailable_api_service;
mod unconverted_versions;
mod unreachable;
mod unreadable_objects;
mod unsafe_order;
mod unsafe_rollout;
mod unserved_stored_version;
mod untrusted_certificate;
mod version_dropped;
mod version_not_served;

use crate::rule::Rule;

/// In the order in which they run, and in which the manual lists those of one topic.
pub(crate) const RULES: &[Rule] = &[
    empty_rules::RULE,
    not_phased_in::RULE,
    rule_matches_nothing::RULE,
    impossible_operation::RULE,
    overlapping_versions::RULE,
    exempt_rule::RULE,
    bad_match_condition::RULE,
    unsafe_order::RULE,
    helm_hook::RULE,
    invalid_csv::RULE,
    stuck_barrier::RULE,
    bundle_lacks_conversion::RULE,
    mutates_pod_updates::RULE,
    ephemeral_containers::RULE,
    timeouts_add_up::RULE,
    invalid_url::RULE,
    no_service::RULE,
    headless_service::RULE,
    port_mismatch::RULE,
    no_endpoints::RULE,
    conversion_deadlock::RULE,
    crash_looping::RULE,
    stale_twin::RULE,
    selects_strangers::RULE,
    renamed_objects::RULE,
    network_policy_blocks::RULE,
    no_ca_bundle::RULE,
    no_ca_source::RULE,
    placeholder_ca_bundle::RULE,
    expired_ca_bundle::RULE,
    rendered_ca_bundle::RULE,
    generated_ca::RULE,
    no_crd_guard::RULE,
    blocks_system::RULE,
    blocks_own_install::RULE,
    blocks_own_pods::RULE,
    blocks_critical_pods::RULE,
    admission_cycle::RULE,
    unsafe_rollout::RULE,
    no_drain::RULE,
    single_replica::RULE,
    no_readiness_probe::RULE,
    publishes_unready::RULE,
    no_disruption_budget::RULE,
    two_disruption_budgets::RULE,
    unreachable::RULE,
    untrusted_certificate::RULE,
    bad_reply::RULE,
    unavailable_api_service::RULE,
    contested_ca_bundle::RULE,
    contested_field::RULE,
    taken_field::RULE,
    leftover_owner::RULE,
    secret_goes_with_csv::RULE,
    still_failing_open::RULE,
    still_exempt::RULE,
    taken_over::RULE,
    drops_fields::RULE,
    denies_finalizing::RULE,
    chains_differ::RULE,
    certificate_expiring::RULE,
    old_stored_version::RULE,
    unserved_stored_version::RULE,
    stale_managed_fields::RULE,
    unreadable_objects::RULE,
    stale_owner_references::RULE,
    unconverted_versions::RULE,
    needless_conversion::RULE,
    set_of_objects::RULE,
    version_dropped::RULE,
    version_not_served::RULE,
    conversion_stays::RULE,
    conversion_dropped::RULE,
    crd_deleted::RULE,
    rules_wiped::RULE,
    bundle_wiped::RULE,
    ca_swapped::RULE,
    certificate_lacks_name::RULE,
    added_in_one_step::RULE,
    closed_while_down::RULE,
    no_pods_left::RULE,
    selector_moves::RULE,
    port_moves::RULE,
    port_out_of_reach::RULE,
    sidecar_removed::RULE,
];
