//! One webhook across an upgrade. Its registration changes at once, and its pods only later.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::pki::Certificate;
use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Object, PortRef, ServiceBackend, Webhook, Workload};

use super::state::{Dial, Upgrade};
use crate::fault::{Fault, Note};
use crate::fix::Fix;

/// A webhook after the upgrade, beside what serves it now.
pub(crate) struct Transition<'a> {
    pub upgrade: &'a Upgrade,
    /// Its place in the next inventory.
    pub index: usize,
    pub new: &'a Webhook,
    pub new_backend: Option<ServiceBackend<'a>>,
    /// The same webhook now or, if it is new, another that calls the same pods.
    pub old: &'a Webhook,
    pub old_backend: Option<ServiceBackend<'a>>,
    /// Whether `old` is that other.
    pub is_added: bool,
    /// The live workloads that its next Service selects. They get its calls until they are replaced.
    pub running: Vec<Workload<'a>>,
}

impl Upgrade {
    /// Each webhook that has pods now, and would be called afterwards.
    pub(crate) fn transitions(&self) -> Vec<Transition<'_>> {
        (0..self.next.webhooks.len()).filter_map(|index| Transition::of(self, index)).collect()
    }

    /// The live webhooks whose certificates or state the rules ask for.
    pub fn webhooks_to_probe(&self) -> Vec<Webhook> {
        let mut each = BTreeMap::new();
        for change in self.transitions().iter().filter(|change| change.is_in_the_release()) {
            // One stands for its server, unless its own state is in question.
            let is_closing = change.new.fails_closed && !change.old.fails_closed;
            let key = (change.old.server(), is_closing.then_some(change.index));
            each.entry(key).or_insert_with(|| change.old.clone());
        }
        each.into_values().collect()
    }

    /// The ports that they ask about.
    pub fn ports_to_dial(&self) -> BTreeSet<Dial> {
        self.transitions().iter().filter_map(Transition::dial).collect()
    }
}

impl<'a> Transition<'a> {
    /// Nothing for a first install, and for a webhook that is never called.
    fn of(upgrade: &'a Upgrade, index: usize) -> Option<Self> {
        let (live, new) = (&upgrade.live, &upgrade.next.webhooks[index]);
        let is_called = match new.kind {
            TargetKind::Crd => new.object.versions().count() > 1,
            _ => !new.entry.rules.is_empty(),
        };
        if !is_called {
            return None;
        }
        let new_backend = ServiceBackend::of(new, &upgrade.next);
        let running = new_backend
            .as_ref()
            .map(|it| live.workloads_behind(&it.service, &it.reference.namespace));
        let running = running.unwrap_or_default();
        let namesakes =
            || live.webhooks.iter().filter(|it| it.kind == new.kind && it.name == new.name);
        let same = namesakes().find(|it| it.object.name() == new.object.name());
        let calls_them = |other: &&Webhook| {
            let is_near =
                other.service().zip(new.service()).is_some_and(|(a, b)| a.namespace == b.namespace);
            let mut theirs = is_near
                .then(|| ServiceBackend::of(other, live))
                .flatten()
                .into_iter()
                .flat_map(|it| it.workloads);
            theirs.any(|theirs| running.iter().any(|own| own.object.is(theirs.object)))
        };
        let on_its_server = || live.webhooks.iter().find(|it| it.server() == new.server());
        let old = same.or_else(on_its_server).or_else(|| live.webhooks.iter().find(calls_them))?;
        let old_backend = ServiceBackend::of(old, live);
        Some(Self {
            upgrade,
            index,
            new,
            new_backend,
            old,
            old_backend,
            is_added: same.is_none(),
            running,
        })
    }

    /// A fault in a `field` of the webhook itself.
    pub fn fault(&self, field: &str, message: impl Into<String>, fix: Fix) -> Fault {
        Fault::at(&self.new.object, &format!("{}{field}", self.new.pointer), message, fix)
    }

    pub fn undecided(&self, reason: impl Into<String>) -> Note {
        Note::Undecided(self.index, reason.into())
    }

    /// What becomes of a request whose call fails.
    pub fn fate(&self) -> &'static str {
        if self.new.fails_closed {
            "requests are refused"
        } else {
            "requests are admitted unchecked"
        }
    }

    /// Whether the release writes its registration, its Service, or anything else in that namespace.
    pub fn is_in_the_release(&self) -> bool {
        let namespace = self.new.service().map(|service| service.namespace.as_str());
        self.new.object.file.is_some()
            || self.upgrade.release.all().any(|it| Some(it.namespace()) == namespace)
    }

    /// The workloads that serve it now.
    pub fn old_servers(&self) -> Vec<&Workload<'a>> {
        self.old_backend.as_ref().map(ServiceBackend::servers).unwrap_or_default()
    }

    /// What the release makes of a live workload.
    pub fn successor_of(&self, old: &Workload<'_>) -> Option<Workload<'a>> {
        let object = old.object;
        let mut found =
            self.upgrade.next.find(object.kind(), object.namespace(), object.name()).into_iter();
        Workload::of(found.find(|it: &&Object| it.file.is_some())?)
    }

    /// The chain of each replica that answered a handshake.
    pub fn chains(&self) -> &'a [Vec<Certificate>] {
        self.upgrade.seen.chains.get(&self.old.server()).map_or(&[], Vec::as_slice)
    }

    /// The port on which pods get its calls now, and the one on which the new pods will, if those differ.
    pub fn port_move(&self) -> Option<(u16, u16)> {
        let (old, new) =
            (port_of(self.old_backend.as_ref()?)?, port_of(self.new_backend.as_ref()?)?);
        (old != new).then_some((old, new))
    }

    /// The dial that shows whether the API server reaches the new port, if the port moves.
    pub fn dial(&self) -> Option<Dial> {
        let (old_port, new_port) = self.port_move()?;
        let backend = self.old_backend.as_ref()?;
        let is_fit = |pod: &Workload<'_>| {
            pod.object.condition("Ready")["status"] == "True"
                && pod.spec.port(PortRef::Number(new_port)).is_none()
                && !pod.spec.host_network
        };
        let pod = backend.pods(&self.upgrade.live).into_iter().find(is_fit)?.object.name().into();
        Some(Dial { namespace: backend.reference.namespace.clone(), pod, old_port, new_port })
    }
}

fn port_of(backend: &ServiceBackend<'_>) -> Option<u16> {
    let (target, server) = (backend.target_port()?, *backend.servers().first()?);
    target.number().or_else(|| Some(server.spec.port(target)?.number))
}
