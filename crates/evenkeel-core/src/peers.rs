//! What replicas know of each other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::canary::{Canary, PeerReply};
use crate::pki::Certificate;
use crate::registration::CallSet;

/// What a replica publishes about itself. Releases run side by side, so every field is optional
/// and unknown ones are ignored.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The fingerprint of the root that signed its leaf, when that root is evenkeel's own.
    pub root: Option<String>,
    /// Whether it is Ready.
    pub ready: bool,
    /// Whether it has been told to stop, which its EndpointSlice may not say yet.
    pub draining: bool,
    /// The calls that it has handlers for.
    pub knows: CallSet,
    /// The calls that its targets register. A release with fewer targets would not see them all.
    pub registered: CallSet,
    /// Those of them that it has seen fail.
    pub gaps: CallSet,
    /// Those for which its application has given a sound reply to a made-up review.
    pub passed: CallSet,
    /// Those after whose made-up review an application has gone down.
    pub fatal: CallSet,
    /// Those for whose unusable replies it has stepped back.
    pub outdone: CallSet,
    /// The user's recurring checks that fail in it.
    pub failing: BTreeSet<String>,
    /// Whether `knows` leaves out the calls that it has seen fail. In the first release it did not.
    pub checked: bool,
    /// Chosen at random at its start, so that it knows itself under any name.
    pub instance: Option<String>,
    /// Whether it has no root of its own, and will make none.
    pub follows_issuer: bool,
    /// The version of evenkeel that it runs.
    pub version: Option<String>,
    /// By path, the fingerprint of the rules that it wants at run time, once it knows them.
    pub narrowing: BTreeMap<String, Option<String>>,
}

/// Another endpoint of our Service.
#[derive(Debug, Clone, PartialEq)]
pub struct Peer {
    /// The pod's name.
    pub name: String,
    /// Whether its EndpointSlice says that it passes its readiness probe.
    pub serving: bool,
    /// Whether it is being deleted, or says that it drains.
    pub terminating: bool,
    /// Whether it is [of our release](is_same_release).
    pub is_sibling: bool,
    /// Whether the API server calls it on another port number than ours.
    pub has_another_port: bool,
    /// What it said when asked.
    pub answer: Answer,
    /// What it made of the canaries on which our own backend fails.
    pub canaries: Vec<(Canary, PeerReply)>,
}

impl Peer {
    /// One that has been sent no canary.
    pub fn new(name: String, serving: bool, terminating: bool, answer: Answer) -> Self {
        Self {
            name,
            serving,
            terminating,
            is_sibling: false,
            has_another_port: false,
            answer,
            canaries: Vec::new(),
        }
    }

    /// Its report, if it gave one.
    pub fn report(&self) -> Option<&Report> {
        match &self.answer {
            Answer::Replica(_, report) => Some(report),
            _ => None,
        }
    }

    /// What it made of `canary`, if it has been sent that.
    pub fn reply_to(&self, canary: &Canary) -> Option<&PeerReply> {
        self.canaries.iter().find(|(sent, _)| sent == canary).map(|(_, reply)| reply)
    }

    /// Whether the Service sends it calls, other than as a last resort.
    pub fn is_ready(&self) -> bool {
        self.serving && !self.terminating
    }
}

/// The result of asking a peer. The chain comes from the handshake, so it is proof and not a claim.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every answer is the large one")]
pub enum Answer {
    /// It runs evenkeel.
    Replica(Vec<Certificate>, Report),
    /// It speaks TLS but has no report: a pod of the tool that we are replacing.
    Stranger(Vec<Certificate>),
    /// It could not be reached, for this reason.
    Silent(String),
}

/// One round of asking every peer.
#[derive(Debug, Clone, PartialEq)]
pub struct Census {
    /// The asker's uptime when the round began.
    pub begun: Duration,
    /// The peers, or why they could not be listed.
    pub peers: Result<Vec<Peer>, Unlisted>,
}

/// Whether two pods come from one ReplicaSet, by their names. In a StatefulSet or a DaemonSet all do.
pub fn is_same_release(pod: &str, other: &str) -> bool {
    let owner = |pod: &str| pod.rsplit_once('-').map(|(owner, _)| owner.to_owned());
    owner(pod).is_some() && owner(pod) == owner(other)
}

/// The calls whose made-up review has taken an application of our release down, by the word of `peers`.
/// One that a serving peer passed is left out: the pod that crashed never became Ready, and the next
/// must not either.
pub fn fatal_among(peers: &[Peer]) -> CallSet {
    let siblings = peers.iter().filter(|peer| peer.is_sibling).filter_map(Peer::report);
    let serving = || peers.iter().filter(|peer| peer.serving).filter_map(Peer::report);
    let fatal = siblings.flat_map(|report| report.fatal.iter());
    fatal.filter(|call| !serving().any(|report| report.passed.contains(call))).collect()
}

/// Why the peers could not be listed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unlisted(pub String);
