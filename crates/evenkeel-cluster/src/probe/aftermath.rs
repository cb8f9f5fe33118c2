//! Finds out whether a dry run of ours took a replica down.

use std::collections::BTreeSet;

use evenkeel_core::canary::TIME_TO_EXIT;
use evenkeel_core::review::made_up::WENT_DOWN;
use evenkeel_diagnose::{Broken, Layer, Learnt, Probed, Route, Symptom};
use evenkeel_objects::Webhook;
use tokio::time::sleep;

use super::prober::Prober;

/// What Go says of a call that the server did not see to its end.
const BROKEN_OFF: [&str; 2] = ["EOF", "connection reset"];

/// Made before one dry run, and asked after it.
pub(super) struct Aftermath<'a> {
    prober: &'a Prober<'a>,
    /// One webhook of each server that fails open and was whole, by its index. The API server's answer
    /// would not show that it broke the call off.
    silent: Vec<usize>,
}

impl<'a> Aftermath<'a> {
    /// For a dry run that gets to the webhooks at these indices.
    pub async fn before(prober: &'a Prober<'a>, reached: &[usize]) -> Self {
        let mut silent = Vec::new();
        let mut servers = BTreeSet::new();
        for &index in reached {
            let webhook = &prober.inventory.webhooks[index];
            if webhook.entry.fails_open()
                && servers.insert(webhook.server())
                && prober.was_whole(webhook).await
            {
                silent.push(index);
            }
        }
        Self { prober, silent }
    }

    /// The failure to report in place of what was `learnt` of a webhook, if it has lost a replica.
    pub async fn casualty(&self, index: usize, learnt: &Learnt) -> Option<Probed> {
        let cause = learnt.as_ref().ok().and_then(|probe| probe.cause.as_deref());
        let webhook = &self.prober.inventory.webhooks[index];
        if cause.is_some_and(|cause| cause.contains(WENT_DOWN)) {
            return Some(self.failure_of(webhook));
        }
        let was_broken_off =
            cause.is_some_and(|it| BROKEN_OFF.iter().any(|words| it.contains(words)));
        if was_broken_off {
            sleep(TIME_TO_EXIT).await;
        } else if !self.silent.contains(&index) {
            return None;
        }
        let has_lost_one = self.prober.has_lost_a_replica(webhook).await;
        if has_lost_one.is_none() && was_broken_off {
            self.prober.pacing.note_suspect(&webhook.server());
        }
        (has_lost_one == Some(true)).then(|| self.failure_of(webhook))
    }

    fn failure_of(&self, webhook: &Webhook) -> Probed {
        let why = self.prober.pacing.note_casualty(&webhook.server(), "a dry run");
        let broken = Broken::at(Layer::Review, why).showing(Symptom::WentDown);
        Probed::blank(webhook, Route::ApiServer).ended(Err(broken))
    }
}
