//! The steps of an injection, in order.

use std::sync::Arc;

use jiff::Timestamp;

use super::draft::{Draft, Injection, Refusals};
use super::options::Options;
use super::site::Site;
use super::{access, hazards, mount, pod, routing, targets};
use crate::finding::Code;
use crate::inventory::Inventory;
use crate::object::Object;
use crate::rules::lint;

/// Plans the injection into `objects`, of which `inventory` was made.
pub fn plan(
    options: &Options,
    objects: &[Arc<Object>],
    inventory: &Inventory,
    now: Timestamp,
) -> Result<Injection, Refusals> {
    let mut draft = Draft::new(objects);
    let mut refusals = Vec::new();
    for site in &Site::all(inventory, &mut draft)? {
        if let Err(Refusals(more)) = inject(options, site, &mut draft) {
            refusals.extend(more);
        }
    }
    Refusals::unless_empty(refusals)?;
    // What the sidecar cannot make up for.
    let lossy = [Code::UnsafeRollout, Code::PublishesUnready];
    for finding in lint(inventory, now).findings.iter().filter(|it| lossy.contains(&it.code)) {
        draft.warn(format!("{}: {}: {}", finding.object, finding.message, finding.fix.advice));
    }
    Ok(draft.finish())
}

fn inject(options: &Options, site: &Site<'_>, draft: &mut Draft<'_>) -> Result<(), Refusals> {
    if site.applications.iter().any(|application| application.sidecar().is_some()) {
        targets::clear(site, draft);
        return pod::refresh(options, site, draft);
    }
    let mounts = site.applications.iter().map(|application| match options.plain_http {
        true => Ok(None),
        false => mount::find(site, application, options.cert_volume.as_deref()).map(Some),
    });
    let mounts = mounts.collect::<Result<Vec<_>, _>>();
    let secret = mounts.iter().flatten().flatten().find_map(|mount| mount.secret.clone());
    let mut refusals = hazards::check(options, site, secret.as_deref());
    // An application that makes its own certificate has no mount yet, and that is no news.
    if refusals.is_empty() {
        refusals.extend(mounts.as_ref().err().cloned());
    }
    Refusals::unless_empty(refusals)?;

    if secret.is_none() && site.may_be_live(options) {
        draft.warn(format!(
            "there is no Secret to adopt for service {}, so over a live install its old pods \
                 are trusted only while their CA stays in the caBundle",
            site.reference
        ));
    }
    let sidecar = site.sidecar(secret, options.keep_issuer);
    targets::clear(site, draft);
    routing::point_at_sidecar(options, site, draft);
    for (application, mount) in site.applications.iter().zip(mounts.unwrap_or_default()) {
        pod::add_sidecar(options, site, application, mount.as_ref(), &sidecar, draft);
    }
    access::grant(site, &sidecar, draft)
}
