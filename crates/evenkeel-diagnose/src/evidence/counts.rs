//! The API server's own counts of its calls. Under `failurePolicy: Ignore`, a failed call shows
//! nowhere else.

use std::collections::BTreeMap;

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::Webhook;
use jiff::Timestamp;

/// One reading of `/metrics`, or the rise from one to another.
#[derive(Debug, Clone, Default)]
pub struct Counts {
    /// When the API server started, which tells it from the others behind one address.
    started: String,
    /// It counts by name, so namesakes in two configurations share a row.
    rows: BTreeMap<(TargetKind, String), Calls>,
    latencies: BTreeMap<(TargetKind, String), Latency>,
    /// The requests that each validating policy has denied.
    denials: BTreeMap<String, u64>,
}

/// How long the calls to one webhook took.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Latency {
    /// All of them together.
    pub seconds: f64,
    /// For each bound in milliseconds, the calls that took no longer. The last is `u64::MAX`.
    pub within: BTreeMap<u64, u64>,
}

/// What became of the calls to one webhook.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Calls {
    /// All of them.
    pub made: u64,
    /// Those that got a verdict, a denial included.
    pub answered: u64,
    /// Those that it denied.
    pub denied: u64,
    /// Those that failed, and so failed their request.
    pub failed: u64,
    /// Those that failed, and whose request went on unchecked.
    pub failed_open: u64,
    /// Of the failed of either kind, those that got a 404.
    pub not_found: u64,
    /// Those whose patch could not be applied.
    pub bad_patches: u64,
    /// The match conditions that ended in an error.
    pub condition_errors: u64,
    /// The requests that match conditions kept from it.
    pub excluded: u64,
    /// How long they all took.
    pub milliseconds: u64,
}

impl Counts {
    /// Takes in one line of `/metrics`. No label that is read here can hold a quote or a comma.
    pub fn read_line(&mut self, line: &str) {
        if let Some(started) = line.strip_prefix("process_start_time_seconds ") {
            self.started = started.into();
        }
        let Some((metric, labels, value)) = sample(line) else { return };
        let label = |key: &str| {
            let value =
                labels.split(',').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
            value.unwrap_or_default().trim_matches('"')
        };
        let (kind, name) = match label("type") {
            "" => (TargetKind::Crd, label("crd_name")),
            "admit" => (TargetKind::Mutating, label("name")),
            _ => (TargetKind::Validating, label("name")),
        };
        let (key, count) = ((kind, name.to_owned()), value as u64);
        let calls = self.rows.entry(key.clone()).or_default();
        let add = |total: &mut u64, holds: bool| *total += if holds { count } else { 0 };
        match metric {
            Metric::Requests => {
                add(&mut calls.made, true);
                add(&mut calls.answered, label("code") == "200");
                add(&mut calls.not_found, label("code") == "404" && label("rejected") == "false");
            }
            Metric::Rejections => {
                let has_failed = label("error_type") == "calling_webhook_error";
                add(&mut calls.answered, label("error_type") == "no_error");
                add(&mut calls.denied, label("error_type") == "no_error");
                add(&mut calls.failed, has_failed);
                add(&mut calls.not_found, has_failed && label("rejection_code") == "404");
                add(&mut calls.bad_patches, label("error_type") == "apiserver_internal_error");
            }
            Metric::Conversions => {
                add(&mut calls.made, true);
                add(&mut calls.answered, label("succeeded") == "true");
                add(&mut calls.failed, label("succeeded") == "false");
            }
            Metric::FailedOpen => add(&mut calls.failed_open, true),
            Metric::ConditionErrors => add(&mut calls.condition_errors, label("kind") == "webhook"),
            Metric::Exclusions => add(&mut calls.excluded, label("kind") == "webhook"),
            Metric::Seconds => {
                calls.milliseconds += (value * 1000.0) as u64;
                self.latencies.entry(key).or_default().seconds += value;
            }
            Metric::Bucket => {
                let bound = label("le").parse().unwrap_or(f64::INFINITY);
                let buckets = &mut self.latencies.entry(key).or_default().within;
                add(buckets.entry((bound * 1000.0).round() as u64).or_default(), true);
            }
            Metric::PolicyChecks => {
                let denials = self.denials.entry(label("policy").into()).or_default();
                add(denials, label("enforcement_action") == "deny");
            }
        }
    }

    /// What has been counted since `earlier`. Nothing, if that was another API server.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let rise = |(key, now): (&(TargetKind, String), &Calls)| {
            (key.clone(), now.since(&earlier.rows.get(key).copied().unwrap_or_default()))
        };
        (self.started == earlier.started).then(|| Self {
            started: self.started.clone(),
            rows: self.rows.iter().map(rise).collect(),
            ..Self::default()
        })
    }

    /// The row of `webhook`.
    pub fn of(&self, webhook: &Webhook) -> Calls {
        self.rows.get(&(webhook.kind, webhook.name.clone())).copied().unwrap_or_default()
    }

    /// How long the calls to `webhook` took. Only a reading has that, and no rise.
    pub fn latency_of(&self, webhook: &Webhook) -> Latency {
        self.latencies.get(&(webhook.kind, webhook.name.clone())).cloned().unwrap_or_default()
    }

    /// How many requests a validating policy has denied. Only a reading has that, and no rise.
    pub fn denied_by(&self, policy: &str) -> u64 {
        self.denials.get(policy).copied().unwrap_or_default()
    }

    /// When the counting began.
    pub fn started(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.started.parse::<f64>().ok()? as i64).ok()
    }
}

impl Calls {
    /// Those that failed in any way.
    pub fn failures(&self) -> u64 {
        self.failed + self.failed_open + self.bad_patches
    }

    fn since(&self, earlier: &Self) -> Self {
        let rise = |count: fn(&Self) -> u64| count(self).saturating_sub(count(earlier));
        Self {
            made: rise(|it| it.made),
            answered: rise(|it| it.answered),
            denied: rise(|it| it.denied),
            failed: rise(|it| it.failed),
            failed_open: rise(|it| it.failed_open),
            not_found: rise(|it| it.not_found),
            bad_patches: rise(|it| it.bad_patches),
            condition_errors: rise(|it| it.condition_errors),
            excluded: rise(|it| it.excluded),
            milliseconds: rise(|it| it.milliseconds),
        }
    }
}

enum Metric {
    Requests,
    Rejections,
    FailedOpen,
    Seconds,
    ConditionErrors,
    Exclusions,
    Conversions,
    Bucket,
    PolicyChecks,
}

fn sample(line: &str) -> Option<(Metric, &str, f64)> {
    let (name, rest) = line.strip_prefix("apiserver_")?.split_once('{')?;
    let metric = match name {
        "admission_webhook_request_total" => Metric::Requests,
        "admission_webhook_rejection_count" => Metric::Rejections,
        "admission_webhook_fail_open_count" => Metric::FailedOpen,
        "admission_webhook_admission_duration_seconds_sum" => Metric::Seconds,
        "admission_match_condition_evaluation_errors_total" => Metric::ConditionErrors,
        "admission_match_condition_exclusions_total" => Metric::Exclusions,
        "crd_conversion_webhook_duration_seconds_count" => Metric::Conversions,
        "crd_conversion_webhook_duration_seconds_sum" => Metric::Seconds,
        "admission_webhook_admission_duration_seconds_bucket" => Metric::Bucket,
        "crd_conversion_webhook_duration_seconds_bucket" => Metric::Bucket,
        "validating_admission_policy_check_total" => Metric::PolicyChecks,
        _ => return None,
    };
    let (labels, value) = rest.rsplit_once("} ")?;
    // Below this, no sum of counts can overflow.
    Some((metric, labels, value.parse().ok().filter(|value| *value < 1e12)?))
}
