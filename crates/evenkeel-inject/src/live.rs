//! What would make a sidecar fail calls if it were applied over the install that runs.
//!
//! The input does not show whether anything runs, or what was done to it since. So only a user who
//! names the mode gets such a sidecar.

use crate::draft::{Refusals, refusal};
use crate::group::Group;
use crate::mode::Mode;
use crate::options::Options;
use crate::sidecar::{Ordinal, Sidecar};
use crate::{issuer, routing};

pub(crate) fn check(
    options: &Options,
    group: &Group<'_>,
    mode: Mode,
    sidecars: &[Sidecar],
) -> Result<(), Refusals> {
    let mut refusals = Vec::new();
    for (site, sidecar) in group.sites.iter().zip(sidecars) {
        let may_be_live = issuer::may_be_live(options, site, mode == Mode::Follow);
        if may_be_live && routing::shared_name(site).is_none() {
            let application = &site.applications[0];
            refusals.push(application.refuse(format!(
                "{}. If no pod runs yet, or the pods have a sidecar already, say --mode {mode} now",
                routing::two_steps(site, application, mode)
            )));
        }
        for application in &site.applications {
            let old = application.port;
            let new = sidecar.ports.webhook;
            for policy in routing::other_policies(site, old, new) {
                let cause = format!(
                    "it names port {old}, and may keep calls from a sidecar that is Ready: add port \
                     {new}, or if it does not cover the webhook's pods, say --mode {mode}"
                );
                refusals.push(refusal(policy, "", cause));
            }
        }
    }
    Refusals::unless_empty(refusals)
}

/// A name that mode `pod` gave need not be live yet, so a second run must not take the second step.
pub(crate) fn check_names(group: &Group<'_>) -> Result<(), Refusals> {
    for (at, site) in group.sites.iter().enumerate() {
        if routing::shared_name(site) == Some(&Ordinal(at).name()) {
            let cause = "mode pod named its port: once that has rolled out, say --mode follow";
            return Err(site.applications[0].refuse(cause).into());
        }
    }
    Ok(())
}
