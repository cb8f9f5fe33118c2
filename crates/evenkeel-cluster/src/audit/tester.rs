//! Makes an audit's dry runs: one at a time, at a steady rate, and none to a webhook that keeps failing.
//!
//! A webhook that is still failing open adds nothing to a new pod either, so every pod would look
//! whole. The tester keeps watch for that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use evenkeel_admission::Refusal;
use evenkeel_admission::audit::{Gap, Report};
use evenkeel_core::registration::TargetKind;
use evenkeel_diagnose::{Counts, Request};
use evenkeel_objects::{Inventory, Match, Webhook};
use kube::{Client, Config};
use serde_json::Value;
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::api;
use crate::counts::Witness;
use crate::dry_run::dry_run;

/// After this many calls running have failed or hung, a webhook is left alone.
const MOST_FAILURES: u32 = 3;

pub(super) struct Tester<'a> {
    pub inventory: &'a Inventory,
    writer: Client,
    witness: Witness,
    pace: Interval,
    /// For each webhook, by its index, the dry runs running that have failed or hung on it.
    failures: BTreeMap<usize, u32>,
    /// The webhooks that may have let a dry run through unchecked.
    open: BTreeSet<usize>,
    /// Those of them that the API server has counted so, and those whose match condition broke.
    failed_open: BTreeSet<usize>,
    passed_over: BTreeSet<usize>,
    /// Whether its counts have been read without a gap.
    is_counted: bool,
    /// The namespaces, resources and operations that RBAC has refused.
    forbidden: BTreeSet<[String; 3]>,
}

/// Why a dry run gave no object.
pub(super) enum Miss {
    /// A validator or a policy refuses it, in these words.
    Denied(String),
    /// A mutator or Pod Security does.
    DeniedEarlier(String),
    /// It passed admission, and its name is taken.
    Exists,
    /// The API server refuses it for a reason of its own.
    Refused(String),
    /// It could not be made, or did not end.
    Unseen(String),
}

impl<'a> Tester<'a> {
    pub async fn start(
        writer: &Config,
        reader: &Client,
        inventory: &'a Inventory,
        rate: u32,
    ) -> Result<Self> {
        let impersonates = writer.auth_info.impersonate.is_some();
        let writer = api::client(writer)?;
        let mut witness = Witness::new(reader, &writer, impersonates);
        witness.rise().await;
        let mut pace = interval(Duration::from_secs(1) / rate.max(1));
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            inventory,
            writer,
            witness,
            pace,
            failures: BTreeMap::new(),
            open: BTreeSet::new(),
            failed_open: BTreeSet::new(),
            passed_over: BTreeSet::new(),
            is_counted: true,
            forbidden: BTreeSet::new(),
        })
    }

    /// The admission webhooks that `request` may reach, with their indices.
    pub fn reached_by(&self, request: &Request) -> Vec<(usize, &'a Webhook)> {
        let all =
            self.inventory.webhooks.iter().enumerate().filter(|(_, it)| it.kind != TargetKind::Crd);
        all.filter(|(_, it)| request.reaches(it, self.inventory) != Match::No).collect()
    }

    /// The object as `request` would store it.
    pub async fn test(&mut self, request: &Request) -> Result<Value, Miss> {
        let Request { resource, operation, object } = request;
        let reached = self.reached_by(request);
        self.check_harmless(&reached)?;
        let right = [object.namespace(), &resource.name, operation].map(String::from);
        let verb = if *operation == "CREATE" { "create" } else { "patch" };
        let forbidden =
            || Miss::Unseen(format!("a dry run takes the right to {verb} {}", resource.name));
        if self.forbidden.contains(&right) {
            return Err(forbidden());
        }

        self.pace.tick().await;
        let old = (*operation == "UPDATE").then_some(object);
        let answer = dry_run(&self.writer, resource, object, old).await;
        let refusal = answer.result.as_ref().err();
        if refusal.is_some_and(Refusal::is_by_rbac) {
            self.forbidden.insert(right);
            return Err(forbidden());
        }
        let webhooks = self.inventory.webhooks.iter().enumerate();
        self.open.extend(
            webhooks
                .filter(|(_, it)| it.may_fail_open(operation, resource))
                .map(|(index, _)| index),
        );
        let may_have_hung =
            |it: &Webhook| !it.fails_closed && answer.seconds >= it.timeout_seconds.into();
        // Another webhook may just be slow.
        let rise =
            if reached.iter().any(|(_, it)| may_have_hung(it)) { self.count().await } else { None };
        for (index, webhook) in reached {
            let has_hung = may_have_hung(webhook)
                && rise.as_ref().is_none_or(|it| it.of(webhook).failed_open > 0);
            let has_failed = refusal.is_some_and(|it| it.is_a_failed_call() && it.names(webhook));
            let failures = self.failures.entry(index).or_default();
            *failures = if has_failed || has_hung { *failures + 1 } else { 0 };
        }
        answer.result.map_err(|refusal| self.miss(refusal))
    }

    /// Notes the webhooks that may have let the audit's own dry runs through unchecked.
    pub async fn finish(mut self, report: &mut Report) {
        if self.open.is_empty() {
            return;
        }
        self.count().await;
        for index in &self.open {
            let name = Some(self.inventory.webhooks[*index].name.clone());
            if self.failed_open.contains(index) {
                let reason = "it is failing open now, so the dry runs got past it too. Mend it with evenkeel \
                              doctor, and audit again";
                Gap::note(&mut report.not_seen, reason, name);
            } else if !self.is_counted {
                let reason = "it fails open, and only the API server's /metrics would show whether it answered \
                              the dry runs. Those could not be read";
                Gap::note(&mut report.not_seen, reason, name);
            } else if self.passed_over.contains(index) {
                let reason =
                    "a match condition of it ends in an error, so some writes get past it even now";
                Gap::note(&mut report.not_tested, reason, name);
            }
        }
    }

    /// Takes in what the API server has counted since this was last called.
    async fn count(&mut self) -> Option<Counts> {
        let rise = self.witness.rise().await;
        self.is_counted &= rise.is_some();
        for index in &self.open {
            let calls = rise.as_ref()?.of(&self.inventory.webhooks[*index]);
            self.failed_open.extend((calls.failed_open > 0).then_some(index));
            self.passed_over.extend((calls.condition_errors > 0).then_some(index));
        }
        rise
    }

    fn check_harmless(&self, reached: &[(usize, &Webhook)]) -> Result<(), Miss> {
        for (index, webhook) in reached {
            if !webhook.takes_dry_runs() {
                return Err(Miss::Unseen(format!("{} may have side effects", webhook.name)));
            }
            if self.failures.get(index) >= Some(&MOST_FAILURES) {
                let name = &webhook.name;
                return Err(Miss::Unseen(format!(
                    "{MOST_FAILURES} dry runs through {name} failed or hung, so it was sent no more"
                )));
            }
        }
        Ok(())
    }

    fn miss(&self, refusal: Refusal) -> Miss {
        let mut validators =
            self.inventory.webhooks.iter().filter(|it| it.kind == TargetKind::Validating);
        if refusal.is_by_a_policy()
            || (refusal.is_a_denial() && validators.any(|it| refusal.names(it)))
        {
            Miss::Denied(refusal.message)
        } else if refusal.is_a_denial() || refusal.is_by_pod_security() {
            Miss::DeniedEarlier(refusal.message)
        } else if refusal.is_for_the_name() {
            Miss::Exists
        } else if refusal.is_a_failed_call() || refusal.is_inconclusive() {
            Miss::Unseen(refusal.message)
        } else {
            Miss::Refused(refusal.message)
        }
    }
}
