//! The metrics of the monitor's last audit.

use evenkeel_admission::audit::Report;
use evenkeel_core::text::label_value;
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub(super) struct LastAudit {
    pub report: Report,
    pub ended: Timestamp,
}

impl LastAudit {
    pub fn register(&self, registry: &mut Registry) {
        let incomplete = Family::<[(&str, String); 2], Gauge>::default();
        for found in &self.report.incomplete {
            // Prometheus gives every series the `namespace` of the pod that it scrapes.
            let labels = [
                ("owner_namespace", label_value(&found.namespace)),
                ("owner", label_value(&found.owner)),
            ];
            incomplete.get_or_create(&labels).inc_by(found.pods.len() as i64);
        }
        registry.register(
            "audit_incomplete_pods",
            "The pods that lack what a new one would get",
            incomplete,
        );
        let blind_spots = self.report.not_seen.iter().map(|gap| gap.objects.len().max(1)).sum();
        for (name, help, value) in [
            (
                "audit_refused_owners",
                "The owners whose next pod would be refused",
                self.report.refused.len(),
            ),
            ("audit_blind_spots", "What the last audit could not check", blind_spots),
            ("audit_last_run_timestamp_seconds", "When it ended", self.ended.as_second() as usize),
        ] {
            let gauge = <Gauge>::default();
            gauge.set(value as i64);
            registry.register(name, help, gauge);
        }
    }
}
