//! Each webhook's state from round to round, and the metrics that show it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use evenkeel_core::text::label_value;
use evenkeel_diagnose::{Evidence, Layer, Probed, Route, Steadiness, Verdict};
use evenkeel_objects::{Inventory, Object};
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::audits::LastAudit;

#[derive(Default)]
pub(super) struct Board {
    /// By target, webhook and type.
    rows: BTreeMap<[String; 3], Row>,
    last_round: Option<Timestamp>,
    blind_spots: usize,
    pub audit: Option<LastAudit>,
}

#[derive(Default)]
struct Row {
    steadiness: Steadiness,
    /// The layer of the last failure.
    layer: Option<Layer>,
    seconds: Option<f64>,
    expires: Option<Timestamp>,
    route_tested: bool,
}

/// A webhook that has gone down or come back.
pub(super) struct Change {
    pub target: Arc<Object>,
    pub up: bool,
    pub message: String,
}

impl Board {
    /// Takes in one round. Webhooks that are no longer registered are forgotten.
    pub fn record(
        &mut self,
        inventory: &Inventory,
        evidence: &[Evidence],
        threshold: u32,
        blind_spots: usize,
    ) -> Vec<Change> {
        let mut before = std::mem::take(&mut self.rows);
        let mut changes = Vec::new();
        let verdicts = Verdict::all(inventory, evidence);
        for ((webhook, evidence), verdict) in inventory.webhooks.iter().zip(evidence).zip(&verdicts)
        {
            let results = &evidence.probes;
            let kind = webhook.kind.row().webhook_type;
            let key = [webhook.object.reference(), webhook.name.clone(), kind.into()];
            let mut row = before.remove(&key).unwrap_or_default();
            let failure = verdict.failure.as_ref();
            row.route_tested = verdict.api_server_passes
                || evidence.calls.is_some_and(|calls| calls.failures() > 0)
                || failure.is_some_and(|failure| failure.route == Route::ApiServer);
            // A round in which we could not look says nothing about the webhook.
            if failure.is_some() || verdict.api_server_passes || verdict.some_replica_passes {
                row.layer = failure.map_or(row.layer, |failure| failure.failed_layer);
                row.seconds = results.iter().map(|result| result.seconds).reduce(f64::max);
                row.expires = results.iter().filter_map(|result| result.expires).min();
                if row.steadiness.observe(failure.is_none(), threshold) {
                    let message = format!("{} {}", webhook.name, state(failure, row.layer));
                    let target = webhook.object.clone();
                    changes.push(Change { target, up: failure.is_none(), message });
                }
            }
            self.rows.insert(key, row);
        }
        self.last_round = Some(Timestamp::now());
        self.blind_spots = blind_spots;
        changes
    }

    pub fn has_probed(&self) -> bool {
        self.last_round.is_some()
    }

    pub fn render(&self) -> String {
        let mut registry = Registry::with_prefix("evenkeel");
        let mut family = |name: &str, help: &str| {
            let family = Family::<Vec<(&str, String)>, Gauge<f64, AtomicU64>>::default();
            registry.register(name, help, family.clone());
            family
        };
        let help = "1 when every replica answers, and no call of the API server's fails";
        let up = family("webhook_up", help);
        let help = "1 for the layer at which a webhook that is down fails";
        let failed = family("webhook_failed_layer", help);
        let help = "How long the slowest replica took in the last round";
        let latency = family("webhook_probe_duration_seconds", help);
        let help = "When the first replica stops being trusted";
        let expiry = family("webhook_certificate_expiry_timestamp_seconds", help);
        let help = "1 when the last round saw a call of the API server's own to the webhook";
        let tested = family("webhook_route_tested", help);
        for ([target, webhook, kind], row) in &self.rows {
            let labels = vec![
                ("target", label_value(target)),
                ("webhook", label_value(webhook)),
                ("type", kind.clone()),
            ];
            let is_up = row.steadiness.is_up();
            let expires = row.expires.map(|at| at.as_second() as f64);
            for (family, value) in [
                (&up, is_up.map(f64::from)),
                (&latency, row.seconds),
                (&expiry, expires),
                (&tested, Some(row.route_tested.into())),
            ] {
                value.into_iter().for_each(|value| _ = family.get_or_create(&labels).set(value));
            }
            for layer in Layer::ALL {
                let labels = [labels.clone(), vec![("layer", layer.to_string())]].concat();
                let fails_here = is_up == Some(false) && row.layer == Some(layer);
                failed.get_or_create(&labels).set(fails_here.into());
            }
        }
        let mut gauge = |name: &str, help: &str, value: i64| {
            let gauge = <Gauge>::default();
            gauge.set(value);
            registry.register(name, help, gauge);
        };
        let last_round = self.last_round.map_or(0, Timestamp::as_second);
        gauge("monitor_last_round_timestamp_seconds", "When the last round ended", last_round);
        let unseen = "What the monitor could not read, probe or find in that round";
        gauge("monitor_blind_spots", unseen, self.blind_spots as i64);
        self.audit.iter().for_each(|audit| audit.register(&mut registry));
        let mut text = String::new();
        // Writing to a `String` cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}

fn state(failure: Option<&Probed>, layer: Option<Layer>) -> String {
    let Some((failure, layer)) = failure.zip(layer) else { return "answers again".into() };
    let place = failure.endpoint.as_ref().map(|it| format!(" on {it}")).unwrap_or_default();
    format!("fails at {layer}{place}: {}", failure.cause.as_deref().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use evenkeel_admission::audit::{Incomplete, Report, Restart};

    use super::*;

    #[test]
    fn the_names_and_labels_are_as_they_were() {
        let now = Some(Timestamp::UNIX_EPOCH);
        let mut row = Row { seconds: Some(1.0), expires: now, ..Row::default() };
        row.steadiness.observe(true, 1);
        let rows = [(["TARGET", "NAME", "TYPE"].map(String::from), row)].into();
        let mut report = Report::default();
        report.incomplete.push(Incomplete {
            namespace: "NAMESPACE".into(),
            owner: "OWNER".into(),
            pods: vec![String::new()],
            lacks: Vec::new(),
            restart: Restart::by_hand(),
        });
        let audit = Some(LastAudit { report, ended: Timestamp::UNIX_EPOCH });
        let text = Board { rows, last_round: now, blind_spots: 0, audit }.render();
        let mut lines = Vec::from_iter(text.lines().filter(|line| !line.starts_with("# HELP")));
        lines.sort_unstable();
        expect_test::expect_file!["../../../../surface/monitor-metrics.txt"]
            .assert_eq(&(lines.join("\n") + "\n"));
    }
}
