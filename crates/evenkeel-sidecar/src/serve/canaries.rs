//! Tries the application with a canary for each registered call, and keeps its gaps current.
//!
//! Canaries show in the application's logs and metrics. So they are sent only when there is a reason
//! to: at the start, when the registration changes, after a call has failed, and while there is a gap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::backoff::doubled;
use evenkeel_core::canary::Canary;
use evenkeel_core::guard;
use evenkeel_core::readiness::{ApplicationHealth, Gap, Gaps};
use evenkeel_core::registration::{CallId, Harmless, Registered, Reviews};
use evenkeel_core::review::made_up::Subject;
use evenkeel_runtime::api::Discovery;
use http::header::{ACCEPT, CONNECTION, CONTENT_TYPE, USER_AGENT};
use http::{Response, StatusCode};
use kube::Client;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::application::Application;
use super::pool::{Failure, Forwarded};

/// The API server's default.
const CANARY_TIMEOUT: Duration = Duration::from_secs(10);

/// For the kinds of all the canaries' objects. Without its kind, one is of a ConfigMap.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(3);

/// Between two rounds, while they find a gap or calls keep failing.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The application is down, so a round says nothing of its paths.
struct Unreachable;

/// Never ends.
pub(super) async fn keep_trying(
    application: &Application,
    client: &Client,
    mut registered: watch::Receiver<Arc<Registered>>,
) {
    let (mut conditions, mut rounds) = (application.conditions.subscribe(), 0_u32);
    let mut now_registered = Arc::<Registered>::default();
    let mut canaries = BTreeMap::new();
    loop {
        let latest = registered.borrow_and_update().clone();
        if latest != now_registered {
            (canaries, rounds) = (canaries_for(&latest, client).await, 0);
            now_registered = latest;
        }
        _ = conditions.wait_for(|it| it.application == Some(ApplicationHealth::Well)).await;
        let Ok(gaps) = round(application, &canaries).await else {
            sleep(FIRST_PAUSE).await;
            continue;
        };
        let is_whole = gaps.is_empty();
        application.conditions.send_modify(|all| {
            (all.tried, all.gaps) = (now_registered.calls.clone(), gaps);
        });
        rounds = rounds.saturating_add(1);
        let (ended, pause) = (Instant::now(), doubled(FIRST_PAUSE, rounds, LONGEST_PAUSE));
        let is_due = async {
            sleep(pause).await;
            if is_whole {
                application.in_doubt.notified().await;
            }
        };
        tokio::select! {
            () = is_due => {}
            Ok(()) = registered.changed() => {}
        }
        if ended.elapsed() > LONGEST_PAUSE * 2 {
            rounds = 0;
        }
    }
}

async fn canaries_for(registered: &Registered, client: &Client) -> BTreeMap<CallId, Canary> {
    let (discovery, deadline) = (Discovery::default(), Instant::now() + DISCOVERY_TIMEOUT);
    let mut canaries = BTreeMap::new();
    for entry @ Harmless { path, reviews, .. } in &registered.harmless {
        let mut subject = Subject::default();
        match reviews {
            Reviews::Requests(_) if path == guard::PATH => continue,
            Reviews::Requests(rule) => {
                let found = timeout_at(deadline, discovery.subject_for(client, rule)).await;
                subject = found.ok().flatten().unwrap_or(subject);
            }
            Reviews::Objects(crd) => {
                for version in &crd.versions {
                    let call = CallId::Version(format!("{}/{version}", crd.name));
                    canaries.extend(Canary::of_version(entry, crd, version).map(|it| (call, it)));
                }
            }
        }
        canaries.entry(CallId::Path(path.clone())).or_insert(Canary::of_path(entry, &subject));
    }
    canaries
}

/// One at a time, since the application may have one thread.
async fn round(
    application: &Application,
    canaries: &BTreeMap<CallId, Canary>,
) -> Result<Gaps, Unreachable> {
    let (mut gaps, mut patience) = (Gaps::new(), CANARY_TIMEOUT);
    for (call, canary) in canaries {
        // Paths come first, and one that fails has no versions to tell apart.
        if gaps.contains_key(&CallId::Path(canary.path.clone())) {
            continue;
        }
        let mut canary = canary.clone();
        let (cause, hangs) = match timeout(patience, flaw(application, &mut canary)).await {
            Ok(Ok(None)) => continue,
            Ok(Ok(Some(cause))) => (cause, false),
            Ok(Err(unreachable)) => return Err(unreachable),
            Err(_) => ("a review gets no reply in time".into(), true),
        };
        if hangs {
            // Or an application with fifty paths would take minutes to report.
            patience = CANARY_TIMEOUT / 10;
        }
        gaps.insert(call.clone(), Gap { cause, hangs, canary: Some(canary) });
    }
    Ok(gaps)
}

async fn flaw(
    application: &Application,
    canary: &mut Canary,
) -> Result<Option<String>, Unreachable> {
    let Some(reply) = send(application, canary).await? else { return Ok(None) };
    if reply.status() == StatusCode::BAD_REQUEST && wants_tls(application, canary, &reply).await {
        return Ok(Some("the application wants TLS, so leave out --plain-http".into()));
    }
    if !canary.is_accepted_by(reply.body())
        && let Some(control) = canary.control()
        && let Some(refusal) = send(application, &control).await?
    {
        canary.learn_from_control(refusal.body());
    }
    Ok(canary.flaw_in(reply.status().as_u16(), reply.body()))
}

/// Go and nginx answer plain HTTP on a TLS port with a 400, which looks like a dislike of the object.
async fn wants_tls(application: &Application, canary: &Canary, plain: &Response<Bytes>) -> bool {
    let Some(request) = request_for(canary) else { return false };
    application.try_over_tls(request).await.is_some_and(|other| other.body() != plain.body())
}

/// There is no reply if the application broke the call off, as Go does when a handler panics.
async fn send(
    application: &Application,
    canary: &Canary,
) -> Result<Option<Response<Bytes>>, Unreachable> {
    let Some(request) = request_for(canary) else { return Ok(None) };
    match application.send(request).await {
        Ok(reply) => Ok(Some(reply)),
        Err(Failure::Undelivered(_)) => Err(Unreachable),
        Err(Failure::Unanswered(_) | Failure::TooLarge(_)) => Ok(None),
    }
}

fn request_for(canary: &Canary) -> Option<Forwarded> {
    http::Request::post(format!("{}?timeout={}s", canary.path, CANARY_TIMEOUT.as_secs()))
        .header(CONTENT_TYPE, "application/json")
        .header(ACCEPT, "application/json, */*")
        .header(USER_AGENT, "evenkeel-probe")
        .header(CONNECTION, "close")
        .body(canary.review.to_string().into())
        .ok()
}
