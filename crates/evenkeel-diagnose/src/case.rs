//! What a rule is given.

use std::sync::Arc;

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Installer, Inventory, Object, ServiceBackend, Webhook, Workload};
use jiff::Timestamp;

use crate::evidence::{Evidence, Layer, Probed, Route, Symptom, Verdict};
use crate::fault::{Fault, Note};
use crate::fix::Fix;
use crate::gates::Gates;
use crate::outage::{Impact, Outage, stuck_namespaces};
use crate::overrun::Overrun;

/// Everything under examination.
pub(crate) struct Whole<'a> {
    pub inventory: &'a Inventory,
    pub now: Timestamp,
    /// For files, their objects in order.
    pub applied: &'a [Arc<Object>],
    /// What applies those, if the user has said.
    pub installer: Option<Installer>,
    /// For the doctor, one item for each webhook.
    pub evidence: &'a [Evidence],
    pub verdicts: Vec<Verdict>,
    /// The webhooks that fail open.
    pub failing_open: Vec<&'a Webhook>,
    /// The workloads that the cluster marks as critical.
    pub critical: Vec<Workload<'a>>,
}

/// One webhook under examination.
pub(crate) struct Case<'a> {
    pub whole: &'a Whole<'a>,
    pub inventory: &'a Inventory,
    /// Its place in the inventory.
    pub index: usize,
    pub webhook: &'a Webhook,
    pub backend: Option<&'a ServiceBackend<'a>>,
    pub gates: Gates,
    /// How its calls are failing, if they are.
    pub breakdown: Option<Breakdown<'a>>,
}

/// A webhook's first broken link, and what comes of it.
pub(crate) struct Breakdown<'a> {
    pub failure: &'a Probed,
    pub layer: Layer,
    pub symptom: Symptom,
    pub outage: Outage,
    /// Whether it hangs beside others that fail open, for longer than a request may take.
    pub overruns: bool,
    /// What lets requests through, at a price.
    pub last_resort: Option<Fix>,
}

impl<'a> Case<'a> {
    /// A fault in a `field` of the webhook itself.
    pub fn fault(&self, field: &str, message: impl Into<String>, fix: Fix) -> Fault {
        Fault::at(&self.webhook.object, &format!("{}{field}", self.webhook.pointer), message, fix)
    }

    pub fn undecided(&self, reason: impl Into<String>) -> Note {
        Note::Undecided(self.index, reason.into())
    }

    pub fn is_live(&self) -> bool {
        self.webhook.object.file.is_none()
    }

    /// What stands behind it, if its calls go to pods there.
    pub fn pod_backend(&self) -> Option<&'a ServiceBackend<'a>> {
        self.backend.filter(|it| self.webhook.destination().is_ok() && !it.service.is_external_name)
    }

    /// What the doctor saw of it.
    pub fn evidence(&self) -> Option<&'a Evidence> {
        self.whole.evidence.get(self.index)
    }

    /// What that comes to.
    pub fn verdict(&self) -> Option<&'a Verdict> {
        self.whole.verdicts.get(self.index)
    }

    /// Whether its calls fail at `layer`, with no sign of a cause that lies elsewhere.
    pub fn fails_at(&self, layer: Layer) -> bool {
        use Symptom::{Condition, Counted, Proxy};
        let is_there = |it: &Breakdown<'_>| {
            it.layer == layer && ![Condition, Counted, Proxy].contains(&it.symptom)
        };
        self.breakdown.as_ref().is_some_and(is_there)
    }

    /// Whether its calls fail in this way.
    pub fn shows(&self, symptom: Symptom) -> bool {
        self.breakdown.as_ref().is_some_and(|breakdown| breakdown.symptom == symptom)
    }

    /// Whether none of its calls fails, and the API server is seen to get through to its server.
    pub fn is_reached(&self) -> bool {
        let mut all = self.inventory.webhooks.iter().zip(&self.whole.verdicts);
        self.breakdown.is_none()
            && all
                .any(|(other, it)| it.api_server_passes && other.server() == self.webhook.server())
    }

    /// Whether none of its calls fails, and each replica has answered a probe of ours.
    pub fn all_replicas_answer(&self) -> bool {
        let probes = self.evidence().into_iter().flat_map(|evidence| &evidence.probes);
        let mut ours = probes.filter(|probe| probe.route != Route::ApiServer).peekable();
        self.breakdown.is_none() && ours.peek().is_some() && ours.all(|probe| probe.ok)
    }
}

impl<'a> Breakdown<'a> {
    /// Of the webhook at `index`.
    pub fn of(index: usize, whole: &'a Whole<'a>) -> Option<Self> {
        let inventory = whole.inventory;
        let webhook = &inventory.webhooks[index];
        let verdict = whole.verdicts.get(index)?;
        let failure = verdict.failure.as_ref()?;
        let layer = failure.failed_layer?;
        let symptom = failure.symptom;
        if symptom == Symptom::WentDown {
            // That is our doing, and says nothing of which real requests fail.
            let outage = Outage { impact: Impact::plain("a replica is down"), stuck: Vec::new() };
            return Some(Self {
                failure,
                layer,
                symptom,
                outage,
                overruns: false,
                last_resort: None,
            });
        }
        let hanging = inventory.webhooks.iter().zip(&whole.verdicts).filter(|(_, it)| it.hangs());
        let mut hanging = Vec::from_iter(hanging.map(|(webhook, _)| webhook));
        let last_resort = failing_open(webhook, symptom, Overrun::find(webhook, &hanging));
        hanging.retain(|webhook| !webhook.fails_closed);
        let overruns = Overrun::find(webhook, &hanging).is_some();
        let are_refused = webhook.fails_closed || overruns || symptom == Symptom::BadPatch;
        let impact = Impact::of(webhook, inventory, are_refused);
        let outage = Outage {
            impact: if verdict.is_partial() { impact.on_some_replicas() } else { impact },
            stuck: stuck_namespaces(inventory, |message| webhook.is_named_in(message)),
        };
        Some(Self { failure, layer, symptom, outage, overruns, last_resort })
    }

    /// In the words of whoever met it.
    pub fn cause(&self) -> &'a str {
        self.failure.cause.as_deref().unwrap_or_default()
    }
}

/// `Ignore`, where that would let requests through. `overrun` is the one that it would then be in.
fn failing_open(webhook: &Webhook, symptom: Symptom, overrun: Option<Overrun<'_>>) -> Option<Fix> {
    // A patch that does not apply fails its request under either policy.
    if !webhook.fails_closed || webhook.kind == TargetKind::Crd || symptom == Symptom::BadPatch {
        return None;
    }
    let fix = Fix::advice("if requests cannot wait for that, admit them unchecked until then")
        .setting_on(webhook, "/failurePolicy", "Ignore".into());
    Some(match overrun {
        Some(overrun) => fix.setting_on(webhook, "/timeoutSeconds", overrun.share().into()),
        None => fix,
    })
}
