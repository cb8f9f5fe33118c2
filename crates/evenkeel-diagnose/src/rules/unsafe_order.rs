use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use evenkeel_core::install::barrier;
use evenkeel_core::olm;
use evenkeel_core::registration::TargetKind;
use evenkeel_core::text::listed;
use evenkeel_objects::{Installer, Object, Turn, Webhook, helm};

use super::shared::inject::INTO_A_BUNDLE;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::UnsafeOrder,
    topic: Topic::WhatIsSent,
    severity: Warning,
    found_when: "In files: the [installer](gitops.md) creates a CRD before a fail-closed webhook on \
        its objects. An error with `--installer`. Without it, OLM is assumed for a CSV, Helm \
        where a label shows a chart, and otherwise kubectl. Folders that may be Flux's stages are \
        undecided.",
    effect: "Objects that are written in between are stored unchecked.",
    reads: &[],
    check: Check::Whole(check),
};

/// How many of the CRDs a finding names.
const NAMED: usize = 3;

/// Whether an object of a CRD can be created before a configuration is.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Safe,
    Unsafe,
    /// It turns on this.
    Depends(&'static str),
}

fn check(whole: &Whole<'_>) -> Vec<Note> {
    let Whole { inventory, applied, .. } = whole;
    let is_chart = applied.iter().any(|object| helm::has_rendered(object));
    let installer =
        whole.installer.unwrap_or(if is_chart { Installer::Helm } else { Installer::Kubectl });
    let severity = if whole.installer.is_some() { Error } else { Warning };
    let may_be_staged = whole.installer.is_none_or(|installer| installer == Installer::Flux);
    let schedule = Schedule::of(installer, applied);
    let webhooks = inventory.webhooks.iter().enumerate().filter(|_| !applied.is_empty());
    let admissions = Vec::from_iter(webhooks.filter(|(_, it)| is_closed_admission(it)));
    let mut by_group = BTreeMap::<&str, Vec<usize>>::new();
    for (index, crd) in inventory.crds.iter().enumerate() {
        by_group.entry(crd.text("/spec/group")).or_default().push(index);
    }
    by_group.insert("*", (0..inventory.crds.len()).collect());
    let mut notes = Vec::new();
    for entries in admissions.chunk_by(|(_, one), (_, next)| one.object.is(&next.object)) {
        let (first, Webhook { object: configuration, .. }) = entries[0];
        let installer = if entries[0].1.is_of_olm() { Installer::Olm } else { schedule.installer };
        let webhooks = || entries.iter().map(|(_, webhook)| *webhook);
        let mut early = Vec::new();
        let mut doubt = None;
        let groups = BTreeSet::from_iter(webhooks().flat_map(|it| it.entry.groups()));
        let indices = groups.into_iter().filter_map(|group| by_group.get(group)).flatten();
        let crds = BTreeSet::from_iter(indices).into_iter().map(|&index| &inventory.crds[index]);
        for crd in crds.filter(|crd| webhooks().any(|it| it.entry.sees_new_objects_of(&crd.value)))
        {
            match schedule.order(installer, configuration, crd) {
                Order::Safe => {}
                Order::Unsafe
                    if may_be_staged
                        && installer != Installer::Olm
                        && folder(configuration) != folder(crd) =>
                {
                    doubt = Some("whether its folder is applied before that of the CRDs");
                }
                Order::Unsafe => early.push(&**crd),
                Order::Depends(on) => doubt = Some(on),
            }
        }
        notes.extend(doubt.map(|reason| Note::Undecided(first, reason.into())));
        if early.is_empty() {
            continue;
        }
        let message = format!(
            "{installer} creates it after the CRD of {}, so in an install such objects are admitted \
             unchecked",
            listed(early.iter().map(|crd| crd.name()), NAMED)
        );
        let fault = Fault::at(configuration, "", message, Fix::advice(advice(installer)));
        let concerned = webhooks()
            .filter(|it| early.iter().any(|crd| it.entry.sees_new_objects_of(&crd.value)));
        notes.push(concerned.fold(fault.rated(severity), Fault::concerning).into());
    }
    notes
}

/// When an installer applies each object.
struct Schedule<'a> {
    installer: Installer,
    places: BTreeMap<*const Object, usize>,
    /// The earliest turn of an object of each group and kind.
    first_turns: BTreeMap<(&'a str, &'a str), Turn>,
}

impl<'a> Schedule<'a> {
    fn of(installer: Installer, objects: &'a [Arc<Object>]) -> Self {
        let mut this = Self { installer, places: BTreeMap::new(), first_turns: BTreeMap::new() };
        for (place, object) in objects.iter().enumerate() {
            let turn = installer.turn(object);
            let first = this.first_turns.entry((object.group(), object.kind())).or_insert(turn);
            *first = turn.min(*first);
            this.places.insert(Arc::as_ptr(object), place);
        }
        this
    }

    fn order(&self, installer: Installer, configuration: &Arc<Object>, crd: &Arc<Object>) -> Order {
        let place = |object| self.places.get(&Arc::as_ptr(object));
        let ours = self.installer.turn(configuration);
        let theirs = self.installer.turn(crd);
        // Helm and Argo CD put a CRD first when their turn is the same.
        let is_safe = match installer {
            Installer::Kubectl => place(configuration) < place(crd),
            Installer::Helm if crd.annotation(barrier::ANNOTATION).is_some() => true,
            Installer::Helm if ours < theirs && theirs == Turn::default() => {
                return Order::Depends(
                    "whether the CRDs are in crds/, which comes before any hook",
                );
            }
            Installer::Helm => ours < theirs,
            Installer::Flux => false,
            Installer::Olm => olm::barrier::is_whole(&crd.value),
            Installer::Argocd => {
                // Argo CD moves a CRD up to the first object of its kind.
                let first =
                    self.first_turns.get(&(crd.text("/spec/group"), crd.text("/spec/names/kind")));
                ours < theirs && first.is_none_or(|first| ours < *first)
            }
        };
        if is_safe { Order::Safe } else { Order::Unsafe }
    }
}

fn advice(installer: Installer) -> String {
    let advice = match installer {
        Installer::Kubectl => {
            "put the configuration before the CRDs, or if another tool installs them, name it \
                 with --installer"
        }
        Installer::Helm => {
            "create such objects only once the install has ended, or install the CRDs in a later release"
        }
        Installer::Flux => {
            "put the configuration in a Kustomization of its own, which that of the CRDs and \
                 the pods dependsOn"
        }
        Installer::Olm => {
            return format!("put a barrier in the CRDs, which mode follow does: {INTO_A_BUNDLE}");
        }
        Installer::Argocd => {
            "give the configuration an earlier argocd.argoproj.io/sync-wave than the CRDs"
        }
    };
    advice.into()
}

/// One that fails open admits objects until its pods are up, whatever the order.
fn is_closed_admission(webhook: &Webhook) -> bool {
    webhook.kind != TargetKind::Crd && webhook.fails_closed
}

fn folder(object: &Object) -> Option<&Path> {
    Path::new(object.file.as_deref()?).parent()
}
