//! What must hold.

use super::*;

impl World {
    /// The first invariant.
    pub(super) fn check_trusted(&self) -> Result<(), String> {
        let wall = self.wall();
        for (id, replica) in &self.replicas {
            let (Some(ready_at), Some(chain)) = (replica.ready_at, &replica.chain) else {
                continue;
            };
            for (target, version) in self.cluster.servers.iter().flatten() {
                let Err(error) = verify(chain.certificates(), &version.bundle, HOST, wall) else {
                    continue;
                };
                if !self.is_excused(replica, ready_at, version) {
                    return Err(format!(
                        "at {:?}, replica {id} is not trusted by {target}: {error}",
                        self.now
                    ));
                }
            }
        }
        Ok(())
    }

    /// A root that was revoked stays out.
    pub(super) fn check_removed(&self) -> Result<(), String> {
        match self.removed.iter().find(|root| self.cluster.is_in_a_bundle(root)) {
            Some(root) => Err(format!("at {:?}, root {} is trusted again", self.now, root.id())),
            None => Ok(()),
        }
    }

    /// The two exceptions that the product states: an outside edit, and a cold start.
    fn is_excused(&self, replica: &Replica, ready_at: Duration, version: &Version) -> bool {
        let just_edited = self.now < self.excused_until;
        let just_installed = self.now < self.installed_at + SETTLE;
        // Skipping the wait may cost calls only where no cross-signature could have saved them.
        let no_old_key = replica.started_cold && self.now < self.orphaned_at + REPAIR_TIME;
        let just_started = self.now < ready_at + SETTLE && (no_old_key || !version.by_replica);
        just_edited || just_installed || just_started
    }

    /// After some minutes of calm, nothing is left to do and nothing more is written.
    pub(super) fn check_settled(&mut self) -> Result<(), String> {
        self.run_for(Duration::from_secs(300))?;
        let writes = self.writes;
        self.ring(None);
        self.run_for(Duration::from_secs(300))?;
        let record = self
            .cluster
            .record()
            .filter(|record| record.is_settled())
            .ok_or("no root has settled")?;
        let wall = self.wall();
        let tidy = |version: &Version| {
            let mut live = version
                .bundle
                .iter()
                .filter(|root| root.is_root_of(OWNER) && root.is_valid_at(wall));
            version.bundle.len() <= 10
                && live.all(|root| record.trusted_roots().any(|trusted| trusted == root))
        };
        let at_rest = |replica: &Replica| {
            replica.ready_at.is_some()
                && replica.status.phase == Phase::Steady
                && replica.status.root.as_ref() == Some(record.root.certificate())
                && replica.chain.as_ref().is_some_and(|chain| chain.certificates().len() <= 5)
        };
        match () {
            () if self.writes != writes => Err("the replicas are still writing".into()),
            () if !self.cluster.targets.values().all(tidy) => {
                Err("a retired root is still in a bundle".into())
            }
            () if self.replicas.is_empty() || !self.replicas.values().all(at_rest) => {
                Err("a replica is not at rest".into())
            }
            () => Ok(()),
        }
    }
}
