//! What a webhook's reply to a replayed review comes to.

use base64::prelude::*;
use evenkeel_core::review::reply::{BadReply, Decision, check};
use evenkeel_objects::{Webhook, items, text};
use serde_json::Value;

use super::explanation::{Outcome, Step};

/// What came of one call from here.
#[derive(Debug, Clone)]
pub enum Reply {
    /// The body of a successful response, and the seconds that it took.
    Body(Vec<u8>, f64),
    /// The review was sent, and after these seconds the call failed, for this reason.
    Failed(String, f64),
    /// The same, where the connection broke, as it does when a server goes down.
    BrokeOff(String, f64),
    /// Why the review could not be sent from here. The API server has a route of its own.
    Unsent(String),
}

impl Reply {
    /// The step of `webhook`, which was sent `review`, and the object as its patch leaves it.
    pub(super) fn read(self, webhook: &Webhook, review: &str) -> (Step, Option<Value>) {
        let timed = |seconds| Step { seconds: Some(seconds), ..Step::of(webhook) };
        let (body, mut step) = match self {
            Self::Body(body, seconds) => (body, timed(seconds)),
            Self::Failed(why, seconds) | Self::BrokeOff(why, seconds) => {
                return (timed(seconds).failed(webhook.fails_closed, why), None);
            }
            Self::Unsent(why) => return (Step::of(webhook).ended(Outcome::NotReplayed, why), None),
        };
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let response = &reply["response"];
        step.warnings = items(&response["warnings"]).iter().map(|it| text(it).into()).collect();
        let step = match check(webhook.kind, review.as_bytes(), &body) {
            Ok(Decision::Patched(patched)) if !patched.object["metadata"].is_object() => {
                step.ended(Outcome::Failed, "its patch leaves no Kubernetes object")
            }
            Ok(Decision::Patched(patched)) => return (step, Some(patched.object)),
            Ok(Decision::Denied) => {
                let said = ["message", "reason"].map(|field| text(&response["status"][field]));
                let why = said.into_iter().find(|it| !it.is_empty());
                step.ended(Outcome::Denied, why.unwrap_or("it gave no reason"))
            }
            Ok(_) if has_a_patch(response) => {
                step.ended(Outcome::NotReplayed, "it sent a patch that cannot be applied here")
            }
            Ok(_) => step,
            // The failure policy is no help against that.
            Err(misfit @ BadReply::Misfit(_)) => step.ended(Outcome::Failed, misfit.to_string()),
            Err(bad) => step.failed(webhook.fails_closed, bad.to_string()),
        };
        (step, None)
    }
}

fn has_a_patch(response: &Value) -> bool {
    let patch = BASE64_STANDARD.decode(text(&response["patch"])).unwrap_or_default();
    serde_json::from_slice(&patch).is_ok_and(|steps: Vec<Value>| !steps.is_empty())
}
