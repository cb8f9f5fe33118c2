//! The planner's settings.

use std::time::Duration;

use jiff::SignedDuration;

const DAY: u64 = 24 * 3600;

/// What a [`Planner`](super::Planner) is told once.
#[derive(Debug, Clone)]
pub struct Policy {
    /// The root Secret, as `namespace/name`. Our roots carry it in their subject.
    pub owner: String,
    /// The Services' DNS names, which leaves carry even before any target names them.
    pub service_hosts: Vec<String>,
    /// Who issues the certificates.
    pub authority: Authority,
    /// How long things last.
    pub lifetimes: Lifetimes,
}

/// Who issues the certificates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Authority {
    /// Our own root.
    #[default]
    Own,
    /// Our own root, taking over from another tool's certificate.
    Adopting,
    /// Someone else, who also writes the bundles unless `inject` is set.
    External {
        /// Whether to add the issuer's CA to bundles that lack it.
        inject: bool,
    },
    /// The application behind a sidecar, or a tool that came with it. That may write the bundles
    /// only once the pod is Ready.
    Application,
}

impl Authority {
    /// Whether there is a root Secret.
    pub fn has_own_root(self) -> bool {
        matches!(self, Self::Own | Self::Adopting)
    }

    /// Whether the replica writes bundles.
    pub fn writes_bundles(self) -> bool {
        self.has_own_root() || self == Self::External { inject: true }
    }
}

/// How long certificates last, and how long API servers may lag.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lifetimes {
    /// A root's lifetime. It is rotated with a third left.
    pub root: Duration,
    /// A leaf's lifetime. It is renewed with half left.
    pub leaf: Duration,
    /// How long a bundle must have been in place before every API server is taken to hold it.
    pub settle: Duration,
}

/// Lifetimes that cannot work.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LifetimesError(String);

impl Default for Lifetimes {
    fn default() -> Self {
        Self {
            root: Duration::from_secs(3650 * DAY),
            leaf: Duration::from_secs(DAY),
            settle: Duration::from_secs(5),
        }
    }
}

impl Lifetimes {
    /// Refuses lifetimes under which a certificate would expire before it is replaced.
    pub fn check(&self) -> Result<(), LifetimesError> {
        let show = |d: Duration| SignedDuration::try_from(d).unwrap_or(SignedDuration::MAX);
        let (root, leaf, settle) = (show(self.root), show(self.leaf), show(self.settle));
        let problem = if self.root > Duration::from_secs(36500 * DAY) {
            format!("the root lifetime ({root:#}) is over 100 years: shorten it")
        } else if self.leaf < Duration::from_secs(10) {
            format!("the leaf lifetime ({leaf:#}) leaves no time to renew: use 10s or more")
        } else if self.leaf > self.root {
            format!(
                "a leaf ({leaf:#}) would outlive its root ({root:#}): shorten the leaf's lifetime"
            )
        } else if self.settle > self.root / 6 {
            format!(
                "a root ({root:#}) would expire before its successor has settled ({settle:#}): \
                 make its lifetime at least six times the settling time"
            )
        } else {
            return Ok(());
        };
        Err(LifetimesError(problem))
    }
}
