//! Runs an admission handler on a review.

use std::fmt;
use std::sync::Arc;

use evenkeel_core::patch;
use evenkeel_core::review::{admission, decode};
use evenkeel_core::trust::TargetKind;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::request::Call;
use super::{Outcome, contain};
use crate::gate::Gates;
use crate::{Denial, Hook, Request};

type Verdict = Result<Vec<patch::Operation>, Denial>;
type Handler = dyn Fn(Arc<Call>) -> BoxFuture<'static, Verdict> + Send + Sync;

/// An admission webhook, with its handler's types erased.
#[derive(Clone)]
pub(crate) struct Admission {
    pub kind: TargetKind,
    pub hook: Hook,
    pub path: String,
    handler: Arc<Handler>,
}

impl Admission {
    pub fn validating<T, F>(
        hook: Hook,
        handler: impl Fn(T, Request<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + 'static,
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        Self::new(TargetKind::Validating, hook, move |call| {
            let checked = subject(&call).map(|object| handler(object, Request::new(call)));
            Box::pin(async move { checked?.await.map(|()| Vec::new()) })
        })
    }

    pub fn mutating<T, F>(
        hook: Hook,
        handler: impl Fn(T, Request<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Serialize + 'static,
        F: Future<Output = Result<T, Denial>> + Send + 'static,
    {
        Self::new(TargetKind::Mutating, hook, move |call| {
            let started = subject(&call).and_then(|object: T| {
                Ok((to_json(&object)?, handler(object, Request::new(call.clone()))))
            });
            Box::pin(async move {
                let (before, edited) = started?;
                let after = to_json(&edited.await?)?;
                // A deletion has no object to patch.
                let Some(raw) = &call.request.object else { return Ok(Vec::new()) };
                patch::diff(raw, &before, &after)
                    .map_err(|error| Denial::failed(format!("cannot make the patch: {error}")))
            })
        })
    }

    /// The reply to `request`. Only a handler that finishes by `deadline` can admit it.
    pub async fn review(
        &self,
        request: admission::Request,
        gates: &Gates,
        deadline: Instant,
    ) -> (Vec<u8>, Outcome) {
        let call = Arc::new(Call { request, remarks: Default::default() });
        let verdict = async {
            self.wait_for_gates(gates, deadline).await?;
            let handled = contain(deadline, async { (self.handler)(call.clone()).await });
            handled.await.map_err(Denial::failed)?
        };
        let verdict = verdict.await;
        let outcome = match &verdict {
            Ok(_) => Outcome::Allowed,
            Err(denial) if denial.code() < 500 => Outcome::Denied,
            Err(denial) => {
                let (webhook, cause) = (&self.hook.name, denial.to_string());
                tracing::error!(webhook, uid = call.request.uid, cause, "a call failed");
                Outcome::Failed
            }
        };
        (call.request.reply(&verdict, &call.remarks.lock()), outcome)
    }

    fn new(
        kind: TargetKind,
        hook: Hook,
        handler: impl Fn(Arc<Call>) -> BoxFuture<'static, Verdict> + Send + Sync + 'static,
    ) -> Self {
        let verb = if kind == TargetKind::Mutating { "mutate" } else { "validate" };
        let path = hook.path.clone().unwrap_or_else(|| format!("/{verb}/{}", hook.name));
        Self { kind, hook, path, handler: Arc::new(handler) }
    }

    async fn wait_for_gates(&self, gates: &Gates, deadline: Instant) -> Result<(), Denial> {
        for gate in &self.hook.gates {
            let mut gates = gates.subscribe();
            let opened = gates.wait_for(|gates| gates.get(gate) == Some(&true));
            if !matches!(timeout_at(deadline, opened).await, Ok(Ok(_))) {
                return Err(Denial::failed(format!(
                    "the webhook is still waiting for {gate}: try again"
                )));
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admission").field(&self.kind).field(&self.hook).finish()
    }
}

fn subject<T: DeserializeOwned>(call: &Call) -> Result<T, Denial> {
    let object =
        call.request.subject().ok_or_else(|| Denial::failed("the review holds no object"))?;
    Ok(decode(object)?)
}

fn to_json(object: &impl Serialize) -> Result<Box<RawValue>, Denial> {
    serde_json::value::to_raw_value(object)
        .map_err(|error| Denial::failed(format!("cannot encode the object: {error}")))
}
