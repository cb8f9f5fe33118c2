//! Runs an admission handler on a review.

use std::fmt;
use std::sync::Arc;

use evenkeel_core::lazy::Lazy;
use evenkeel_core::registration::TargetKind;
use evenkeel_core::review::{Denial, NotAReview, admission, is_deliberate, managed_fields};
use evenkeel_core::{guard, lazy, patch};
use evenkeel_runtime::metrics::Outcome;
use futures::future::BoxFuture;
use http::HeaderMap;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::contain::{Fault, Reviewed, contain};
use super::defaults::{self, Lookout};
use super::hook::Hook;
use super::request::{Invocation, Request};
use super::shared::Shared;
use super::span;

type Verdict = Result<Vec<patch::Edit>, Denial>;
/// A handler with its decoded object, ready to run.
type Pending = Box<dyn FnOnce(Arc<Invocation>) -> BoxFuture<'static, Verdict> + Send>;
/// Reads a review, and its object as a `T`.
type Parser<T> = fn(&Arc<String>) -> Result<(admission::Request, Result<T, Denial>), NotAReview>;
/// Why the type of the webhook with this name could miss a change to objects such as these.
type TypeCheck = fn(&str, &[Value]) -> Option<String>;
type Reader =
    dyn Fn(&Arc<String>) -> Result<(admission::Request, Pending), NotAReview> + Send + Sync;

/// An admission webhook, with its handler's types erased.
#[derive(Clone)]
pub(crate) struct Admission {
    pub kind: TargetKind,
    pub hook: Hook,
    pub path: String,
    /// A mutator has one.
    pub problem_of_type: Option<TypeCheck>,
    read: Arc<Reader>,
}

impl Admission {
    pub fn validating<T, F>(
        hook: Hook,
        handler: impl Fn(T, Request<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        Self::checking(hook, parse, handler)
    }

    pub fn validating_lazily<F>(
        hook: Hook,
        handler: impl Fn(Lazy, Request<Lazy>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        Self::checking(hook, lazy::parse, handler)
    }

    pub fn mutating_lazily<F>(
        hook: Hook,
        handler: impl Fn(Lazy, Request<Lazy>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Lazy, Denial>> + Send + 'static,
    {
        Self::new(TargetKind::Mutating, hook, lazy::parse, move |object, call| {
            let edited = handler(object, Request::new(call.clone()));
            Box::pin(async move { lazy::patch(&call.body, &edited.await?) })
        })
    }

    pub fn mutating<T, F>(
        hook: Hook,
        handler: impl Fn(T, Request<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Serialize + Send + 'static,
        F: Future<Output = Result<T, Denial>> + Send + 'static,
    {
        let (name, lookout) = (hook.entry.name.clone(), Lookout::default());
        let this = Self::new(TargetKind::Mutating, hook, parse, move |object: T, call| {
            let started = to_json(&object, call.body.len()).map(|before| {
                lookout.look(&name, &call.body, &before);
                (before, handler(object, Request::new(call.clone())))
            });
            Box::pin(async move {
                let (before, edited) = started?;
                let after = to_json(&edited.await?, call.body.len())?;
                let mut patch = patch::diff_encoded(
                    &call.body,
                    &admission::Request::OBJECT,
                    &before,
                    &after,
                )
                .map_err(|error| Denial::failed(format!("cannot make the patch: {error}")))?;
                defaults::restore_skipped::<T>(&mut patch, &before, &after);
                Ok(patch)
            })
        });
        Self { problem_of_type: Some(defaults::problem_of_type::<T>), ..this }
    }

    /// The CRD guard for `crds`.
    pub fn guard(crds: &[&str]) -> Self {
        let hook = Hook { needs_rules: false, ..Hook::of(guard::entry(crds)) };
        Self::mutating(hook, |mut crd: Value, request| {
            guard::mend(&request.old_object().ok().flatten().unwrap_or_default(), &mut crd);
            std::future::ready(Ok(crd))
        })
    }

    /// The reply to the review in `body`. The handler has until `deadline`.
    pub async fn review(
        &self,
        mut body: String,
        headers: HeaderMap,
        shared: &Arc<Shared>,
        deadline: Instant,
    ) -> Result<Reviewed, NotAReview> {
        let is_lean = !self.hook.reads_managed_fields;
        let managers = is_lean.then(|| managed_fields::take_from_review(&mut body)).flatten();
        let body = Arc::new(body);
        let (request, pending) = (self.read)(&body)?;
        let span = span::of_admission(&self.hook.entry.name, &request, &headers);
        let call = Arc::new(Invocation {
            request,
            body,
            headers,
            shared: shared.clone(),
            deadline,
            fails_open: self.hook.entry.fails_open(),
            remarks: Default::default(),
        });
        let verdict = async {
            for gate in &self.hook.gates {
                shared.pass(gate, deadline).await?;
            }
            let handled = contain(deadline, async { pending(call.clone()).await });
            let mut patch = handled.await.map_err(Denial::failed)??;
            if let Some(managers) = &managers {
                managed_fields::put_back(&mut patch, managers);
            }
            // A CRD's group always has a dot.
            Ok(patch::settle_nulls(patch, call.request.kind.group.contains('.')))
        };
        Ok(async { self.conclude(&call, verdict.await) }.instrument(span).await)
    }

    fn conclude(&self, call: &Invocation, mut verdict: Verdict) -> Reviewed {
        let (webhook, uid) = (&self.hook.entry.name, &call.request.uid);
        let mut remarks = call.remarks.lock();
        let outcome = match &verdict {
            Ok(_) => Outcome::Allowed,
            // To the API server any reply is a verdict, so `failurePolicy: Ignore` would not cover this.
            Err(denial) if self.hook.entry.fails_open() && !is_deliberate(denial) => {
                let cause = denial.to_string();
                tracing::warn!(webhook, uid, cause, "a call failed, and is admitted");
                remarks.warn(&format!("{webhook} failed, and was passed over: {cause}"));
                remarks.annotate("failed-open", "true".into());
                verdict = Ok(Vec::new());
                Outcome::FailedOpen
            }
            Err(denial) if denial.code() < 500 => Outcome::Denied,
            Err(denial) => {
                tracing::error!(webhook, uid, cause = denial.to_string(), "a call failed");
                Outcome::Failed
            }
        };
        tracing::debug!(outcome = outcome.name(), "answered");
        Reviewed { reply: call.request.reply(&verdict, &remarks), outcome }
    }

    fn checking<T: Send + 'static, F>(
        hook: Hook,
        parse: Parser<T>,
        handler: impl Fn(T, Request<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        Self::new(TargetKind::Validating, hook, parse, move |object, call| {
            let checked = handler(object, Request::new(call));
            Box::pin(async move { checked.await.map(|()| Vec::new()) })
        })
    }

    fn new<T: Send + 'static>(
        kind: TargetKind,
        hook: Hook,
        parse: Parser<T>,
        handler: impl Fn(T, Arc<Invocation>) -> BoxFuture<'static, Verdict> + Send + Sync + 'static,
    ) -> Self {
        let verb = if kind == TargetKind::Mutating { "mutate" } else { "validate" };
        let path = hook.path.clone().unwrap_or_else(|| format!("/{verb}/{}", hook.entry.name));
        let handler = Arc::new(handler);
        let read = move |body: &Arc<String>| {
            let ((request, object), handler) = (parse(body)?, handler.clone());
            let pending: Pending = match object {
                Ok(object) => Box::new(move |call| handler(object, call)),
                Err(denial) => Box::new(|_| Box::pin(std::future::ready(Err(denial)))),
            };
            Ok((request, pending))
        };
        Self { kind, hook, path, problem_of_type: None, read: Arc::new(read) }
    }
}

impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admission").field(&self.kind).field(&self.hook).finish()
    }
}

/// The type is the user's, so its decoder may panic as a handler may.
fn parse<T: DeserializeOwned>(
    body: &Arc<String>,
) -> Result<(admission::Request, Result<T, Denial>), NotAReview> {
    std::panic::catch_unwind(|| admission::Request::parse(body)).unwrap_or_else(|_| {
        let (request, _) = admission::Request::parse::<IgnoredAny>(body)?;
        Ok((request, Err(Denial::failed(Fault::Panicked))))
    })
}

fn to_json(object: &impl Serialize, likely_size: usize) -> Result<String, Denial> {
    patch::encode(object, likely_size)
        .map_err(|error| Denial::failed(format!("cannot encode the object: {error}")))
}
