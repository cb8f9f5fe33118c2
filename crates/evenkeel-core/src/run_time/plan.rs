//! The next change that a replica makes to the rules of one configuration.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::narrowing::Narrowing;
use super::phasing;
use super::write::{disown, set_condition, unless_changed};
use crate::peers::Peer;
use crate::registration::{Entry, FIELD_MANAGER, NARROWING_CONDITION, Placed, TargetKind};

/// One of a replica's admission webhooks.
#[derive(Debug, Clone, PartialEq)]
pub struct OwnHook {
    /// The kind of configuration that it is in.
    pub kind: TargetKind,
    /// Its name.
    pub name: String,
    /// What it must be sent, once the replica knows that.
    pub wants: Option<Narrowing>,
}

/// What a replica goes by.
#[derive(Debug, Clone, Copy)]
pub struct Facts<'a> {
    /// By their paths.
    pub hooks: &'a BTreeMap<String, OwnHook>,
    /// Whether it is Ready, and does not drain.
    pub is_ready: bool,
    /// The other replicas, if they have just been asked.
    pub peers: Option<&'a [Peer]>,
}

/// What to do about one configuration.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Send this JSON patch as this field manager.
    Write(Value, &'static str),
    /// There is a change to make once the peers allow it.
    AwaitPeers,
    /// Nothing.
    Rest,
}

/// The next step for `configuration`. A webhook is sent more at once, and less only when every replica
/// agrees, so that neither a cache that lags nor a rollout lets a request past.
pub fn next(kind: TargetKind, configuration: &Value, facts: Facts<'_>) -> Step {
    let (mut conditions, mut rules, mut is_waiting) = (Vec::new(), Vec::new(), false);
    for placed in Entry::all_in(kind, configuration).unwrap_or_default() {
        let is_it = |hook: &OwnHook| hook.kind == kind && hook.name == placed.entry.name;
        let Some((path, hook)) = facts.hooks.iter().find(|(_, hook)| is_it(hook)) else { continue };
        if let Some(wants) = &hook.wants {
            let is_agreed = facts.peers.is_some_and(|peers| all_agree(peers, path, wants));
            let sent =
                if is_agreed { wants.clone() } else { wants.or(&Narrowing::of(&placed.entry)) };
            is_waiting |= sent.expression() != wants.expression();
            conditions.extend(set_condition(&placed, NARROWING_CONDITION, sent.expression()));
        }
        if let Some(operation) = phase_in(&placed, configuration).filter(|_| facts.is_ready) {
            let is_trusted = placed.entry.client_config.bundle().is_some();
            if is_trusted && facts.peers.is_some_and(|peers| all_answer(peers, path)) {
                rules.push(operation);
            } else {
                is_waiting = true;
            }
        }
    }
    for (operations, manager) in [
        (conditions, FIELD_MANAGER),
        (rules, phasing::FIELD_MANAGER),
        (disown(configuration, phasing::FIELD_MANAGER), FIELD_MANAGER),
    ] {
        if let Some(patch) = unless_changed(configuration, operations) {
            return Step::Write(patch, manager);
        }
    }
    if is_waiting { Step::AwaitPeers } else { Step::Rest }
}

fn phase_in(Placed { entry, pointer, .. }: &Placed, configuration: &Value) -> Option<Value> {
    let rules = phasing::pending(entry, configuration)?;
    Some(json!({"op": "add", "path": format!("{pointer}/rules"), "value": rules}))
}

/// A peer that drains does not count: it has the API server try a call that it does not know again.
fn all_answer(peers: &[Peer], path: &str) -> bool {
    let answers = |peer: &Peer| peer.report().is_some_and(|it| it.knows.paths.contains(path));
    peers.iter().filter(|peer| peer.is_ready()).all(answers)
}

/// A peer that is still starting counts too, or it and the others would write in turns.
fn all_agree(peers: &[Peer], path: &str, wants: &Narrowing) -> bool {
    peers.iter().all(|peer| match peer.report() {
        None => !peer.serving,
        Some(report) => match report.narrowing.get(path) {
            Some(Some(fingerprint)) => *fingerprint == wants.fingerprint(),
            Some(None) => true,
            None => !report.knows.paths.contains(path),
        },
    })
}
