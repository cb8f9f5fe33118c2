//! The user's handlers, as a replica's backend.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_core::readiness::Conditions;
use evenkeel_core::registration::{Capabilities, Registered, Served, TargetKind};
use evenkeel_core::review::conversion::Header;
use evenkeel_core::review::{conversion, decode};
use evenkeel_core::text::one_line;
use evenkeel_runtime::metrics::{Meter, Metrics, Outcome};
use evenkeel_runtime::reply::{Reply, Unhandled};
use evenkeel_runtime::{Backend, Call, Peers, reply};
use futures::future::BoxFuture;
use tokio::sync::watch;
use tracing::Instrument;

use super::admission::Admission;
use super::contain::Reviewed;
use super::conversion::{Conversion, Refusal};
use super::shared::Shared;
use super::span;
use crate::error::{Error, require};
use crate::rules::RuleKeeper;

/// Where handlers are served unless the user chooses a path.
const OWN_PREFIXES: [&str; 3] = ["/validate/", "/mutate/", "/convert/"];

pub(crate) struct Handlers {
    pub shared: Arc<Shared>,
    /// By path.
    admissions: BTreeMap<String, Metered<Admission>>,
    /// By path. They may share one, since a review says what kind it is for.
    conversions: BTreeMap<String, Vec<Metered<Conversion>>>,
    capabilities: Capabilities,
    rules: RuleKeeper,
    metrics: Arc<Metrics>,
}

struct Metered<H> {
    handler: H,
    meter: Meter,
}

impl Handlers {
    pub fn new(
        admissions: Vec<Admission>,
        conversions: Vec<Conversion>,
        shared: Shared,
        rules: RuleKeeper,
        metrics: &Arc<Metrics>,
    ) -> Self {
        let mut this = Self {
            shared: Arc::new(shared),
            rules,
            admissions: BTreeMap::new(),
            conversions: BTreeMap::new(),
            capabilities: Capabilities::default(),
            metrics: metrics.clone(),
        };
        // A release that goes back to one version declares no guard, and an apply leaves the old one.
        let guard = Admission::guard(&[]);
        let is_spare = !conversions.is_empty() && admissions.iter().all(|it| it.path != guard.path);
        for handler in admissions.into_iter().chain(is_spare.then_some(guard)) {
            let Admission { kind, hook, path, .. } = &handler;
            let served = Served::admission(&hook.entry, *kind, path, hook.needs_rules);
            let meter = metrics.meter_for(&served);
            this.capabilities.webhooks.push(served);
            this.admissions.insert(handler.path.clone(), Metered { handler, meter });
        }
        for handler in conversions {
            let handler = handler.in_cluster(&this.shared.client);
            let served = Served {
                name: handler.crd_name.clone(),
                kind: TargetKind::Crd,
                path: handler.path.clone(),
                versions: handler.versions.clone(),
                needs_rules: false,
                fails_open: false,
            };
            let meter = metrics.meter_for(&served);
            this.capabilities.webhooks.push(served);
            this.conversions
                .entry(handler.path.clone())
                .or_default()
                .push(Metered { handler, meter });
        }
        this
    }

    pub fn check_gates(&self) -> Result<(), Error> {
        for hook in self.admissions.values().map(|admission| &admission.handler.hook) {
            for gate in &hook.gates {
                require(self.shared.gates.borrow().gates.contains_key(gate), || {
                    format!(
                        "{} needs the gate {gate:?}, which nothing can open: \
                         get it from Server::gate",
                        hook.entry.name
                    )
                })?;
            }
        }
        Ok(())
    }

    async fn route(&self, mut call: Call) -> Result<Reply, Unhandled> {
        let (path, time) = (call.head.uri.path(), call.time);
        if let Some(Metered { handler, meter }) = self.admissions.get(path) {
            let reviewed =
                handler.review(call.take_text()?, call.head.headers, &self.shared, time.deadline());
            let Reviewed { reply, outcome } = reviewed.await.map_err(reply::bad_request)?;
            meter.record(outcome, time.begun.elapsed());
            Ok(reply::review(reply))
        } else if let Some(conversions) = self.conversions.get(path) {
            let request =
                conversion::Request::parse(&call.take_text()?).map_err(reply::bad_request)?;
            Ok(convert(conversions, &request, &call, &self.metrics).await)
        } else {
            let cause = format!("this replica has no handler for {path}");
            Err(reply::paced_retry(time.timeout, cause).await)
        }
    }
}

impl Backend for Handlers {
    fn capabilities(&self) -> Capabilities {
        self.capabilities.clone()
    }

    fn conditions(&self) -> watch::Receiver<Conditions> {
        self.shared.gates.subscribe()
    }

    fn narrowing(&self) -> BTreeMap<String, Option<String>> {
        self.rules.fingerprints()
    }

    fn maintain(
        self: Arc<Self>,
        registered: watch::Receiver<Arc<Registered>>,
        peers: Peers,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move { self.rules.run(registered, peers).await })
    }

    fn answer(&self, call: Call) -> BoxFuture<'_, Result<Reply, Unhandled>> {
        Box::pin(self.route(call))
    }

    fn may_come_to_serve(&self, path: &str) -> bool {
        OWN_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
    }
}

/// Chooses among the conversions that share a path.
async fn convert(
    conversions: &[Metered<Conversion>],
    request: &conversion::Request,
    call: &Call,
    metrics: &Metrics,
) -> Reply {
    let time = call.time;
    let failure = |cause: &str| reply::review(request.reply(Err(&one_line(cause, 1000))));
    // Anyone can make up a kind, so a call that no conversion takes is counted under no name.
    let unclaimed = |reply, outcome| {
        let meter = metrics.meter("", TargetKind::Crd.row().webhook_type, &[outcome]);
        meter.record(outcome, time.begun.elapsed());
        reply
    };
    let headers: Vec<Header> = match request.objects.iter().map(|object| decode(object)).collect() {
        Ok(headers) => headers,
        Err(misfit) => {
            let cause = format!("an object does not say what it is: {misfit}");
            return unclaimed(failure(&cause), Outcome::Failed);
        }
    };
    let Some(first) = headers.first() else {
        return reply::review(request.reply(Ok(&[])));
    };
    let for_all = |each: &&Metered<Conversion>| headers.iter().all(|h| each.handler.is_for(h));
    let Some(Metered { handler: conversion, meter }) = conversions.iter().find(for_all) else {
        let cause =
            format!("this replica does not convert {} of {}", first.kind, first.api_version);
        return if time.stated {
            unclaimed(reply::paced_retry(time.timeout, cause).await, Outcome::Retried)
        } else {
            unclaimed(failure(&cause), Outcome::Failed)
        };
    };
    let span = span::of_conversion(&conversion.crd_name, request, first, &call.head.headers);
    let reviewed = conversion.review(request, &headers, time.deadline()).instrument(span);
    let (reply, outcome) = match reviewed.await {
        Ok(Reviewed { reply, outcome }) => (reply::review(reply), outcome),
        Err(Refusal::Malformed(cause)) => (failure(&cause), Outcome::Failed),
        Err(Refusal::UnknownVersion(version)) => {
            let name = format!("{}/{version}", conversion.crd_name);
            let registered = call.registered.calls.versions.contains(&name);
            let cause = format!("this replica cannot convert {name}");
            match registered || time.stated {
                true => (reply::paced_retry(time.timeout, cause).await, Outcome::Retried),
                false => (failure(&cause), Outcome::Failed),
            }
        }
    };
    meter.record(outcome, time.begun.elapsed());
    reply
}
