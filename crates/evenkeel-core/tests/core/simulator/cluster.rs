//! The stored objects, with the API's rules for conditional writes, and the API servers' copies.

use std::collections::BTreeMap;

use evenkeel_core::pki::{Bundle, Certificate};
use evenkeel_core::registration::{Slot, Target, TargetId, TargetKind};
use evenkeel_core::trust::{Reading, Record, RootSecret};

use crate::HOST;

/// One state of a target's bundle.
#[derive(Clone, Default)]
pub struct Version {
    pub revision: u64,
    pub bundle: Bundle,
    pub by_replica: bool,
}

pub struct Cluster {
    pub secret: Option<RootSecret>,
    pub targets: BTreeMap<TargetId, Version>,
    /// What each API server holds.
    pub servers: Vec<BTreeMap<TargetId, Version>>,
    revision: u64,
}

impl Cluster {
    pub fn new(targets: usize, servers: usize) -> Self {
        let kinds = [TargetKind::Crd, TargetKind::Mutating, TargetKind::Validating];
        let empty = |kind| (TargetId { kind, name: "hook".into() }, Version::default());
        let targets: BTreeMap<_, _> = kinds.into_iter().take(targets).map(empty).collect();
        Self { secret: None, servers: vec![targets.clone(); servers], targets, revision: 0 }
    }

    pub fn record(&self) -> Option<&Record> {
        self.secret.as_ref()?.record.as_ref()
    }

    pub fn is_in_a_bundle(&self, root: &Certificate) -> bool {
        self.targets.values().any(|version| version.bundle.contains(root))
    }

    pub fn read_secret(&self) -> Reading<RootSecret> {
        self.secret.clone().map_or(Reading::Absent, Reading::Present)
    }

    pub fn read_target(&self, id: &TargetId) -> Reading<Target> {
        let Version { revision, bundle, .. } = self.targets[id].clone();
        let slots = vec![Slot { name: "hook".into(), host: HOST.into(), bundle }];
        Reading::Present(Target { revision: revision.to_string(), slots, rival: None })
    }

    /// Writes the Secret if it is as it was read.
    pub fn write_secret(&mut self, read_at: Option<&str>, record: Record) -> bool {
        if self.secret.as_ref().map(|secret| &*secret.revision) != read_at {
            return false;
        }
        let uid = self.revision.to_string();
        self.secret.get_or_insert(RootSecret {
            uid,
            revision: String::new(),
            record: None,
            requests: Vec::new(),
        });
        self.edit_secret(|secret| secret.record = Some(record));
        true
    }

    pub fn edit_secret(&mut self, edit: impl FnOnce(&mut RootSecret)) {
        self.revision += 1;
        if let Some(secret) = &mut self.secret {
            edit(secret);
            secret.revision = self.revision.to_string();
        }
    }

    pub fn set_bundle(&mut self, id: &TargetId, bundle: Bundle, by_replica: bool) -> Version {
        self.revision += 1;
        let version = Version { revision: self.revision, bundle, by_replica };
        self.targets.insert(id.clone(), version.clone());
        version
    }

    /// An API server catches up. It never goes back.
    pub fn deliver(&mut self, server: usize, id: TargetId, version: Version) {
        if self.servers[server][&id].revision < version.revision {
            self.servers[server].insert(id, version);
        }
    }
}
