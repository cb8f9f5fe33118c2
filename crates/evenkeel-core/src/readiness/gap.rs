//! Why a replica cannot answer a call, and whether a peer can.

use std::collections::BTreeMap;
use std::fmt;

use crate::canary::{Canary, Flaw, PeerReply, Scope};
use crate::peers::Peer;
use crate::registration::CallId;
use crate::review::made_up::WENT_DOWN;

/// The calls that a replica cannot answer.
pub type Gaps = BTreeMap<CallId, Gap>;

/// Why a replica cannot answer a call.
#[derive(Debug, Clone, PartialEq)]
pub enum Gap {
    /// It has no handler for it.
    NoHandler,
    /// Real calls time out.
    Timeouts,
    /// Its application fails on this made-up review.
    Canary(Canary, Flaw),
    /// Its application went down after a made-up review.
    Crash,
    /// Its application fails on this review, which the API server sent.
    RealCall(Canary, Flaw),
    /// Real calls keep failing, although their dry runs pass.
    Failures,
    /// This replica of the same release fails real calls that a peer answers.
    Sibling(String),
}

impl Gap {
    /// The review that showed it, which can be put to a peer too.
    pub fn canary(&self) -> Option<&Canary> {
        match self {
            Self::Canary(canary, _) | Self::RealCall(canary, _) => Some(canary),
            _ => None,
        }
    }

    /// Whether `peer` does better with `call`. `None` if it has not shown either way.
    pub fn is_filled_by(&self, peer: &Peer, call: &CallId) -> Option<bool> {
        let knows = peer.report().map(|report| report.knows.contains(call));
        let has_passed = peer.report().is_some_and(|report| report.passed.contains(call));
        match self {
            // The registration was written for the tool that we are replacing.
            Self::NoHandler | Self::Timeouts | Self::Failures => Some(knows.unwrap_or(true)),
            Self::Sibling(_) => Some(!peer.is_sibling && knows.unwrap_or(true)),
            Self::Crash => Some(has_passed),
            Self::Canary(..) if has_passed && knows == Some(true) => Some(true),
            Self::Canary(canary, flaw) => {
                Some(flaw.is_outdone_by(peer.reply_to(canary)?, knows == Some(true)))
            }
            Self::RealCall(canary, _) => Some(match peer.reply_to(canary)? {
                PeerReply::Sound => true,
                PeerReply::Withheld => knows == Some(true),
                PeerReply::Flawed(_) | PeerReply::Fatal => false,
            }),
        }
    }

    pub(super) fn hangs(&self) -> bool {
        matches!(self, Self::Timeouts | Self::Canary(_, Flaw { scope: Scope::Hang, .. }))
    }

    /// Whether a sound application may have it, for dislike of a made-up object.
    pub(super) fn is_a_doubt(&self) -> bool {
        matches!(self, Self::Crash | Self::Canary(_, Flaw { scope: Scope::ThisObject, .. }))
    }

    /// Whether a Ready replica steps back for it, if a peer is better.
    pub(super) fn fails_calls_now(&self) -> bool {
        self.hangs() || self.is_of_unusable_replies()
    }

    pub(super) fn is_of_unusable_replies(&self) -> bool {
        matches!(self, Self::RealCall(..) | Self::Failures)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoHandler => f.write_str("this release has no handler for it"),
            Self::Timeouts => f.write_str("its calls time out"),
            Self::Canary(_, flaw) => f.write_str(&flaw.cause),
            Self::Crash => write!(f, "{WENT_DOWN}: delete this pod to try again"),
            Self::Failures => f.write_str("its real calls get unusable replies"),
            Self::Sibling(name) => write!(f, "replica {name} of this release fails real calls"),
            Self::RealCall(_, flaw) => write!(f, "in a real call, {}", flaw.cause),
        }
    }
}
