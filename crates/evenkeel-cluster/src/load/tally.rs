//! What a load sent, and what it lost.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use evenkeel_core::text::one_line;
use evenkeel_diagnose::{Broken, Layer, Symptom};
use serde::Serialize;

use super::expectation::Fault;

/// The counts of one load.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// Requests that have been answered, well or badly.
    pub sent: u64,
    /// What went wrong, by cause.
    pub faults: BTreeMap<Cause, Faults>,
    /// The longest run of faults with no success between them.
    pub longest_outage: Duration,
    /// Whether the load met one of its bounds before it was stopped.
    pub ended_early: bool,
    /// The requests by the second in which they were sent.
    pub timeline: Vec<Second>,
    outage_since: Option<Duration>,
    microseconds: Vec<u32>,
}

/// The requests that went wrong for one cause.
#[derive(Debug, Clone)]
pub struct Faults {
    /// How many.
    pub count: u64,
    /// The message of the first.
    pub first: String,
}

/// The counts of one second.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Second {
    /// Requests that were sent.
    pub sent: u64,
    /// Those of them that went wrong.
    pub failed: u64,
}

/// A kind of fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The object got past a webhook.
    Unchecked,
    /// The call failed and was ignored, which only the API server's own count shows.
    FailedOpen,
    /// The API server did not trust the certificate.
    Tls,
    /// The connection was refused, closed or reset.
    Connection,
    /// No answer came in time.
    Timeout,
    /// Anything else.
    Other,
}

impl Tally {
    /// How many requests went wrong, for any cause.
    pub fn failed(&self) -> u64 {
        self.faults.values().map(|faults| faults.count).sum()
    }

    /// How many went wrong for `cause`.
    pub fn count(&self, cause: Cause) -> u64 {
        self.faults.get(&cause).map_or(0, |faults| faults.count)
    }

    /// The time within which each of these shares of the requests was answered.
    pub fn latencies<const N: usize>(&self, shares: [f64; N]) -> [Duration; N] {
        let mut sorted = self.microseconds.clone();
        sorted.sort_unstable();
        let rank = |share: f64| ((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1);
        shares
            .map(|share| Duration::from_micros(sorted.get(rank(share)).map_or(0, |&it| it.into())))
    }

    /// Adds those of `count` calls that failed open which no answer has given away.
    pub(crate) fn add_failed_open(&mut self, count: u64) {
        // The API server counts other clients' calls too.
        let hidden = count.saturating_sub(self.count(Cause::Unchecked));
        let hidden = hidden.min(self.sent - self.failed());
        if hidden > 0 {
            let source = "the API server's own count rose".to_owned();
            self.faults.insert(Cause::FailedOpen, Faults { count: hidden, first: source });
        }
    }

    pub(super) fn record(&mut self, result: Result<(), Fault>, sent: Duration, answered: Duration) {
        self.sent += 1;
        self.microseconds.push((answered - sent).as_micros().try_into().unwrap_or(u32::MAX));
        let second = sent.as_secs() as usize;
        self.timeline.resize(self.timeline.len().max(second + 1), Second::default());
        self.timeline[second].sent += 1;
        self.timeline[second].failed += u64::from(result.is_err());
        let (cause, message) = match result {
            Ok(()) => return self.outage_since = None,
            Err(Fault::Unchecked(message)) => (Cause::Unchecked, message),
            Err(Fault::Failed(message)) => (Cause::of(&message), message),
        };
        let first = || Faults { count: 0, first: one_line(&message, 500) };
        self.faults.entry(cause).or_insert_with(first).count += 1;
        let since = *self.outage_since.get_or_insert(sent);
        self.longest_outage = self.longest_outage.max(answered.saturating_sub(since));
    }
}

impl Cause {
    /// The API server passes on the text of Go's errors, and nothing more structured.
    pub fn of(message: &str) -> Self {
        let has = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let Broken { layer, symptom, .. } = Layer::explain(message);
        match layer {
            Layer::Config | Layer::Tls => Self::Tls,
            _ if has(&["deadline exceeded", "timed out", "did not answer in time"]) => {
                Self::Timeout
            }
            _ if has(&["Timeout", "i/o timeout", "timeout awaiting"]) => Self::Timeout,
            Layer::Tcp | Layer::Dns if symptom != Symptom::Unknown => Self::Connection,
            _ if has(&["EOF", "broken pipe", "closed", "no endpoints"]) => Self::Connection,
            _ => Self::Other,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unchecked => "admitted unchecked",
            Self::FailedOpen => "failed open",
            Self::Tls => "certificate not trusted",
            Self::Connection => "connection refused or dropped",
            Self::Timeout => "timed out",
            Self::Other => "other",
        })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} calls failed", self.failed(), self.sent)?;
        for (cause, Faults { count, first: message }) in &self.faults {
            write!(f, "\n  {count} {cause}, first: {message}")?;
        }
        Ok(())
    }
}
