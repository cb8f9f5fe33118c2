//! The replicas' steps, and what they do to the world.

use super::*;

impl World {
    pub(super) fn step(&mut self, id: usize) {
        let wall = self.wall();
        let Some(replica) = self.replicas.get_mut(&id) else { return };
        let done = replica.step;
        match done {
            Step::ReadTargets => replica.read_targets(&self.cluster),
            Step::ReadSecret => {
                (replica.observed.secret, replica.secret_revision) = self.cluster.read_secret()
            }
            Step::Plan => {
                replica.plan(self.now, wall);
                self.judge_readiness(id);
            }
            Step::Write => self.write(id),
            Step::Asleep => return,
        }
        let replica = self.replicas.get_mut(&id).unwrap();
        replica.step = match done {
            Step::ReadTargets => Step::ReadSecret,
            Step::ReadSecret => Step::Plan,
            _ if !replica.pending.is_empty() => Step::Write,
            _ if replica.rung => Step::ReadTargets,
            _ => Step::Asleep,
        };
        if replica.step != Step::Asleep {
            let slowest = if self.stormy && self.rng.u8(..20) == 0 { 2000 } else { 40 };
            return self.after(0..slowest, Event::Step(id));
        }
        let (wake_at, wants_census) = (replica.wake_at, replica.wants_census);
        wake_at.into_iter().for_each(|at| self.at(at.max(self.now), Event::Timer(id)));
        if wants_census {
            self.want_census(id, 0);
        }
    }

    fn write(&mut self, id: usize) {
        let replica = self.replicas.get_mut(&id).unwrap();
        replica.rung = true;
        let reason = match replica.pending.swap_remove(self.rng.usize(..replica.pending.len())) {
            Action::WriteSecret { mut record, reason } => {
                if self.flaw == Some(Flaw::NoCrossSignature) {
                    let root = record.root.certificate();
                    record.ancestors.iter_mut().for_each(|ancestor| ancestor.bridge = root.clone());
                }
                let born_settled =
                    record.is_settled() && matches!(reason, Reason::RootCreated { .. });
                let root = record.root.certificate().clone();
                if !self.cluster.write_secret(replica.secret_revision, record) {
                    return;
                }
                if born_settled {
                    self.install_root = Some(root);
                }
                self.ring(None);
                reason
            }
            Action::WriteBundles { target, mut bundles, reason } => {
                replica.changed.insert(target.clone());
                let read = &replica.observed.targets[&target].present().unwrap().slots[0].bundle;
                if read[..] != self.cluster.targets[&target].bundle[..] {
                    return;
                }
                let bundle = bundles.remove("hook").unwrap();
                if self
                    .install_root
                    .as_ref()
                    .is_some_and(|root| bundle.contains(root) && !read.contains(root))
                {
                    self.installed_at = self.now;
                }
                self.set_bundle(&target, bundle, true);
                reason
            }
        };
        if let Reason::RootCreated { .. } = reason {
            self.orphaned_at = self.now;
        }
        self.writes += 1;
        self.say(format_args!("replica {id}: {reason}"));
    }

    pub(super) fn judge_readiness(&mut self, id: usize) {
        let replica = self.replicas.get_mut(&id).unwrap();
        let was_ready = replica.ready_at.is_some();
        if replica.judge_readiness(self.now) {
            return self.want_census(id, 400);
        }
        if was_ready || replica.ready_at.is_none() {
            return;
        }
        let cold = replica.started_cold;
        self.say(format_args!("replica {id} is Ready, cold: {cold}"));
        if let Some(old) = self.outgoing.pop() {
            self.replicas.get_mut(&old).into_iter().for_each(|old| old.observed.draining = true);
            self.after(10_000..12_000, Event::Exit(old));
            if !self.outgoing.is_empty() {
                self.after(0..1000, Event::Start);
            }
        }
    }

    fn want_census(&mut self, id: usize, pause: u64) {
        if !std::mem::replace(&mut self.replicas.get_mut(&id).unwrap().census_under_way, true) {
            self.after(pause..pause + 10, Event::AskPeers(id));
        }
    }

    pub(super) fn ask_peers(&mut self, id: usize) {
        let Some(asker) = self.replicas.get(&id) else { return };
        let others = self.replicas.iter().filter(|(other, _)| **other != id);
        let peers =
            others.map(|(&other, peer)| peer.as_peer(other, !self.stormy || self.rng.u8(..10) > 0));
        let census = Census { begun: self.now - asker.born, peers: Ok(peers.collect()) };
        self.after(1..if self.stormy { 2400 } else { 50 }, Event::Answers(id, census));
    }

    pub(super) fn wake(&mut self, id: usize) {
        let Some(replica) = self.replicas.get_mut(&id) else { return };
        replica.rung = true;
        if replica.step == Step::Asleep {
            replica.step = Step::ReadTargets;
            self.after(0..10, Event::Step(id));
        }
    }
}
