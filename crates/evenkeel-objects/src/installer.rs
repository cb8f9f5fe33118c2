//! What applies the manifests, and in which order.

use std::fmt;

use evenkeel_core::install::SYNC_WAVE;

use crate::helm;
use crate::object::Object;

const ARGO_HOOK: &str = "argocd.argoproj.io/hook";

/// What applies the manifests.
#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Installer {
    /// Goes by the order of the input.
    #[default]
    Kubectl,
    /// Goes by hooks, and then by kind.
    Helm,
    /// Goes by kind, in one Kustomization.
    Flux,
    /// Goes by hooks and sync waves, and then by kind.
    Argocd,
    /// Creates a bundle's CRDs first, and then what its ClusterServiceVersion describes.
    Olm,
}

/// When an object is applied. Within one turn, the installer goes by the input or by kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    /// -1 for a hook that runs before the install, and 1 for a hook that runs after it.
    phase: i64,
    /// A hook's weight, or a sync wave.
    wave: i64,
}

impl Installer {
    /// When it applies `object`.
    pub fn turn(self, object: &Object) -> Turn {
        match self {
            Self::Kubectl | Self::Flux | Self::Olm => Turn::default(),
            Self::Helm => helm_turn(object),
            Self::Argocd => argo_turn(object),
        }
    }

    /// Whether any installer gives `object` a turn of its own.
    pub fn is_scheduled(object: &Object) -> bool {
        [ARGO_HOOK, SYNC_WAVE, helm::HOOK].iter().any(|key| object.annotation(key).is_some())
    }
}

impl fmt::Display for Installer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kubectl => "kubectl",
            Self::Helm => "Helm",
            Self::Flux => "Flux",
            Self::Argocd => "Argo CD",
            Self::Olm => "OLM",
        })
    }
}

fn helm_turn(object: &Object) -> Turn {
    let has = |event| helm::hook_events(object).any(|it| it == event);
    let wave = number(object, "helm.sh/hook-weight").unwrap_or(0);
    if has("pre-install") {
        Turn { phase: -1, wave }
    } else if has("post-install") {
        Turn { phase: 1, wave }
    } else {
        Turn::default()
    }
}

/// Argo CD reads Helm's annotations where its own are missing.
fn argo_turn(object: &Object) -> Turn {
    let of_helm = helm_turn(object);
    let phase = match object.annotation(ARGO_HOOK) {
        Some(phases) if phases.contains("PreSync") => -1,
        Some(phases) if phases.contains("PostSync") => 1,
        Some(_) => 0,
        None => of_helm.phase,
    };
    Turn { phase, wave: number(object, SYNC_WAVE).unwrap_or(of_helm.wave) }
}

fn number(object: &Object, annotation: &str) -> Option<i64> {
    object.annotation(annotation)?.parse().ok()
}
