//! Shows that the samples reach the webhooks, and learns what a healthy answer looks like.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use evenkeel_core::registration::TargetKind;
use evenkeel_core::text::listed;
use evenkeel_diagnose::{Counts, Request, made_up_objects};
use evenkeel_objects::{Match, Object, Webhook};
use futures::future::try_join_all;
use serde::Serialize;
use serde_json::Value;

use super::subject::Subject;
use crate::api::get_path;
use crate::counts;
use crate::load::{Expectation, Refused, Sample};
use crate::probe::resource_of;
use crate::snapshot::path_of;

const MAX_SAMPLES: usize = 100;

/// For how many webhooks a sample is made up, and of how many kinds. They share the pods, so a few will do.
const MAX_MADE_UP: usize = 10;
const CANDIDATES: usize = 2;

/// The answers are this many and this far apart, so that a time or a random name differs.
const ROUNDS: u64 = 3;
const APART: Duration = Duration::from_millis(600);

const BURST: u64 = 40;

/// The samples, with the answers that they get while all is well.
pub struct Rehearsal {
    /// What each sample meets.
    pub summaries: Vec<Summary>,
    /// The failures that the drill would not see.
    pub blind_spots: Vec<String>,
    pub(super) samples: Vec<Sample>,
    /// The webhooks that fail open, which shows only in the API server's own counts.
    watched: Vec<Webhook>,
}

/// The webhooks that one sample meets.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    object: String,
    reaches: Vec<String>,
    denied_by: Option<String>,
}

/// One sample, and what the API server made of it.
struct Rehearsed<'a> {
    object: &'a Object,
    sample: Sample,
    denied_by: Option<&'a Webhook>,
    /// The webhooks whose rules cover it, and whether that settles it.
    matched: Vec<(&'a Webhook, Match)>,
}

impl Rehearsal {
    /// As [`hold`](Self::hold), with a made-up object for each webhook that one gets to.
    pub async fn make_up(subject: &Subject) -> Result<Self> {
        let mut objects = Vec::new();
        let mut reached = BTreeSet::new();
        let mut last_error = None;
        for webhook in subject.webhooks.iter().take(MAX_MADE_UP) {
            for object in made_up_objects(webhook, &subject.inventory).take(CANDIDATES) {
                if reached.contains(&webhook.name) {
                    break;
                }
                match Self::hold(subject, std::slice::from_ref(&object)).await {
                    Ok(held) => {
                        reached.extend(held.summaries.into_iter().flat_map(|it| it.reaches));
                        objects.push(object);
                    }
                    Err(error) => last_error = Some(format!(" ({error:#})")),
                }
            }
        }
        ensure!(
            !objects.is_empty(),
            "no made-up object gets to its webhooks{}: give one of yours with --sample",
            last_error.unwrap_or_default()
        );
        let mut this = Self::hold(subject, &objects).await?;
        let missed = subject.webhooks.iter().map(|it| &it.name).filter(|it| !reached.contains(*it));
        if let Some(missed) = Some(listed(missed, 3)).filter(|it| !it.is_empty()) {
            this.blind_spots
                .push(format!("{missed}, for which no sample was made: --sample takes yours"));
        }
        Ok(this)
    }

    /// Sends `objects` as dry runs. It fails unless a drill with them could fail.
    pub async fn hold(subject: &Subject, objects: &[Object]) -> Result<Self> {
        ensure!(
            (1..=MAX_SAMPLES).contains(&objects.len()),
            "the samples hold {} Kubernetes objects: give from 1 to {MAX_SAMPLES}",
            objects.len()
        );
        let before = counts::read(&subject.client).await.ok();
        let rehearsed = objects.iter().map(async |object| {
            let held = Rehearsed::hold(subject, object).await;
            held.with_context(|| format!("cannot drill with {}", object.reference()))
        });
        let rehearsed = try_join_all(rehearsed).await?;
        let rise = rise_since(subject, before).await;
        let failed_open = |webhook: &Webhook| rise.as_ref().map(|it| it.of(webhook).failed_open);

        let mut samples = Vec::new();
        let mut summaries = Vec::new();
        let mut watched = BTreeMap::new();
        let mut unseen = BTreeSet::new();
        let mut can_fail = false;
        for Rehearsed { object, sample, denied_by, matched } in rehearsed {
            let denies = |webhook| denied_by.is_some_and(|it| std::ptr::eq(it, webhook));
            let mut reached = Vec::new();
            for (webhook, verdict) in matched {
                if verdict == Match::Yes
                    || raises_count(subject, &sample, webhook).await == Some(true)
                {
                    reached.push(webhook);
                }
            }
            ensure!(
                !reached.is_empty(),
                "{} reaches no webhook of {}, so a drill with it could not fail: give an object \
                 that their rules, selectors and conditions cover, in a namespace that they do",
                object.reference(),
                subject.deployment.reference()
            );
            for &webhook in &reached {
                match failed_open(webhook) {
                    _ if webhook.fails_closed || denies(webhook) => can_fail = true,
                    Some(0) => {
                        watched.insert(&webhook.name, webhook.clone());
                        can_fail = true;
                    }
                    Some(_) => bail!("{} fails open already: run evenkeel doctor", webhook.name),
                    None => _ = unseen.insert(&webhook.name),
                }
            }
            samples.push(sample);
            summaries.push(Summary {
                object: object.reference(),
                reaches: reached.iter().map(|webhook| webhook.name.clone()).collect(),
                denied_by: denied_by.map(|webhook| webhook.name.clone()),
            });
        }
        ensure!(
            can_fail,
            "the webhooks fail open, and no failure would show: give a sample that they deny, or \
             get leave to read the API server's /metrics"
        );
        let blind_spot = |name| format!("{name} failing open, unless that changes an answer");
        let mut blind_spots = Vec::from_iter(unseen.into_iter().map(blind_spot));
        blind_spots
            .extend(watched.keys().map(|name| blind_spot(name) + ", on all API servers but one"));
        Ok(Self { samples, summaries, watched: watched.into_values().collect(), blind_spots })
    }

    /// Nothing, if no webhook is watched or the user may not read the counts.
    pub(super) async fn read_counts(&self, subject: &Subject) -> Option<Counts> {
        if self.watched.is_empty() { None } else { counts::read(&subject.client).await.ok() }
    }

    /// How many calls have failed open since the reading `from`, if the counts show it.
    pub(super) async fn failed_open(&self, subject: &Subject, from: Option<Counts>) -> Option<u64> {
        let rise = rise_since(subject, from).await;
        // One write may fail open at several webhooks, and counts once.
        let mut each = self.watched.iter().map(|it| Some(rise.as_ref()?.of(it).failed_open));
        each.try_fold(0, |most, count| Some(count?.max(most)))
    }
}

impl<'a> Rehearsed<'a> {
    async fn hold(subject: &'a Subject, object: &'a Object) -> Result<Self> {
        let client = &subject.client;
        let resource = resource_of(object, &subject.inventory)?;
        let namespace = Some(object.namespace()).filter(|name| !name.is_empty());
        let namespace = namespace.unwrap_or(client.default_namespace());
        let collection = path_of(resource, namespace, None);
        let own_path = path_of(resource, namespace, Some(object.name()));

        // What `kubectl get` prints would be refused for these.
        let mut value = object.value.clone();
        if let Some(metadata) = value["metadata"].as_object_mut() {
            metadata
                .retain(|key, _| !["resourceVersion", "uid", "managedFields"].contains(&&**key));
        }
        let stored = match object.name() {
            "" => Value::Null,
            _ => get_path(client, &own_path).await.unwrap_or_default(),
        };
        let exists = !stored.is_null();
        let unknown = Expectation::Fields(Vec::new());
        let sample = if exists {
            Sample::apply(&own_path, &value, unknown)
        } else {
            Sample::create(&collection, &value, unknown)
        };
        let mut answers = Vec::new();
        for round in 0..ROUNDS {
            tokio::time::sleep(if round == 0 { Duration::ZERO } else { APART }).await;
            answers.push(sample.ask(client).await);
        }
        let denial = |webhook: &Webhook| format!("admission webhook \"{}\" denied", webhook.name);
        let refusals = answers.iter().map(|answer| answer.as_ref().err());
        let denies = |webhook: &&Webhook| {
            refusals.clone().all(|it| it.is_some_and(|said| said.0.contains(&denial(webhook))))
        };
        let denied_by = subject.webhooks.iter().find(denies);
        // A handler's error is a denial too, so the reason must be the same as well.
        let reason = answers.first().cloned().and_then(Result::err);
        let reason = reason.filter(|it| refusals.clone().all(|other| other == Some(it)));
        let (expectation, answered) = match (denied_by, Result::<Vec<_>, _>::from_iter(answers)) {
            (Some(webhook), _) => {
                (Expectation::Denial(reason.map_or(denial(webhook), |it| it.0)), value)
            }
            (None, Ok(mut all)) => (Expectation::learn(&value, &stored, &all), all.swap_remove(0)),
            (None, Err(Refused(said))) => bail!("it fails before any disturbance: {said}"),
        };

        let operation = if exists { "UPDATE" } else { "CREATE" };
        let [sent, answered] = [&object.value, &answered]
            .map(|value| Request { operation, ..Request::create(resource, value, namespace) });
        let verdict = |webhook: &'a Webhook| match (webhook.kind, denied_by) {
            (_, Some(denier)) if std::ptr::eq(denier, webhook) => Match::Yes,
            // A denial may come before the others have their turn.
            (_, Some(_)) => Match::No,
            (TargetKind::Validating, _) => answered.reaches(webhook, &subject.inventory),
            _ => sent.reaches(webhook, &subject.inventory),
        };
        let matched = subject.webhooks.iter().map(|webhook| (webhook, verdict(webhook)));
        let matched = matched.filter(|(_, verdict)| *verdict != Match::No).collect();
        Ok(Self { object, sample: sample.expecting(expectation), denied_by, matched })
    }
}

/// Nothing, if a reading is missing or they are of two API servers.
async fn rise_since(subject: &Subject, earlier: Option<Counts>) -> Option<Counts> {
    let earlier = earlier?;
    counts::read(&subject.client).await.ok()?.since(&earlier)
}

/// Whether the API server counts a burst of `sample` as calls to `webhook`, beyond what other
/// clients cause in as long. Only that can show what a match condition makes of it.
async fn raises_count(subject: &Subject, sample: &Sample, webhook: &Webhook) -> Option<bool> {
    let read = async || counts::read(&subject.client).await.ok();
    let before = read().await?;
    let begun = Instant::now();
    for _ in 0..BURST {
        _ = sample.ask(&subject.client).await;
    }
    let took = begun.elapsed();
    let after = read().await?;
    tokio::time::sleep(took).await;
    let others = read().await?.since(&after)?.of(webhook).made;
    let calls = after.since(&before)?.of(webhook).made;
    Some(calls >= BURST && calls >= others + BURST / 2)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} reaches {}, and is ", self.object, self.reaches.join(", "))?;
        match &self.denied_by {
            Some(webhook) => write!(f, "denied by {webhook}"),
            None => f.write_str("admitted"),
        }
    }
}
