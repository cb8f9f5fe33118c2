//! What one round takes over from those before it.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_diagnose::{Calls, Evidence, Plan, Trial};
use evenkeel_objects::Webhook;
use tokio::time::Instant;

/// How long a refusal or a failed call is remembered.
const SPAN: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Memory {
    forbidden: Vec<(Trial, Instant)>,
    /// The last calls to each webhook, if they all failed while its replicas were well.
    failures: BTreeMap<[String; 2], (Calls, Instant)>,
}

impl Memory {
    /// `plans` without what RBAC has just refused, so that the audit log does not fill with it.
    pub fn allowed(&mut self, mut plans: Vec<Plan>, now: Instant) -> Vec<Plan> {
        self.forbidden.retain(|(_, at)| now - *at < SPAN);
        self.failures.retain(|_, (_, at)| now - *at < SPAN);
        for plan in &mut plans {
            plan.trials.retain(|trial| !self.forbidden.iter().any(|(known, _)| known == trial));
        }
        plans
    }

    pub fn note_forbidden(&mut self, trials: &[Trial], now: Instant) {
        self.forbidden.extend(trials.iter().map(|trial| (trial.clone(), now)));
    }

    /// With no dry runs, calls may be rarer than rounds. A round with none then goes by the last, or
    /// a broken route would never be seen in enough rounds running.
    pub fn complete(&mut self, webhook: &Webhook, evidence: &mut Evidence, now: Instant) {
        // The monitor runs beside the pods, so that calls once got through excuses nothing.
        evidence.earlier = Calls::default();
        let key = [webhook.object.reference(), webhook.name.clone()];
        let calls = evidence.calls.unwrap_or_default();
        if calls.answered > 0 || evidence.probes.iter().any(|probe| probe.failed_layer.is_some()) {
            self.failures.remove(&key);
        } else if calls.failures() > 0 {
            self.failures.insert(key, (calls, now));
        } else if let Some((last, _)) = self.failures.get(&key) {
            evidence.calls = Some(*last);
        }
    }
}
