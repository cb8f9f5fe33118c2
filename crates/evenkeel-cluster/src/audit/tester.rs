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

use crate::dry_run::dry_run;
use crate::{api, counts};

/// After this many calls running have failed or hung, a webhook is left alone.
const MOST_FAILURES: u32 = 3;

pub(super) struct Tester<'a> {
    pub inventory: &'a Inventory,
    /// It is asked one thing at a time, and so stays with one API server behind a load balancer.
    writer: Client,
    /// The same, unless the writer is another user, who may not read the counts.
    counter: Client,
    pace: Interval,
    counts: Option<Counts>,
    /// For each webhook that a dry run may have reached, by its index, the failures running.
    failures: BTreeMap<usize, u32>,
    /// The namespaces, resources and operations that RBAC has refused.
    forbidden: BTreeSet<[String; 3]>,
}

/// Why a dry run gave no object.
pub(super) enum Miss {
    /// A validator or a policy refuses it, in these words.
    Denied(String),
    /// It passed admission, and its name is taken.
    Exists,
    /// The API server refuses it for a reason of its own, or a mutator does.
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
        let is_another = writer.auth_info.impersonate.is_some();
        let writer = api::client(writer)?;
        let counter = if is_another { reader.clone() } else { writer.clone() };
        let mut pace = interval(Duration::from_secs(1) / rate.max(1));
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let counts = counts::read(&counter).await.ok();
        Ok(Self {
            inventory,
            writer,
            counter,
            pace,
            counts,
            failures: BTreeMap::new(),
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
        for (index, webhook) in &reached {
            let may_have_hung = answer.seconds >= webhook.timeout_seconds.into();
            let has_failed = refusal.is_some_and(|it| it.is_a_failed_call() && it.names(webhook));
            let failures = self.failures.entry(*index).or_default();
            *failures = if has_failed || may_have_hung { *failures + 1 } else { 0 };
        }
        if refusal.is_some_and(Refusal::is_by_rbac) {
            self.forbidden.insert(right);
            return Err(forbidden());
        }
        answer.result.map_err(|refusal| self.miss(refusal))
    }

    /// Notes the webhooks that may have let the audit's own dry runs through unchecked.
    pub async fn finish(self, report: &mut Report) {
        let called = self
            .failures
            .iter()
            .map(|(index, failures)| (&self.inventory.webhooks[*index], *failures));
        let open = Vec::from_iter(called.filter(|(webhook, _)| !webhook.fails_closed));
        if open.is_empty() {
            return;
        }
        let now = counts::read(&self.counter).await.ok();
        let rise = now.zip(self.counts.as_ref()).and_then(|(now, earlier)| now.since(earlier));
        for (webhook, failures) in open {
            let name = Some(webhook.name.clone());
            let has_failed = rise.as_ref().map(|rise| rise.of(webhook).failed_open > 0);
            if has_failed.unwrap_or_else(|| failures > 0 || self.has_no_replica(webhook)) {
                let reason = "it is failing open now, so the dry runs got past it too. Mend it with \
                              evenkeel doctor, and audit again";
                Gap::note(&mut report.not_seen, reason, name);
            } else if has_failed.is_none() {
                let reason = "whether a webhook that fails open answered these dry runs, since the API server's \
                              counts could not be read";
                Gap::note(&mut report.not_tested, reason, name);
            }
        }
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
        } else if refusal.is_for_the_name() {
            Miss::Exists
        } else if refusal.is_a_failed_call() || refusal.is_inconclusive() {
            Miss::Unseen(refusal.message)
        } else {
            Miss::Refused(refusal.message)
        }
    }

    fn has_no_replica(&self, webhook: &Webhook) -> bool {
        evenkeel_admission::listing::replicas_of(webhook, self.inventory)
            .is_some_and(|(ready, _)| ready == 0)
    }
}
