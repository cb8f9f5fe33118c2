//! What the API server's answer to a dry run says of each webhook.

use evenkeel_core::registration::TargetKind;
use evenkeel_core::text::one_line;
use evenkeel_objects::{Inventory, Match, Webhook};

use super::probed::{Broken, Layer, Probed, Route, Symptom};
use super::trial::Request;

/// What is said of a patch that does not apply. It names no webhook.
const MISFIT: [&str; 3] = ["operation does not apply", "nonexistent key", "missing value"];

/// A request that was made.
#[derive(Debug, Clone)]
pub struct DryRun {
    /// The request.
    pub request: Request,
    /// How it ended.
    pub answer: Answer,
    /// How long it took.
    pub seconds: f64,
}

/// How a dry run ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// It got through admission.
    Admitted,
    /// With this message.
    Refused(String),
    /// RBAC does not let the user make it.
    Forbidden,
    /// We stopped waiting.
    CutOff,
}

/// A probe, or why there is none.
pub type Learnt = Result<Probed, String>;

impl DryRun {
    /// What it shows of each webhook that it may have reached, by its index in the inventory.
    pub fn results(&self, inventory: &Inventory) -> Vec<(usize, Learnt)> {
        let verdicts =
            inventory.webhooks.iter().map(|it| (it, self.request.reaches(it, inventory)));
        let reached = Vec::from_iter(verdicts.enumerate().filter(|(_, (_, it))| *it != Match::No));
        let suspects = Vec::from_iter(reached.iter().map(|(_, (webhook, _))| *webhook));
        let culprit = self.culprit(&suspects, inventory);
        let mut results = Vec::new();
        for (index, webhook) in inventory.webhooks.iter().enumerate() {
            let verdict = reached.iter().find(|(at, _)| *at == index).map(|(_, (_, it))| it);
            let learnt = match (culprit, verdict) {
                (Some(culprit), _) if std::ptr::eq(culprit, webhook) => {
                    Ok(self.of_culprit(webhook))
                }
                (_, Some(verdict)) => self.of_other(webhook, verdict, culprit),
                (_, None) => continue,
            };
            results.push((index, learnt));
        }
        results
    }

    /// The webhook that ended the request, or that alone can have held it up.
    fn culprit<'a>(
        &self,
        reached: &[&'a Webhook],
        inventory: &'a Inventory,
    ) -> Option<&'a Webhook> {
        let only = |webhooks: &[&'a Webhook]| match webhooks {
            [only] if inventory.has_all_webhooks => Some(*only),
            _ => None,
        };
        let message = match &self.answer {
            Answer::Refused(message) => message,
            Answer::Forbidden => return None,
            Answer::CutOff => return only(reached),
            Answer::Admitted => {
                let took_all = |it: &&Webhook| self.seconds >= it.timeout_seconds.into();
                return only(reached).filter(|it| !it.fails_closed).filter(took_all);
            }
        };
        // Our matching may lack what the API server's has, such as a namespace's labels.
        let candidates = reached.iter().copied().chain(&inventory.webhooks);
        let mut named = Vec::from_iter(candidates.filter(|it| self.names(it, message)));
        // Two configurations can have a webhook of one name.
        named.sort_by_key(|it| !it.service().is_some_and(|it| message.contains(&it.host())));
        let mutators = reached.iter().copied().filter(|it| it.kind == TargetKind::Mutating);
        named.first().copied().or(only(&Vec::from_iter(mutators)).filter(|_| is_misfit(message)))
    }

    fn names(&self, webhook: &Webhook, message: &str) -> bool {
        let resource = &self.request.resource;
        match webhook.kind {
            TargetKind::Crd => {
                message.contains("conversion webhook")
                    && webhook.name == format!("{}.{}", resource.plural(), resource.group)
            }
            _ => webhook.is_named_in(message) || has_failed_condition(webhook, message),
        }
    }

    fn of_culprit(&self, webhook: &Webhook) -> Probed {
        let Answer::Refused(message) = &self.answer else {
            let cause = format!("the API server got no answer in {:.0} s", self.seconds);
            let silent = Broken::at(Layer::Tcp, cause).showing(Symptom::NoAnswer);
            return self.blank(webhook).ended(Err(silent));
        };
        let message = one_line(message, 2000);
        let ended = if has_failed_condition(webhook, &message) {
            let cause = format!("a match condition cannot be evaluated: {message}");
            Err(Broken::at(Layer::Config, cause).showing(Symptom::Condition))
        } else if message.contains("denied the request") {
            Ok(Some(message))
        } else if is_misfit(&message) {
            let cause = format!("the API server cannot apply its patch: {message}");
            Err(Broken::at(Layer::Review, cause).showing(Symptom::BadPatch))
        } else {
            Err(Layer::explain(&message))
        };
        self.blank(webhook).ended(ended)
    }

    fn of_other(&self, webhook: &Webhook, verdict: &Match, culprit: Option<&Webhook>) -> Learnt {
        let object = self.request.object.reference();
        // Every mutator has had its turn by the time that a validator does.
        let came_first = webhook.kind == TargetKind::Mutating
            && culprit.is_some_and(|culprit| culprit.kind == TargetKind::Validating);
        match (&self.answer, culprit) {
            (Answer::Admitted, _) => {}
            (Answer::Refused(_), _) if came_first => {}
            (Answer::Forbidden, _) => return Err("this user may not make the dry run".into()),
            (Answer::CutOff, _) => return Err(format!("a dry run of {object} got no answer")),
            (_, Some(culprit)) => return Err(format!("{} ended the dry run", culprit.name)),
            (Answer::Refused(message), None) => {
                return Err(format!(
                    "a dry run of {object} was refused: {}",
                    one_line(message, 300)
                ));
            }
        }
        let doubt = match verdict {
            Match::Depends(reason) => Some(format!("whether it was called turns on {reason}")),
            _ if !webhook.fails_closed => {
                Some("it fails open, so a failed call would look the same".into())
            }
            _ => None,
        };
        Ok(Probed { is_inconclusive: doubt.is_some(), ..self.blank(webhook) }.ended(Ok(doubt)))
    }

    fn blank(&self, webhook: &Webhook) -> Probed {
        Probed {
            endpoint: Some(self.request.object.reference()),
            seconds: self.seconds,
            deleted_at: self.request.deleted_at(),
            operation: Some(self.request.operation.into()),
            ..Probed::blank(webhook, Route::ApiServer)
        }
    }
}

fn has_failed_condition(webhook: &Webhook, message: &str) -> bool {
    // A message is shown on one line, and an expression may have had several.
    let flat = |text: &str| one_line(text.trim(), usize::MAX);
    let mut conditions = webhook.entry.match_conditions.iter();
    message.contains("resulted in error")
        && conditions.any(|condition| flat(message).contains(&flat(&condition.expression)))
}

/// Whether the API server says that a patch does not apply.
pub fn is_misfit(message: &str) -> bool {
    message.starts_with("Internal error")
        && !message.contains("failed calling webhook")
        && MISFIT.iter().any(|words| message.contains(words))
}
