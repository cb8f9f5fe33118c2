//! The one place where the evidence on a webhook is weighed.
//!
//! The API server's own calls are the only ones that count, so they outrank ours both ways: if they
//! fail, it does not help that ours pass, and if they pass, ours have most likely met a fault of our
//! route. But each of its calls meets one replica, perhaps over an old connection. So ours still show
//! a replica that differs from the rest, and a certificate that the next handshake will refuse. A
//! timeout that only we saw at a server shows nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Inventory, Object, Webhook};

use super::counts::Calls;
use super::probed::{Broken, Layer, Probed, Route, Symptom};

/// After a CRD has been mended, its old watch cache goes on calling the old webhook for 5 s.
const OLD_CACHE_LIFE: Duration = Duration::from_secs(6);

/// What was seen of one webhook.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    /// Its probes, on every route.
    pub probes: Vec<Probed>,
    /// Why each dry run that was meant for it showed nothing.
    pub misses: Vec<String>,
    /// What the API server counted while we looked.
    pub calls: Option<Calls>,
    /// What it had counted before.
    pub earlier: Calls,
    /// Its configuration or CRD after each change while it was watched.
    pub revisions: Vec<Arc<Object>>,
    /// The metadata of the Secrets that its pods mount, if its certificate is at fault.
    pub secrets: Vec<Object>,
    /// Whether a handler that fails on an object of ours is at fault even with no other sign.
    pub is_strict: bool,
    /// Whether a timeout of ours is. Otherwise it may be the doing of our own route, or of our own load.
    pub is_from_nearby: bool,
}

/// What the evidence comes to.
#[derive(Debug, Clone, Default)]
pub struct Verdict {
    /// The first broken link.
    pub failure: Option<Probed>,
    /// Whether the API server's own calls were seen to get through, and none to fail.
    pub api_server_passes: bool,
    /// Whether any of them got through, whatever became of the others.
    pub some_call_passes: bool,
    /// Whether one of our own probes passed.
    pub some_replica_passes: bool,
    /// The failures of our own probes that are not held against it.
    pub set_aside: Vec<Probed>,
}

impl Verdict {
    /// One for each of the inventory's webhooks, from one item of `evidence` each.
    pub fn all(inventory: &Inventory, evidence: &[Evidence]) -> Vec<Self> {
        let each = || inventory.webhooks.iter().zip(evidence);
        let has_failed = |evidence: &Evidence| evidence.probes.iter().any(is_failure);
        let weigh = |webhook: &Webhook, own: &Evidence, our_timeouts_count| {
            // Namesakes share their counts, which are then those of the one that is seen to fail.
            let explains = |(other, theirs): (&Webhook, &Evidence)| {
                (other.kind, &other.name) == (webhook.kind, &webhook.name) && has_failed(theirs)
            };
            let calls = own
                .calls
                .filter(|it| it.failures() == 0 || has_failed(own) || !each().any(explains));
            Self::of(webhook, own, calls.unwrap_or_default(), our_timeouts_count)
        };
        // A request can run out of time before the API server has called each webhook of a server.
        let hanging = each().filter(|(webhook, own)| weigh(webhook, own, false).hangs());
        let hanging = BTreeSet::from_iter(hanging.map(|(webhook, _)| webhook.server()));
        each()
            .map(|(webhook, own)| {
                weigh(webhook, own, own.is_from_nearby || hanging.contains(&webhook.server()))
            })
            .collect()
    }

    /// How long an outage that is over may go on adding failed calls, if those are the only sign of a
    /// fault and others have succeeded. A slow call is counted when it ends.
    pub fn time_for_old_calls(&self, webhook: &Webhook, evidence: &Evidence) -> Option<Duration> {
        self.failure.as_ref().filter(|failure| failure.symptom == Symptom::Counted)?;
        let calls = evidence.calls.filter(|calls| calls.answered > 0)?;
        match calls.milliseconds >= 1000 * calls.failures() {
            true => Some(Duration::from_secs(webhook.timeout_seconds.into())),
            false => (webhook.kind == TargetKind::Crd).then_some(OLD_CACHE_LIFE),
        }
    }

    /// Whether the certificate or the bundle is at fault.
    pub fn is_distrusted(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| {
            failure.symptom == Symptom::Distrusted
                || (failure.failed_layer == Some(Layer::Config)
                    && failure.symptom == Symptom::Plain)
        })
    }

    /// Whether the API server's calls fail although ours pass.
    pub(crate) fn only_api_server_fails(&self) -> bool {
        self.some_replica_passes && self.failure.iter().any(|it| it.route == Route::ApiServer)
    }

    /// Whether some replicas fail, and others work.
    pub(crate) fn is_partial(&self) -> bool {
        self.some_replica_passes && self.failure.iter().any(|it| it.route != Route::ApiServer)
    }

    /// Whether its calls wait for their whole timeout.
    pub(crate) fn hangs(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.symptom == Symptom::NoAnswer)
    }

    fn of(webhook: &Webhook, evidence: &Evidence, calls: Calls, our_timeouts_count: bool) -> Self {
        let called = evidence.probes.iter().filter(|probe| !probe.unready);
        let (theirs, ours): (Vec<_>, Vec<_>) = called.partition(|it| it.route == Route::ApiServer);
        let failed = theirs.iter().copied().filter(|it| is_failure(it));
        let their_failure = failed.min_by_key(|it| is_vague(it)).cloned();
        let their_failure = their_failure.or_else(|| counted_failure(webhook, calls));
        let some_call_passes =
            calls.answered > 0 || theirs.iter().any(|it| it.ok && !it.is_inconclusive);
        let api_server_passes = their_failure.is_none() && some_call_passes;
        let some_pass = ours.iter().any(|probe| probe.ok);
        let stands = |probe: &&Probed| match &their_failure {
            None if probe.symptom == Symptom::NoAnswer && !our_timeouts_count => false,
            _ if is_beyond_doubt(webhook, probe, some_pass) => true,
            Some(theirs) => explains(probe, theirs),
            None if api_server_passes && evidence.has_tried(probe) => false,
            None => is_enough_alone(probe, evidence, some_pass),
        };
        let (standing, set_aside): (Vec<_>, Vec<_>) =
            ours.iter().copied().filter(|it| is_failure(it)).partition(stands);
        let our_failure = standing.into_iter().min_by_key(|it| it.failed_layer).cloned();
        let casualty = evidence.probes.iter().find(|probe| probe.symptom == Symptom::WentDown);
        Self {
            api_server_passes,
            some_call_passes,
            some_replica_passes: some_pass,
            set_aside: set_aside.into_iter().cloned().collect(),
            failure: casualty.cloned().or(our_failure).or(their_failure),
        }
    }
}

impl Evidence {
    /// Whether a dry run was made with this operation.
    pub(crate) fn has_dry_run(&self, operation: &str) -> bool {
        let mut theirs = self.probes.iter().filter(|probe| probe.route == Route::ApiServer);
        theirs.any(|probe| probe.operation.as_deref() == Some(operation))
    }

    /// Whether the API server's calls were like the one of ours that failed. A handler can fail on one
    /// operation alone.
    pub(crate) fn has_tried(&self, failure: &Probed) -> bool {
        let operation = failure.operation.as_deref().filter(|_| failure.is_of_the_handler());
        operation.is_none_or(|operation| self.has_dry_run(operation))
    }
}

impl Probed {
    /// Whether it may have failed only for the object that we made up.
    pub(crate) fn is_of_the_handler(&self) -> bool {
        [Symptom::Handler, Symptom::BadPatch].contains(&self.symptom)
    }

    /// A port-forward dials the pod's loopback, where a server need not listen.
    pub(crate) fn is_refused_forward(&self) -> bool {
        self.route == Route::PortForward && self.failed_layer == Some(Layer::Tcp)
    }
}

fn is_failure(probe: &Probed) -> bool {
    probe.failed_layer.is_some() && !probe.unready
}

fn is_vague(failure: &Probed) -> bool {
    [Symptom::Counted, Symptom::NoAnswer, Symptom::Unknown].contains(&failure.symptom)
}

/// Whether a failure of ours holds whatever the API server's calls show.
fn is_beyond_doubt(webhook: &Webhook, failure: &Probed, others_pass: bool) -> bool {
    let is_in_the_objects = failure.failed_layer <= Some(Layer::Endpoints);
    // A URL's host, and the system's roots, may be others for the API server.
    let is_distrusted = failure.symptom == Symptom::Distrusted
        && webhook.service().is_some()
        && webhook.bundle().is_some();
    // The API server takes a call that was turned away to another replica, and has its own certificate.
    let is_ours_alone = [Symptom::TurnedAway, Symptom::WantsClient].contains(&failure.symptom);
    is_in_the_objects || is_distrusted || (others_pass && !is_ours_alone)
}

/// Whether a failure of ours is the one that the API server meets, which we then see in more detail.
fn explains(ours: &Probed, theirs: &Probed) -> bool {
    let is_dropped = theirs.failed_layer == Some(Layer::Tcp) && theirs.symptom == Symptom::Plain;
    let is_in_the_reply = |failure: &Probed| failure.failed_layer >= Some(Layer::Http);
    match theirs.symptom {
        Symptom::Counted => true,
        symptom if !symptom.is_at_its_layer() => false,
        // Its own words say what is wrong with its certificate.
        Symptom::WantsClient if ours.symptom == Symptom::WantsClient => false,
        _ if ours.symptom == Symptom::WantsClient => theirs.failed_layer == Some(Layer::Tls),
        Symptom::NoAnswer => [Symptom::NoAnswer, Symptom::TurnedAway].contains(&ours.symptom),
        _ => {
            is_dropped
                || ours.failed_layer == theirs.failed_layer
                || (is_in_the_reply(ours) && is_in_the_reply(theirs))
        }
    }
}

/// Whether a failure of ours shows a fault when nothing is known of the API server's calls.
fn is_enough_alone(failure: &Probed, evidence: &Evidence, others_pass: bool) -> bool {
    let has_never_failed = evidence.earlier.answered > 0 && evidence.earlier.failures() == 0;
    let is_out_of_reach = failure.failed_layer == Some(Layer::Dns)
        || (failure.failed_layer == Some(Layer::Tcp) && failure.symptom == Symptom::NoAnswer);
    match failure.symptom {
        Symptom::Handler | Symptom::BadPatch => {
            evidence.is_strict || evidence.earlier.failures() > 0
        }
        Symptom::TurnedAway => !others_pass,
        Symptom::WantsClient => false,
        _ => !(failure.is_refused_forward() || is_out_of_reach && has_never_failed),
    }
}

fn counted_failure(webhook: &Webhook, calls: Calls) -> Option<Probed> {
    let lost = calls.failed + calls.failed_open;
    // An error does no harm to a request that another condition excludes.
    let is_decisive = webhook.entry.match_conditions.len() == 1 || calls.excluded == 0;
    let waited = calls.milliseconds >= u64::from(webhook.timeout_seconds) * 900;
    let (count, what, layer, symptom) = if calls.not_found > 0 {
        (calls.not_found, "calls that got a 404", Layer::Review, Symptom::WrongPath)
    } else if lost > 0 && waited && calls.answered == 0 {
        (lost, "calls that got no answer", Layer::Tcp, Symptom::NoAnswer)
    } else if lost > 0 {
        (lost, "calls that failed", Layer::Http, Symptom::Counted)
    } else if calls.bad_patches > 0 && webhook.takes_dry_runs() {
        (calls.bad_patches, "patches that did not apply", Layer::Review, Symptom::BadPatch)
    } else if calls.condition_errors > 0 && is_decisive {
        (
            calls.condition_errors,
            "errors in its match conditions",
            Layer::Config,
            Symptom::Condition,
        )
    } else {
        return None;
    };
    let cause = format!(
        "the API server's own counts show {what}: {count} just now, beside {} answered",
        calls.answered
    );
    Some(
        Probed::blank(webhook, Route::ApiServer)
            .ended(Err(Broken::at(layer, cause).showing(symptom))),
    )
}
