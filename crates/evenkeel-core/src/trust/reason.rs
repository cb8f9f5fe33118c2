//! Why the runtime acts or worries. Logs, Events, metrics and the command line all reuse these.

use std::time::Duration;

use crate::pki::Fingerprint;
use crate::registration::TargetId;

/// The reason for an action or a warning. `Display` gives the sentence.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Reason {
    #[error("created root {root}")]
    RootCreated { root: Fingerprint },
    #[error("rotated to root {root}, because {cause}")]
    RootRotated { root: Fingerprint, cause: &'static str },
    #[error("rotated to root {root} and revoked all before it, because {cause}")]
    RootRevoked { root: Fingerprint, cause: &'static str },
    #[error("restored root {root} from memory, because the Secret was emptied or rolled back")]
    SecretRestored { root: Fingerprint },
    #[error("every target has held root {root} for the settling time")]
    RootSettled { root: Fingerprint },
    #[error("added the current root to the caBundle of {target}")]
    BundleInjected { target: TargetId },
    #[error("repaired the caBundle of {target}, which no longer trusted the served certificate")]
    BundleRepaired { target: TargetId },
    #[error("removed a retired root from the caBundle of {target}")]
    RootRemoved { target: TargetId },
    #[error(
        "{rival} keeps replacing the caBundle of {target} with its own certificate, so repairs are \
         slowed down: stop it from writing that field, or adopt its certificate"
    )]
    BundleContested { target: TargetId, rival: String },
    #[error("retired root {root} stays in the bundles, because {obstacle}")]
    RemovalBlocked { root: Fingerprint, obstacle: String },
    #[error(
        "{target} no longer points at our Service or URL, so its calls go elsewhere: if a second \
         install took it over, give that one another name"
    )]
    TargetLost { target: TargetId },
    #[error(
        "{target} points at our Service and is no target, so it will trust no new certificate: give \
         it to evenkeel inject with the rest, or name it with --target"
    )]
    UndeclaredTarget { target: TargetId },
    #[error("this replica is not Ready, because {0}")]
    NotReady(String),
    #[error("{0}")]
    Failed(String),
    #[error(
        "this replica's clock is {} s off the API server's, so certificates go by the API \
         server's: check time synchronisation on both nodes", .0.as_secs()
    )]
    ClockSkew(Duration),
}

impl Reason {
    /// The stable name, as in an Event's `reason`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::RootCreated { .. } => "RootCreated",
            Self::RootRotated { .. } => "RootRotated",
            Self::RootRevoked { .. } => "RootRevoked",
            Self::SecretRestored { .. } => "SecretRestored",
            Self::RootSettled { .. } => "RootSettled",
            Self::BundleInjected { .. } => "BundleInjected",
            Self::BundleRepaired { .. } => "BundleRepaired",
            Self::RootRemoved { .. } => "RootRemoved",
            Self::BundleContested { .. } => "BundleContested",
            Self::RemovalBlocked { .. } => "RemovalBlocked",
            Self::TargetLost { .. } => "TargetLost",
            Self::UndeclaredTarget { .. } => "UndeclaredTarget",
            Self::NotReady(_) => "NotReady",
            Self::Failed(_) => "Failed",
            Self::ClockSkew(_) => "ClockSkew",
        }
    }

    /// Whether someone should look into it.
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::BundleContested { .. }
                | Self::RemovalBlocked { .. }
                | Self::TargetLost { .. }
                | Self::UndeclaredTarget { .. }
                | Self::NotReady(_)
                | Self::Failed(_)
                | Self::ClockSkew(_)
        )
    }
}
