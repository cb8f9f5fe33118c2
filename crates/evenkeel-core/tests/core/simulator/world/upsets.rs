//! What happens to the replicas from outside.

use super::*;

#[derive(Debug, Clone, Copy)]
enum Upset {
    Rotate,
    Revoke,
    DeleteSecret,
    EmptySecret,
    /// Any state that the Secret has been in comes back, into the same object or a new one.
    RestoreBackup,
    WipeBundle,
    SwapBundle,
    Rollout,
    CrashAll,
    SkewOneClock,
    /// Every machine wakes from a long suspend, and finds its certificates expired.
    JumpAllClocks,
}

impl World {
    pub(super) fn upset(&mut self) {
        use Upset::*;
        let common = [Rotate, Revoke, DeleteSecret, RestoreBackup, Rollout];
        let rare = [EmptySecret, WipeBundle, SwapBundle, CrashAll, SkewOneClock, JumpAllClocks];
        let upset = self.rng.choice([&common[..], &common, &rare].concat()).unwrap();
        self.say(format_args!("{upset:?}"));
        let ids: Vec<usize> = self.replicas.keys().copied().collect();
        match upset {
            Rotate | Revoke => {
                let (root, revoke) = (
                    self.cluster.record().map(|record| record.id().to_string()),
                    matches!(upset, Revoke),
                );
                self.cluster.edit_secret(|secret| {
                    secret.requests = Vec::from_iter(root.map(|root| Request { root, revoke }))
                });
            }
            DeleteSecret => self.cluster.secret = None,
            EmptySecret => self.cluster.edit_secret(|secret| secret.record = None),
            RestoreBackup => self.restore_a_backup(),
            WipeBundle => self.overwrite_a_bundle(Bundle::default()),
            SwapBundle => {
                let foreign = Root::generate("other", self.wall(), DAY).unwrap();
                self.overwrite_a_bundle([foreign.certificate().clone()].into_iter().collect());
            }
            Rollout if !self.outgoing.is_empty() || ids.is_empty() => {}
            Rollout => {
                self.outgoing =
                    ids.into_iter().filter(|id| !self.replicas[id].is_draining()).collect();
                self.after(0..1000, Event::Start);
            }
            CrashAll => ids.into_iter().for_each(|id| self.crash(id)),
            SkewOneClock => {
                if let Some(replica) = self.rng.choice(self.replicas.values_mut()) {
                    replica.skew = SignedDuration::from_mins(self.rng.i64(-25..=25));
                }
            }
            JumpAllClocks => {
                self.jumped += DAY * self.rng.u32(1..5000);
                self.excused_until = self.now + REPAIR_TIME;
            }
        }
        // The driver also plans on a short timer, which is how it notices a jump of the clock.
        self.ring(None);
    }

    pub(super) fn crash(&mut self, id: usize) {
        self.say(format_args!("replica {id} crashes"));
        if self.replicas.remove(&id).is_some_and(|replica| !replica.is_draining()) {
            self.outgoing.retain(|&old| old != id);
            self.after(0..3000, Event::Start);
        }
    }

    fn restore_a_backup(&mut self) {
        let Some(backup) = self.rng.choice(&self.backups).cloned() else { return };
        if self.rng.bool() {
            self.cluster.secret = None;
        }
        let revision = self.cluster.secret.as_ref().map(|secret| secret.revision.clone());
        self.cluster.write_secret(revision.as_deref(), backup);
    }

    fn overwrite_a_bundle(&mut self, bundle: Bundle) {
        let target = self.rng.choice(self.cluster.targets.keys()).unwrap().clone();
        self.excused_until = self.now + REPAIR_TIME;
        // With the later root gone from the bundles, nothing may tell these from a live one.
        self.removed.clear();
        self.set_bundle(&target, bundle, false);
    }
}
