//! What readiness is judged on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::gap::{Gap, Gaps};
use crate::canary::PeerReply;
use crate::peers::{Answer, Census};
use crate::pki::Certificate;
use crate::registration::{CallId, CallSet, Registered};
use crate::trust::Status;

/// The paths whose calls have been timing out, and until which uptime that counts.
pub type Hanging = BTreeMap<String, Duration>;

/// What a backend says of itself.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Conditions {
    /// The user's gates, and whether each is open.
    pub gates: BTreeMap<String, bool>,
    /// The user's recurring checks, each with why it fails, if it does.
    pub checks: BTreeMap<String, Option<String>>,
    /// What its install still waits for, if anything.
    pub unfinished_install: Option<String>,
    /// Why the API server may not reach its port, if it looks into that.
    pub unproven_route: Option<String>,
    /// The application that it passes calls to, if there is one.
    pub application: Option<ApplicationHealth>,
    /// What that application's TLS has shown, once it has been up.
    pub handshake: Option<Handshake>,
    /// The calls that it has tried that application with.
    pub tried: CallSet,
    /// Those of them that failed.
    pub gaps: Gaps,
    /// Those of them that got a sound reply.
    pub passed: CallSet,
    /// Those after which an application has gone down, here or at a peer.
    pub fatal: CallSet,
    /// The paths at which it has answered a real call.
    pub answered: CallSet,
    /// The paths at which it has failed a real call, and fails it again.
    pub failed_calls: Gaps,
}

/// What an application's TLS is like.
#[derive(Debug, Clone, PartialEq)]
pub struct Handshake {
    /// Its certificate, if that can be read.
    pub leaf: Option<Certificate>,
    /// Whether it refuses TLS 1.2.
    pub is_tls13_only: bool,
}

/// Whether an application answers.
#[derive(Debug, Clone, PartialEq)]
pub enum ApplicationHealth {
    /// It does.
    Well,
    /// It does not, for this reason.
    Down(String),
}

/// How the file with the callers' CAs stands.
#[derive(Debug, Clone, PartialEq)]
pub enum CaFile {
    /// What it holds is in use.
    Current,
    /// It cannot be used, for this reason, so what it held before still is.
    Stale(String),
    /// It has never been usable, for this reason, so every caller is refused.
    Missing(String),
}

/// How a replica's tasks under OLM stand, each by what it works on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct OlmTasks {
    /// What must be done before the replica is Ready, since OLM then takes the install to be over.
    pub unfinished: BTreeMap<String, String>,
    /// What has failed, and fails no call yet.
    pub problems: BTreeMap<String, String>,
}

/// All that a verdict rests on.
#[derive(Debug, Clone, Copy)]
pub struct Facts<'a> {
    /// What the backend says of itself.
    pub conditions: &'a Conditions,
    /// Where trust stands.
    pub trust: &'a Status,
    /// What keeps the trust keeper from doing its job, such as missing RBAC.
    pub problems: &'a [String],
    /// The callers' CAs, if it checks its callers.
    pub client_ca: Option<&'a CaFile>,
    /// Its tasks under OLM, if it is there.
    pub olm: Option<&'a OlmTasks>,
    /// What the targets register.
    pub registered: &'a Registered,
    /// What real calls have shown.
    pub hanging: &'a Hanging,
    /// The latest round of asking the peers.
    pub census: Option<&'a Census>,
}

impl Facts<'_> {
    /// The registered calls that this replica cannot answer at `uptime`, among ours and those that
    /// the peers see `elsewhere`.
    pub(super) fn gaps(&self, elsewhere: &CallSet, was_ready: bool, uptime: Duration) -> Gaps {
        let mut gaps = self.conditions.gaps.clone();
        // Real calls outrank the canary, and a doubt matters only until the replica gets them.
        gaps.retain(|call, gap| {
            let is_refuted =
                self.conditions.answered.contains(call) || (was_ready && gap.is_a_doubt());
            gap.hangs() || !is_refuted
        });
        gaps.extend(self.conditions.failed_calls.clone());
        // A fault that no canary shows would otherwise be found by each new pod in turn, too late.
        let peers = self.census.into_iter().flat_map(|census| census.peers.iter().flatten());
        for sibling in peers.filter(|peer| peer.is_sibling && !was_ready) {
            for call in sibling.report().into_iter().flat_map(|report| report.outdone.iter()) {
                gaps.entry(call).or_insert_with(|| Gap::Sibling(sibling.name.clone()));
            }
        }
        for (path, _) in self.hanging.iter().filter(|(_, until)| uptime < **until) {
            gaps.insert(CallId::Path(path.clone()), Gap::Timeouts);
        }
        gaps.retain(|call, _| self.registered.calls.contains(call));
        if let Some(served) = &self.registered.served {
            let calls = self.registered.calls.iter().chain(elsewhere.iter());
            for call in calls.filter(|call| !served.contains(call)) {
                gaps.insert(call, Gap::NoHandler);
            }
        }
        gaps
    }

    /// The calls that the peers see registered. While one is silent, what was seen `earlier` stands.
    pub(super) fn registered_elsewhere(&self, earlier: &CallSet) -> CallSet {
        let Some(Ok(peers)) = self.census.map(|census| &census.peers) else {
            return earlier.clone();
        };
        let mut calls = Vec::new();
        for peer in peers.iter().filter(|peer| peer.serving) {
            match &peer.answer {
                Answer::Replica(_, report) => calls.extend(report.registered.iter()),
                Answer::Silent(_) => calls.extend(earlier.iter()),
                Answer::Stranger(_) => {}
            }
        }
        CallSet::from_iter(calls)
    }

    /// The calls whose made-up review has taken an application down, a peer's included.
    pub(super) fn fatal(&self, gaps: &Gaps) -> CallSet {
        let peers = || self.census.into_iter().flat_map(|census| census.peers.iter().flatten());
        let took_a_peer_down = |gap: &Gap| match gap {
            Gap::Canary(canary, _) => {
                peers().any(|it| it.reply_to(canary) == Some(&PeerReply::Fatal))
            }
            _ => false,
        };
        let at_peers = gaps.iter().filter(|(_, gap)| took_a_peer_down(gap));
        self.conditions.fatal.iter().chain(at_peers.map(|(call, _)| call.clone())).collect()
    }

    /// The user's checks that fail.
    pub(super) fn failing(&self) -> BTreeSet<String> {
        let failing = self.conditions.checks.iter().filter(|(_, why)| why.is_some());
        failing.map(|(name, _)| name.clone()).collect()
    }

    /// The registered calls that an application has yet to be tried with.
    pub(super) fn untried(&self) -> CallSet {
        match self.conditions.application {
            Some(_) => self.registered.calls.without(&self.conditions.tried),
            None => CallSet::default(),
        }
    }
}
