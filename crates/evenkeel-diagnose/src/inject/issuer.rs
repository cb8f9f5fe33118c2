//! Signs that something other than evenkeel looks after a webhook's certificate.

use super::mount::is_issued_for;
use super::options::Options;
use super::site::Site;
use crate::injector::injector_annotation;
use crate::object::Object;
use crate::webhook::Webhook;

/// Whether the input fills a bundle of the site or one of its `secrets`, or asks an issuer to.
pub(super) fn is_in_sight(site: &Site<'_>, secrets: &[String]) -> bool {
    let is_filled = |secret: &Object| {
        secrets.iter().any(|name| name == secret.name())
            && ["/data", "/stringData"].iter().any(|at| !secret.labels(at).is_empty())
    };
    site.webhooks().any(|it| carries_a_ca(it) || injector_annotation(&it.object).is_some())
        || secrets.iter().any(|secret| is_issued_for(site, secret))
        || site.inventory.all("Secret", site.namespace()).any(is_filled)
}

/// Whether its `caBundle` is more than a placeholder.
pub(super) fn carries_a_ca(webhook: &Webhook) -> bool {
    webhook.bundle().is_some_and(|bundle| !bundle.is_empty())
}

/// The API server speaks only TLS, so an application without it ran only behind something that had
/// a certificate.
pub(super) fn may_be_live(options: &Options, site: &Site<'_>, follows: bool) -> bool {
    let has_an_issuer =
        |it: &Webhook| it.bundle().is_some() || injector_annotation(&it.object).is_some();
    !options.plain_http || follows || site.webhooks().any(has_an_issuer)
}
