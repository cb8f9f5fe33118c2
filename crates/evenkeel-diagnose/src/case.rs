//! What a rule is given.

use std::sync::Arc;

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Installer, Inventory, Object, ServiceBackend, Webhook, Workload};
use jiff::Timestamp;

use crate::evidence::{Evidence, Layer, Probed, Route, Stored, Symptom, Verdict};
use crate::exemption::Purpose;
use crate::fault::{Fault, Note};
use crate::fix::{Consent, Fix};
use crate::gates::Gates;
use crate::outage::{Impact, Outage, stalled_collection, stuck_namespaces};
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
    /// For the doctor, what it read of the objects of each CRD.
    pub stored: &'a [Stored],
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
        let is_there = |it: &Breakdown<'_>| it.layer == layer && it.symptom.is_at_its_layer();
        self.breakdown.as_ref().is_some_and(is_there)
    }

    /// Whether its calls fail.
    pub fn is_down(&self) -> bool {
        self.breakdown.as_ref().is_some_and(|breakdown| breakdown.symptom != Symptom::WentDown)
    }

    /// Whether failed calls were counted, and none got through. A cause that fails them all may be why.
    pub fn fails_unexplained(&self) -> bool {
        self.shows(Symptom::Counted) && self.verdict().is_some_and(|it| !it.some_call_passes)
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
        let are_refused = are_refused && !Purpose::Everything.is_granted_by(webhook);
        let impact = Impact::of(webhook, inventory, are_refused);
        let mut stuck = stuck_namespaces(inventory, |message| webhook.is_named_in(message));
        stuck.extend(stalled_collection(&webhook.object, whole.stored));
        let outage = Outage {
            impact: if verdict.is_partial() { impact.on_some_replicas() } else { impact },
            stuck,
        };
        Some(Self { failure, layer, symptom, outage, overruns, last_resort })
    }

    /// In the words of whoever met it.
    pub fn cause(&self) -> &'a str {
        self.failure.cause.as_deref().unwrap_or_default()
    }
}

/// What lets requests through unchecked. `overrun` is the one that it would be in if it failed open.
fn failing_open(webhook: &Webhook, symptom: Symptom, overrun: Option<Overrun<'_>>) -> Option<Fix> {
    let is_off = Purpose::Everything.is_granted_by(webhook);
    if !webhook.fails_closed || webhook.kind == TargetKind::Crd || is_off {
        return None;
    }
    let advice = "if requests cannot wait for that, admit them unchecked";
    if let Some(installer) = webhook.object.reconciler() {
        let fix = Fix::advice(format!(
            "{advice}. {installer} would undo failurePolicy: Ignore, so this command turns the webhook \
             off with a match condition, until you undo it"
        ));
        return Some(fix.exempting(webhook, Purpose::Everything, &[]).needing(Consent::LastResort));
    }
    // A patch that does not apply fails its request under either policy.
    if symptom == Symptom::BadPatch {
        return None;
    }
    let fix = Fix::advice(format!("{advice} until then")).needing(Consent::LastResort);
    let fix = fix.setting_on(webhook, "/failurePolicy", "Ignore".into());
    Some(match overrun {
        Some(overrun) => fix.setting_on(webhook, "/timeoutSeconds", overrun.share().into()),
        None => fix,
    })
}
