//! A harmless review that shows whether a server can answer one registered call.
//!
//! A sound server may fail on one odd object. So a failure counts against a server only beside a
//! peer that does better with the very same review.

use std::time::Duration;

use crate::review::made_up::Review;
use crate::review::reply::{BadReply, Decision};
use crate::text::one_line;

/// For a process that a review has ended to close its port.
pub const TIME_TO_EXIT: Duration = Duration::from_millis(100);

/// One such review, and where it goes.
#[derive(Debug, Clone, PartialEq)]
pub struct Canary {
    /// The URL path to POST it to.
    pub path: String,
    /// The body.
    pub review: Review,
}

/// How a call failed.
#[derive(Debug, Clone, PartialEq)]
pub struct Flaw {
    /// In words.
    pub cause: String,
    /// The status of the reply, if there was one.
    pub status: Option<u16>,
    /// What it says of other calls.
    pub scope: Scope,
}

/// Which calls a flaw is likely to befall.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope {
    /// Perhaps only those with this object.
    ThisObject,
    /// All, since no object could explain it.
    EveryObject,
    /// The call hung, which can befall one pod of a sound release.
    Hang,
}

/// What a peer made of a canary.
#[derive(Debug, Clone, PartialEq)]
pub enum PeerReply {
    /// The API server would take its reply.
    Sound,
    /// It would not.
    Flawed(Flaw),
    /// The peer went down.
    Fatal,
    /// The peer takes no calls from us, or may not be shown this one.
    Withheld,
}

impl Flaw {
    /// The server broke the call off, as Go does when a handler panics.
    pub fn dropped() -> Self {
        Self { cause: "a review is broken off".into(), status: None, scope: Scope::ThisObject }
    }

    /// The server did not answer.
    pub fn hang() -> Self {
        Self { cause: "a review gets no reply in time".into(), status: None, scope: Scope::Hang }
    }

    /// What the API server makes of a reply with this `status` and `body`, given its `check` of a body.
    pub fn find(
        status: u16,
        body: &[u8],
        check: impl FnOnce(&[u8]) -> Result<Decision, BadReply>,
    ) -> Result<Decision, Self> {
        let (cause, is_certain) = if (200..=206).contains(&status) {
            match check(body) {
                Ok(decision) => return Ok(decision),
                Err(bad) => (bad.to_string(), matches!(bad, BadReply::Malformed(_))),
            }
        } else {
            let start = String::from_utf8_lossy(&body[..body.len().min(300)]);
            let is_certain = matches!(status, 301..=303 | 404 | 405 | 501..=504);
            (format!("a review gets {status}: {}", start.trim()), is_certain)
        };
        let scope = if is_certain { Scope::EveryObject } else { Scope::ThisObject };
        Err(Self { cause: one_line(&cause, 400), status: Some(status), scope })
    }

    /// Whether a peer with this `reply` is the better server, given whether it says that it
    /// `answers_calls` like this one.
    pub fn is_outdone_by(&self, reply: &PeerReply, answers_calls: bool) -> bool {
        match reply {
            PeerReply::Sound => true,
            // A sound application that dislikes this object must be able to replace itself.
            _ if self.scope == Scope::ThisObject => false,
            PeerReply::Fatal => true,
            PeerReply::Withheld => answers_calls,
            // Failing in another way, the peer may just dislike the object.
            PeerReply::Flawed(theirs) => {
                theirs.status != self.status || (answers_calls && !theirs.words().eq(self.words()))
            }
        }
    }

    /// Those of its cause that stay from one call to the next, unlike a time or a request's id.
    fn words(&self) -> impl Iterator<Item = &str> {
        let words = self.cause.split([' ', '"', ',']);
        let steady =
            words.filter(|it| !it.is_empty() && !it.contains(|c: char| c.is_ascii_digit()));
        // Later ones may have been cut off.
        steady.take(8)
    }
}

impl Canary {
    /// What the API server would make of this reply.
    pub fn judge(&self, status: u16, body: &[u8]) -> Result<Decision, Flaw> {
        // It follows these with the same POST, to a place that we cannot try.
        if matches!(status, 307 | 308) {
            return Ok(Decision::Allowed);
        }
        Flaw::find(status, body, |body| self.review.check(body))
    }
}
