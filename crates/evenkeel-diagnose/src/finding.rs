//! What the commands report.

use std::fmt;
use std::str::FromStr;

use evenkeel_core::registration::waivers;
use evenkeel_objects::Object;
use serde::Serialize;

use crate::fix::Fix;
use crate::outage::{Impact, Outage};

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Calls are lost in some event, or the input only suggests a fault.
    Warning,
    /// Requests fail or go unchecked, now or in the ordinary course of things.
    Error,
}

/// A kind of finding. The order is that of the links from the API server to the handler.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "docs/findings.md describes each")]
pub enum Code {
    InvalidUrl,
    InvalidCsv,
    StuckBarrier,
    BadMatchCondition,
    StaleTwin,
    NoService,
    HeadlessService,
    PortMismatch,
    RenamedObjects,
    ConversionDeadlock,
    NoEndpoints,
    CrashLooping,
    SelectsStrangers,
    NetworkPolicyBlocks,
    Unreachable,
    NoCaSource,
    NoCaBundle,
    PlaceholderCaBundle,
    ExpiredCaBundle,
    UntrustedCertificate,
    BadReply,
    UnreadableObjects,
    StaleManagedFields,
    TimeoutsAddUp,
    UnavailableApiService,
    EmptyRules,
    RuleMatchesNothing,
    ImpossibleOperation,
    StillFailingOpen,
    StillExempt,
    TakenOver,
    NotPhasedIn,
    UnconvertedVersions,
    SetOfObjects,
    DeniesFinalizing,
    UnsafeOrder,
    BundleLacksConversion,
    BlocksOwnInstall,
    BlocksOwnPods,
    BlocksSystem,
    AdmissionCycle,
    BlocksCriticalPods,
    ContestedCaBundle,
    ContestedField,
    RenderedCaBundle,
    GeneratedCa,
    HelmHook,
    NoCrdGuard,
    SecretGoesWithCsv,
    LeftoverOwner,
    TakenField,
    DropsFields,
    ChainsDiffer,
    CertificateExpiring,
    UnservedStoredVersion,
    OldStoredVersion,
    StaleOwnerReferences,
    NeedlessConversion,
    UnsafeRollout,
    SingleReplica,
    NoReadinessProbe,
    PublishesUnready,
    NoDisruptionBudget,
    TwoDisruptionBudgets,
    NoDrain,
    ExemptRule,
    OverlappingVersions,
    MutatesPodUpdates,
    EphemeralContainers,
    VersionDropped,
    VersionNotServed,
    ConversionStays,
    ConversionDropped,
    CrdDeleted,
    RulesWiped,
    BundleWiped,
    CaSwapped,
    CertificateLacksName,
    AddedInOneStep,
    ClosedWhileDown,
    NoPodsLeft,
    SelectorMoves,
    PortMoves,
    PortOutOfReach,
    SidecarRemoved,
}

/// One fault.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// Its kind.
    pub code: Code,
    /// How much it matters.
    pub severity: Severity,
    /// The object to change, as `kind/name`.
    pub object: String,
    /// That object's namespace.
    pub namespace: Option<String>,
    /// The webhooks that it concerns, by name.
    pub webhooks: Vec<String>,
    /// Their configurations and CRDs, as `kind/name`.
    pub registrations: Vec<String>,
    /// The object's file.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<usize>,
    /// What is wrong, and what comes of it.
    pub message: String,
    /// What is failing now, when this is a webhook's first broken link.
    pub blocks: Option<String>,
    /// What cannot finish because of it.
    pub stuck: Vec<String>,
    /// What to do.
    pub fix: Fix,
    /// The outages that it explains.
    #[serde(skip)]
    pub(crate) outages: Vec<Outage>,
    /// The requests that go unchecked because of it, although no call fails.
    #[serde(skip)]
    pub(crate) unchecked: Vec<Impact>,
    /// Findings with the same cause are merged into one.
    #[serde(skip)]
    pub(crate) cause: Option<String>,
    #[serde(skip)]
    pub(crate) rank: Rank,
    /// Whether an annotation or a flag has asked not to hear of it.
    #[serde(skip)]
    pub(crate) is_waived: bool,
}

/// Where a finding stands among those that make the same requests fail.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// It is why a link is broken.
    Cause,
    #[default]
    Link,
    /// Another webhook has broken it.
    Consequence,
}

impl Finding {
    /// Takes in a finding with the same cause.
    pub(crate) fn absorb(&mut self, mut other: Self) {
        self.severity = self.severity.max(other.severity);
        self.rank = self.rank.min(other.rank);
        self.cause = self.cause.take().or(other.cause);
        self.webhooks.append(&mut other.webhooks);
        self.registrations.append(&mut other.registrations);
        self.outages.append(&mut other.outages);
        self.unchecked.append(&mut other.unchecked);
        if self.code == other.code {
            self.fix.absorb(other.fix);
        }
    }
}

/// The codes that an annotation of `object` asks not to hear of.
pub(crate) fn waived_by(object: &Object) -> Vec<Code> {
    waivers(&object.value).filter_map(|word| word.parse().ok()).collect()
}

/// Text that is no [`Code`]. Its message lists those that are.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownCode(String);

impl FromStr for Code {
    type Err = UnknownCode;

    fn from_str(text: &str) -> Result<Self, UnknownCode> {
        serde_json::from_value(text.into())
            .map_err(|error| UnknownCode(error.to_string().replace("variant", "code")))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
