//! Harmless calls that make the API server call a webhook itself. Firewalls and overlay networks
//! break that route, and a probe from anywhere else doesn't show it.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_diagnose::{
    Answer, DryRun, Layer, Learnt, Plan, Probed, Request, Route, Symptom, Trial, is_rbac_refusal,
};
use evenkeel_objects::{Inventory, Match, Object, Resource, Webhook};
use http::Method;
use http::header::CONTENT_TYPE;
use kube::Client;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::aftermath::Aftermath;
use super::prober::Prober;
use crate::api::{api_error, get_path};
use crate::snapshot::{escape, path_of};

/// How many objects are listed to find one that a webhook is sent.
const CANDIDATES: u32 = 20;

/// No further trial of a plan is begun after this long.
const TRYING_TIME: Duration = Duration::from_secs(3);

/// For the API server's own word that time ran out, which it has counted by then.
const LAST_WORD: Duration = Duration::from_secs(1);

/// Makes the API server call webhooks.
pub(super) struct Caller<'a> {
    pub client: &'a Client,
    pub prober: &'a Prober<'a>,
    pub inventory: &'a Inventory,
    /// How long each call may take.
    pub patience: Duration,
}

/// What came of some trials.
#[derive(Default)]
pub(super) struct Results {
    /// By the webhook's index in the inventory.
    pub learnt: Vec<(usize, Learnt)>,
    /// The requests that were admitted, each with a webhook of which that proves nothing.
    pub unproven: Vec<(usize, Request)>,
    /// The trials that RBAC refused.
    pub forbidden: Vec<Trial>,
    /// How long they waited for their turns.
    waited: Duration,
}

/// Why a read showed nothing.
enum Miss {
    NoObject,
    Forbidden(String),
    Failed(String),
}

impl Caller<'_> {
    /// Makes the plan's trials in turn, until one has got to all its webhooks.
    pub async fn carry_out(&self, plan: &Plan) -> Results {
        let mut results = Results::default();
        let begun = Instant::now();
        for trial in &plan.trials {
            if let Err(miss) = self.attempt(plan, trial, &mut results).await {
                results.forbidden.extend(matches!(miss, Miss::Forbidden(_)).then(|| trial.clone()));
                if let Miss::Forbidden(cause) | Miss::Failed(cause) = miss {
                    results.learnt.extend(plan.webhooks.iter().map(|&at| (at, Err(cause.clone()))));
                }
            }
            let was_reached = |index: &usize| {
                let is_certain = self.inventory.webhooks[*index].entry.match_conditions.is_empty();
                let mut own = results.learnt.iter().filter(|(at, _)| at == index);
                own.any(|(_, it)| it.as_ref().is_ok_and(|it| is_certain || !it.is_inconclusive))
            };
            if plan.webhooks.iter().all(was_reached)
                || begun.elapsed() > TRYING_TIME + results.waited
            {
                break;
            }
        }
        results
    }

    /// Makes `request` as a dry run, and notes what that shows. There is no answer if a server that
    /// it would reach is being spared.
    pub async fn dry_run(&self, request: Request, results: &mut Results) -> Option<Answer> {
        let webhooks = &self.inventory.webhooks;
        let is_reached =
            |index: &usize| request.reaches(&webhooks[*index], self.inventory) != Match::No;
        let reached = Vec::from_iter((0..webhooks.len()).filter(is_reached));
        // In one order for all, so that no two wait for each other.
        let servers = BTreeSet::from_iter(reached.iter().map(|&index| webhooks[index].server()));
        let asked = Instant::now();
        let mut turns = Vec::new();
        for server in &servers {
            turns.push(self.prober.pacing.turn(server, None).await);
        }
        if let Some(why) = servers.iter().find_map(|server| self.prober.pacing.spares(server)) {
            results.learnt.extend(reached.iter().map(|&index| (index, Err(why.clone()))));
            return None;
        }
        let aftermath = Aftermath::before(self.prober, &reached).await;
        results.waited += asked.elapsed();

        let begun = Instant::now();
        let answer = self.send(&request).await;
        let run = DryRun { request, answer, seconds: begun.elapsed().as_secs_f64() };
        let mut was_answered = run.answer != Answer::CutOff;
        for (index, learnt) in run.results(self.inventory) {
            let learnt = aftermath.casualty(index, &learnt).await.map_or(learnt, Ok);
            if learnt.as_ref().is_ok_and(|probe| probe.is_inconclusive) {
                results.unproven.push((index, run.request.clone()));
            }
            was_answered &= !learnt.as_ref().is_ok_and(|it| it.symptom == Symptom::NoAnswer);
            results.learnt.push((index, learnt));
        }
        turns.iter_mut().for_each(|turn| turn.was_answered = was_answered);
        Some(run.answer)
    }

    async fn attempt(&self, plan: &Plan, trial: &Trial, results: &mut Results) -> Result<(), Miss> {
        let webhook = &self.inventory.webhooks[plan.webhooks[0]];
        let request = match trial {
            Trial::Read(versions) => {
                results.learnt.push((plan.webhooks[0], Ok(self.convert(webhook, versions).await?)));
                return Ok(());
            }
            Trial::MadeUp(resource, object) => Request::create(resource, object, ""),
            Trial::Existing(resource, operation) => {
                self.existing(webhook, resource, operation).await?
            }
        };
        if !request.is_harmless(self.inventory) {
            return Err(Miss::Failed("a webhook with side effects gets the same requests".into()));
        }
        if self.dry_run(request, results).await == Some(Answer::Forbidden) {
            results.forbidden.push(trial.clone());
        }
        Ok(())
    }

    async fn existing(
        &self,
        webhook: &Webhook,
        resource: &Resource,
        operation: &'static str,
    ) -> Result<Request, Miss> {
        let selector = escape(&webhook.entry.object_selector.to_string());
        let path =
            format!("{}?limit={CANDIDATES}&labelSelector={selector}", path_of(resource, "", None));
        let listed =
            timeout(TRYING_TIME, get_path(self.client, &path)).await.map_err(|_| Miss::NoObject)?;
        let mut list = listed.map_err(|error| miss(resource, error))?;
        let items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        let objects = items.into_iter().filter(Value::is_object).map(|mut item| {
            item["apiVersion"] = resource.api_version().into();
            item["kind"] = resource.kind.clone().into();
            Object::live(item)
        });
        let requests = objects.map(|object| Request::again(resource, operation, &object));
        let reaching = requests.filter(|it| it.reaches(webhook, self.inventory) != Match::No);
        // One that waits for its finalizers also shows whether those can be taken off.
        reaching.min_by_key(|request| request.deleted_at().is_none()).ok_or(Miss::NoObject)
    }

    /// Reads one object of a CRD in each of its `versions`.
    async fn convert(&self, webhook: &Webhook, versions: &[Resource]) -> Result<Probed, Miss> {
        let reads = async {
            let get = async |path: String| get_path(self.client, &path).await;
            let listed = get(path_of(&versions[0], "", None) + "?limit=1").await?;
            let first = Object::live(listed["items"][0].clone());
            // A list may come from the cache. A get by name is read from etcd, and converted afresh.
            for version in versions.iter().filter(|_| !first.name().is_empty()) {
                get(path_of(version, first.namespace(), Some(first.name()))).await?;
            }
            Ok(!first.name().is_empty())
        };
        let begun = Instant::now();
        let ended = match timeout(self.patience, reads).await {
            Ok(Ok(true)) => Ok(None),
            Ok(Err(kube::Error::Api(status))) if status.message.contains("conversion webhook") => {
                Err(Layer::explain(&status.message))
            }
            Err(_) => Err(Layer::explain("a read that needs conversion was canceled at last")),
            // The object went away between the list and the get.
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => return Err(Miss::NoObject),
            Ok(Ok(false)) => return Err(Miss::NoObject),
            Ok(Err(error)) => return Err(miss(&versions[0], error)),
        };
        let seconds = begun.elapsed().as_secs_f64();
        Ok(Probed { seconds, ..Probed::blank(webhook, Route::ApiServer) }.ended(ended))
    }

    async fn send(&self, Request { resource, operation, object }: &Request) -> Answer {
        let (method, name, media, body) = match *operation {
            "CREATE" => (Method::POST, None, "application/json", object.value.to_string()),
            _ => (Method::PATCH, Some(object.name()), "application/merge-patch+json", "{}".into()),
        };
        let path = path_of(resource, object.namespace(), name);
        let uri = format!("{path}?dryRun=All&timeout={}ms", self.patience.as_millis());
        let request = http::Request::builder().method(method).uri(uri).header(CONTENT_TYPE, media);
        let sent = async {
            let request = request.body(body.into()).map_err(kube::Error::HttpError)?;
            self.client.request_text(request).await
        };
        match timeout(self.patience + LAST_WORD, sent).await {
            Err(_) => Answer::CutOff,
            Ok(Ok(_)) => Answer::Admitted,
            Ok(Err(kube::Error::Api(status))) => match status.code {
                // A webhook can deny with any code.
                _ if status.message.contains("denied the request") => {
                    Answer::Refused(status.message)
                }
                // Admission comes before the check that the name is free.
                409 if status.reason == "AlreadyExists" => Answer::Admitted,
                403 if is_rbac_refusal(&status.message) => Answer::Forbidden,
                504 => Answer::CutOff,
                _ => Answer::Refused(status.message),
            },
            Ok(Err(error)) => Answer::Refused(api_error(error).to_string()),
        }
    }
}

fn miss(resource: &Resource, error: kube::Error) -> Miss {
    match api_error(error).to_string() {
        message if is_rbac_refusal(&message) => {
            Miss::Forbidden(format!("this user may not read {}", resource.plural()))
        }
        message => Miss::Failed(format!("{} cannot be read: {message}", resource.plural())),
    }
}
