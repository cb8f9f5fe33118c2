//! The Prometheus metrics, in a registry of the replica's own.

use std::time::Duration;

use evenkeel_core::readiness::{State, Verdict};
use evenkeel_core::registration::{Served, TargetKind};
use evenkeel_core::trust::{Phase, Reason, Status};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labels = Vec<(&'static str, String)>;

/// How a call ended, for metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "named as in the metric's label")]
pub enum Outcome {
    Allowed,
    Denied,
    Converted,
    Failed,
    FailedOpen,
    Retried,
}

impl Outcome {
    /// Its name in metrics and logs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Converted => "converted",
            Self::Failed => "failed",
            Self::FailedOpen => "failed_open",
            Self::Retried => "retried",
        }
    }
}

/// One replica's metrics.
pub struct Metrics {
    /// Locked for a whole scrape, since a scrape also sets the gauges.
    registry: Mutex<Registry>,
    calls: Family<Labels, Counter>,
    durations: Family<Labels, Histogram, fn() -> Histogram>,
    unhandled: Family<Labels, Counter>,
    actions: Family<Labels, Counter>,
    repairs: Family<Labels, Counter>,
    expiry: Family<Labels, Gauge>,
    phase: Family<Labels, Gauge>,
    checks: Family<Labels, Gauge>,
    ready: Gauge,
    draining: Gauge,
}

/// The series of one webhook, looked up once so that a call takes no lock on a family.
pub struct Meter {
    calls: Vec<(Outcome, Counter)>,
    duration: Histogram,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("evenkeel");
        let r = &mut registry;
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0001, 3.0, 12));
        let durations = Family::new_with_constructor(buckets);
        r.register(
            "call_duration_seconds",
            "Time from reading a review to its reply",
            durations.clone(),
        );
        Self {
            durations,
            calls: add(r, "calls", "Reviews answered, by webhook and outcome"),
            unhandled: add(r, "unhandled_requests", "Requests that reached no webhook, by status"),
            actions: add(r, "trust_events", "Writes made and warnings raised, by reason"),
            repairs: add(r, "bundle_repairs", "Repairs of a caBundle that had stopped trusting us"),
            expiry: add(r, "certificate_expiry_timestamp_seconds", "When what is served expires"),
            phase: add(r, "rotation_phase", "1 for the phase that a change of root is in"),
            checks: add(r, "readiness_check", "1 for each readiness check that passes"),
            ready: add(r, "ready", "1 when the replica is Ready"),
            draining: add(r, "draining", "1 when the replica is shutting down"),
            registry: Mutex::new(registry),
        }
    }

    /// The series for every outcome that a call to `served` can have.
    pub fn meter_for(&self, served: &Served) -> Meter {
        use Outcome::{Allowed, Converted, Denied, Failed, FailedOpen, Retried};
        let outcomes: &[Outcome] = match served.kind {
            TargetKind::Crd => &[Converted, Failed, Retried],
            _ if served.fails_open => &[Allowed, Denied, Failed, FailedOpen],
            _ => &[Allowed, Denied, Failed],
        };
        self.meter(&served.name, served.kind.row().webhook_type, outcomes)
    }

    /// The series for these outcomes of one webhook, which show from now on.
    pub fn meter(&self, webhook: &str, kind: &str, outcomes: &[Outcome]) -> Meter {
        let labels = [label("webhook", webhook), label("type", kind)].concat();
        let counter = |&outcome: &Outcome| {
            let labels = [labels.clone(), label("outcome", outcome.name())];
            (outcome, self.calls.get_or_create_owned(&labels.concat()))
        };
        Meter {
            calls: outcomes.iter().map(counter).collect(),
            duration: self.durations.get_or_create_owned(&labels),
        }
    }

    pub(crate) fn count_unhandled(&self, status: http::StatusCode) {
        self.unhandled.get_or_create(&label("code", status.as_str())).inc();
    }

    pub(crate) fn count_reason(&self, reason: &Reason) {
        self.actions.get_or_create(&label("reason", reason.code())).inc();
        if let Reason::BundleRepaired { target } = reason {
            self.repairs.get_or_create(&label("target", &target.to_string())).inc();
        }
    }

    pub(crate) fn render(&self, trust: &Status, verdict: &Verdict, draining: bool) -> String {
        let registry = self.registry.lock();
        self.expiry.clear();
        for (name, certificate) in [("leaf", &trust.leaf), ("root", &trust.root)] {
            if let Some(certificate) = certificate {
                let expiry = certificate.not_after().as_second();
                self.expiry.get_or_create(&label("certificate", name)).set(expiry);
            }
        }
        for phase in [Phase::Steady, Phase::Adopting, Phase::Settling, Phase::Retiring] {
            let name = label("phase", &format!("{phase:?}").to_lowercase());
            self.phase.get_or_create(&name).set((phase == trust.phase).into());
        }
        self.checks.clear();
        for check in &verdict.checks {
            let passes = check.state == State::Passing;
            self.checks.get_or_create(&label("check", &check.name)).set(passes.into());
        }
        self.ready.set(verdict.ready.into());
        self.draining.set(draining.into());
        let mut text = String::new();
        // Writing to a `String` cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}

impl Meter {
    /// Counts one call.
    pub fn record(&self, outcome: Outcome, took: Duration) {
        if let Some((_, counter)) = self.calls.iter().find(|(counted, _)| *counted == outcome) {
            counter.inc();
        }
        self.duration.observe(took.as_secs_f64());
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, evenkeel_core::text::label_value(value))]
}

#[cfg(test)]
mod tests {
    use evenkeel_core::pki::Root;
    use evenkeel_core::readiness::Check;
    use evenkeel_core::registration::TargetId;

    use super::*;

    #[test]
    fn a_check_that_is_removed_loses_its_series() {
        let (metrics, trust) = (Metrics::new(), Status::default());
        let check = Check { name: "gone".into(), state: State::Waived, detail: String::new() };
        let failing = Verdict { checks: vec![check], ..Verdict::default() };
        assert!(metrics.render(&trust, &failing, false).contains("gone"));
        assert!(!metrics.render(&trust, &Verdict::default(), false).contains("gone"));
    }

    #[test]
    fn the_names_and_labels_are_as_they_were() {
        use Outcome::{Allowed, Converted, Denied, Failed, FailedOpen, Retried};
        let metrics = Metrics::new();
        metrics.meter("NAME", "TYPE", &[Allowed, Converted, Denied, Failed, FailedOpen, Retried]);
        metrics.count_unhandled(http::StatusCode::NOT_FOUND);
        let target = TargetId { kind: TargetKind::Crd, name: "NAME".into() };
        metrics.count_reason(&Reason::BundleRepaired { target });
        let root = Root::generate("a/b", jiff::Timestamp::UNIX_EPOCH, Duration::ZERO).unwrap();
        let root = Some(root.certificate().clone());
        let check = Check { name: "NAME".into(), state: State::Passing, detail: String::new() };
        let trust = Status { leaf: root.clone(), root, ..Status::default() };
        let text =
            metrics.render(&trust, &Verdict { checks: vec![check], ..Verdict::default() }, false);
        let mut lines = Vec::from_iter(text.lines().filter(|line| !line.starts_with("# HELP")));
        lines.sort_unstable();
        expect_test::expect_file!["../../../surface/metrics.txt"]
            .assert_eq(&(lines.join("\n") + "\n"));
    }
}
