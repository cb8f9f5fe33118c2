//! Signs that something other than evenkeel looks after a webhook's certificate.

use evenkeel_objects::{Object, Webhook, injector_annotation};

use crate::mount::is_issued_for;
use crate::options::Options;
use crate::site::Site;

/// Whether the input fills a bundle of the site or one of its `secrets`, or asks an issuer to.
pub(crate) fn is_in_sight(site: &Site<'_>, secrets: &[String]) -> bool {
    let is_filled =
        |secret: &Object| ["/data", "/stringData"].iter().any(|at| !secret.labels(at).is_empty());
    site.webhooks().any(|it| carries_a_ca(it) || injector_annotation(&it.object).is_some())
        || secrets.iter().any(|secret| is_issued_for(site, secret))
        || secrets.iter().filter_map(|name| site.find("Secret", name)).any(is_filled)
}

/// Whether its `caBundle` is more than a placeholder.
pub(crate) fn carries_a_ca(webhook: &Webhook) -> bool {
    webhook.bundle().is_some_and(|bundle| !bundle.is_empty())
}

/// The API server speaks only TLS, so an application without it ran only behind something that had
/// a certificate.
pub(crate) fn may_be_live(options: &Options, site: &Site<'_>, follows: bool) -> bool {
    let has_an_issuer =
        |it: &Webhook| it.bundle().is_some() || injector_annotation(&it.object).is_some();
    !options.plain_http || follows || site.webhooks().any(has_an_issuer)
}
