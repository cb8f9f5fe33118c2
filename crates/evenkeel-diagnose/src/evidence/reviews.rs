//! The reviews that are sent straight to a replica. No API server checks those first, so there is
//! none where we cannot be sure that it could have sent it.

use std::convert::identity;

use evenkeel_core::registration::TargetKind;
use evenkeel_core::review::made_up::{OPERATIONS, Review};
use evenkeel_core::review::specimen::Specimen;
use evenkeel_objects::{Inventory, Resource, Webhook, defined_by};
use evenkeel_versions::conditions_hold;

use super::made::Made;
use super::trial::made_up_requests;

/// One of a made-up object for each operation. A conversion is asked for each served version.
pub fn reviews_for(webhook: &Webhook, inventory: &Inventory) -> Vec<Review> {
    if webhook.kind == TargetKind::Crd {
        return conversions(webhook, inventory);
    }
    let first = |operation, dress: fn(Specimen) -> Specimen| {
        let valid = made_up_requests(webhook, operation, inventory).filter(|(_, it)| it.is_valid);
        let version = webhook.entry.review_version();
        let mut reviews = valid.map(|(_, made)| {
            Review::admission(webhook.kind, version, operation, dress(made.specimen))
        });
        reviews.find(|review| conditions_hold(&webhook.entry.match_conditions, review))
    };
    let mut reviews = Vec::from_iter(OPERATIONS.into_iter().filter_map(|it| first(it, identity)));
    // A patch may count on there being annotations, or replace those that there are.
    if webhook.kind == TargetKind::Mutating {
        reviews.extend(first("CREATE", Specimen::annotated));
    }
    reviews
}

fn conversions(webhook: &Webhook, inventory: &Inventory) -> Vec<Review> {
    let (stored, others): (Vec<_>, Vec<_>) = defined_by(&webhook.object)
        .partition(|resource| webhook.storage_version() == Some(&resource.version));
    let made = stored.first().and_then(|stored| Made::of(stored, webhook, inventory));
    let Some(made) = made.filter(|made| made.is_valid) else { return Vec::new() };
    let review = |to: &Resource| {
        Review::conversion_of(webhook.entry.review_version(), &to.api_version(), &made.specimen)
    };
    others.iter().filter(|resource| resource.is_served).map(review).collect()
}
