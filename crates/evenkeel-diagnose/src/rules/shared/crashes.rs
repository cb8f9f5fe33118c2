//! Containers that keep ending, whether or not they happen to run just now.

use evenkeel_objects::{Object, text};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

/// After a run this long, the kubelet itself forgets a container's crashes.
const STABLE: SignedDuration = SignedDuration::from_mins(10);

/// A container has recovered once it has run twice as long as the last time, and this much more.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);

/// The last end of a container that has not recovered.
pub struct Crash<'a> {
    pub container: &'a str,
    pub restarts: u64,
    /// Its `terminated` state.
    pub end: &'a Value,
    /// How long it had run by then.
    pub life: SignedDuration,
}

impl<'a> Crash<'a> {
    pub fn all_in(pod: &'a Object, now: Timestamp) -> impl Iterator<Item = Self> {
        let statuses = ["/status/initContainerStatuses", "/status/containerStatuses"];
        let statuses = statuses.into_iter().flat_map(|pointer| pod.items(pointer));
        statuses.filter_map(move |status| Self::of(status, now))
    }

    pub fn of(status: &'a Value, now: Timestamp) -> Option<Self> {
        let time = |value: &Value| text(value).parse::<Timestamp>().ok();
        let has_just_ended = status["state"]["terminated"].is_object();
        let end = &status[if has_just_ended { "state" } else { "lastState" }]["terminated"];
        let span = time(&end["startedAt"]).zip(time(&end["finishedAt"]));
        let life = span.map_or(SignedDuration::ZERO, |(from, to)| to.duration_since(from));
        let restarts = status["restartCount"].as_u64().unwrap_or(0);
        let is_over = match time(&status["state"]["running"]["startedAt"]) {
            Some(since) => life > STABLE || now.duration_since(since) > life * 2 + MARGIN,
            // An init container that has done its job counts as ready.
            None => has_just_ended && end["exitCode"] == 0 && status["ready"] == true,
        };
        (end.is_object() && !is_over).then(|| Self {
            container: text(&status["name"]),
            restarts,
            end,
            life,
        })
    }
}
