//! Whether an installer creates a CRD before the webhooks that check its objects.

use std::path::Path;
use std::sync::Arc;

use evenkeel_core::install::{SYNC_WAVE, barrier};
use evenkeel_core::registration::TargetKind;
use evenkeel_core::text::listed;
use evenkeel_objects::{Inventory, Object, Webhook, helm};

use crate::finding::{Code, Finding, Severity, waives};
use crate::fix::Fix;
use crate::report::Report;

/// How many of the CRDs a finding names.
const NAMED: usize = 3;

/// What applies the manifests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Installer {
    /// Goes by the order of the input.
    Kubectl,
    /// Goes by hooks, and then by kind.
    Helm,
    /// Goes by kind, in one Kustomization.
    Flux,
    /// Goes by hooks and sync waves, and then by kind.
    Argocd,
}

/// An earlier one is applied first. The first number is the phase of a hook.
type Turn = (i64, i64);

/// Whether an object of a CRD can be created before a configuration is.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Safe,
    Unsafe,
    /// It turns on this.
    Depends(&'static str),
}

impl Report {
    /// Adds the findings on the order in which `objects` are applied. With no `installer` it is
    /// guessed, and they are only warnings.
    pub fn check_order(
        &mut self,
        objects: &[Arc<Object>],
        inventory: &Inventory,
        installer: Option<evenkeel_objects::Installer>,
    ) {
        let installer = installer.map(|it| {
            [Installer::Kubectl, Installer::Helm, Installer::Flux, Installer::Argocd][it as usize]
        });
        let is_chart = objects.iter().any(|object| helm::has_rendered(object));
        let guess = if is_chart { Installer::Helm } else { Installer::Kubectl };
        let severity = if installer.is_some() { Severity::Error } else { Severity::Warning };
        let may_be_staged = installer.is_none_or(|installer| installer == Installer::Flux);
        let installer = installer.unwrap_or(guess);
        let admissions =
            Vec::from_iter(inventory.webhooks.iter().filter(|it| is_closed_admission(it)));
        for webhooks in admissions.chunk_by(|one, next| one.object.is(&next.object)) {
            let configuration = &*webhooks[0].object;
            let (mut early, mut doubt) = (Vec::new(), None);
            for crd in inventory.crds.iter().filter(|crd| webhooks.iter().any(|it| checks(it, crd)))
            {
                match installer.order(configuration, crd, objects) {
                    Order::Safe => {}
                    Order::Unsafe if may_be_staged && folder(configuration) != folder(crd) => {
                        doubt = Some("whether its folder is applied before that of the CRDs");
                    }
                    Order::Unsafe => early.push(&**crd),
                    Order::Depends(on) => doubt = Some(on),
                }
            }
            if let Some(reason) = doubt {
                self.leave_open(webhooks[0], Code::UnsafeOrder, reason.into());
            }
            if early.is_empty() || waives(configuration, Code::UnsafeOrder) {
                continue;
            }
            let concerned = webhooks.iter().filter(|it| early.iter().any(|crd| checks(it, crd)));
            let (message, fix) = (installer.message(&early), Fix::advice(installer.advice()));
            self.findings.push(Finding {
                webhooks: concerned.map(|webhook| webhook.name.clone()).collect(),
                registrations: vec![configuration.reference()],
                ..Finding::at(configuration, "", severity, Code::UnsafeOrder, message, fix)
            });
        }
        self.tidy();
    }
}

impl Installer {
    fn order(self, configuration: &Object, crd: &Object, objects: &[Arc<Object>]) -> Order {
        // Helm and Argo CD put a CRD first when their turn is the same.
        let is_safe = match self {
            Self::Kubectl => {
                let place = |sought: &Object| objects.iter().position(|object| object.is(sought));
                place(configuration) < place(crd)
            }
            Self::Helm if crd.annotation(barrier::ANNOTATION).is_some() => true,
            Self::Helm if helm_turn(configuration) < helm_turn(crd) && helm_turn(crd) == (0, 0) => {
                return Order::Depends(
                    "whether the CRDs are in crds/, which comes before any hook",
                );
            }
            Self::Helm => helm_turn(configuration) < helm_turn(crd),
            Self::Flux => false,
            Self::Argocd => {
                // Argo CD moves a CRD up to the first object of its kind.
                let defined = (crd.text("/spec/group"), crd.text("/spec/names/kind"));
                let of_its_kind = objects.iter().filter(|it| (it.group(), it.kind()) == defined);
                let first = of_its_kind.map(|it| argo_turn(it)).fold(argo_turn(crd), Turn::min);
                argo_turn(configuration) < first
            }
        };
        if is_safe { Order::Safe } else { Order::Unsafe }
    }

    fn message(self, crds: &[&Object]) -> String {
        let name = match self {
            Self::Kubectl => "kubectl",
            Self::Helm => "Helm",
            Self::Flux => "Flux",
            Self::Argocd => "Argo CD",
        };
        format!(
            "{name} creates it after the CRD of {}, so in an install such objects are admitted \
             unchecked",
            listed(crds.iter().map(|crd| crd.name()), NAMED)
        )
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Kubectl => {
                "put the configuration before the CRDs, or if another tool installs them, name it \
                 with --installer"
            }
            Self::Helm => {
                "generate the chart with Webhooks::chart, or install the CRDs in a later release"
            }
            Self::Flux => {
                "put the configuration in a Kustomization of its own, which that of the CRDs and \
                 the pods dependsOn"
            }
            Self::Argocd => {
                "give the configuration an earlier argocd.argoproj.io/sync-wave than the CRDs"
            }
        }
    }
}

/// One that fails open admits objects until its pods are up, whatever the order.
fn is_closed_admission(webhook: &Webhook) -> bool {
    webhook.kind != TargetKind::Crd && webhook.fails_closed
}

fn folder(object: &Object) -> Option<&Path> {
    Path::new(object.file.as_deref()?).parent()
}

fn checks(webhook: &Webhook, crd: &Object) -> bool {
    let (group, resource) = (crd.text("/spec/group"), crd.text("/spec/names/plural"));
    webhook.entry.rules.iter().any(|rule| rule.lists("CREATE", group, resource))
}

fn helm_turn(object: &Object) -> Turn {
    let has = |event| helm::hook_events(object).any(|it| it == event);
    let weight = number(object, "helm.sh/hook-weight").unwrap_or(0);
    match (has("pre-install"), has("post-install")) {
        (true, _) => (-1, weight),
        (_, true) => (1, weight),
        _ => (0, 0),
    }
}

/// Argo CD reads Helm's annotations where its own are missing.
fn argo_turn(object: &Object) -> Turn {
    let (helm_phase, weight) = helm_turn(object);
    let phase = match object.annotation("argocd.argoproj.io/hook") {
        Some(phases) if phases.contains("PreSync") => -1,
        Some(phases) if phases.contains("PostSync") => 1,
        Some(_) => 0,
        None => helm_phase,
    };
    (phase, number(object, SYNC_WAVE).unwrap_or(weight))
}

fn number(object: &Object, annotation: &str) -> Option<i64> {
    object.annotation(annotation)?.parse().ok()
}
