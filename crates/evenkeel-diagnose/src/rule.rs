//! What a rule is, with the names that most rules use.

pub(crate) use crate::case::{Case, Whole};
pub(crate) use crate::evidence::{Layer, Symptom};
pub(crate) use crate::fault::{Claim, Fault, Fit, Note};
pub(crate) use crate::finding::Severity::{Error, Warning};
pub(crate) use crate::finding::{Code, Rank, Severity};
pub(crate) use crate::fix::Fix;
pub(crate) use crate::reads::{NAMESPACES, Read, SERVICES, WORKLOADS};
pub(crate) use crate::upgrade::{Transition, Upgrade};

/// One kind of finding. It sees the objects and the evidence, and never another rule's findings.
#[cfg_attr(not(test), expect(dead_code, reason = "a test makes docs/findings.md from the text"))]
pub(crate) struct Rule {
    pub code: Code,
    pub topic: Topic,
    /// A fault may have another.
    pub severity: Severity,
    pub found_when: &'static str,
    /// What goes wrong.
    pub effect: &'static str,
    /// What it looks at beside the webhooks and the CRDs. Nothing else is kept or read for it.
    pub reads: &'static [Read],
    pub check: Check,
}

/// Where the manual lists a rule.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Topic {
    WhatIsSent,
    TheWay,
    Trust,
    StayingUp,
    Versions,
    /// Only a cluster shows it.
    Doctor,
    /// It takes a cluster and the next release.
    Preflight,
}

/// How a rule is run.
pub(crate) enum Check {
    /// On each webhook, with at most one fault.
    One(fn(&Case<'_>) -> Option<Fault>),
    /// On each webhook.
    Many(fn(&Case<'_>) -> Vec<Note>),
    /// Once.
    Whole(fn(&Whole<'_>) -> Vec<Note>),
    /// Before an upgrade, on each webhook that has pods already.
    Transition(fn(&Transition<'_>) -> Option<Note>),
    /// Before an upgrade, once.
    Release(fn(&Upgrade) -> Vec<Note>),
}
