//! The replicas' steps, and what they do to the world.

use super::*;

impl World {
    pub(super) fn step(&mut self, id: usize) {
        let wall = self.wall();
        let Some(replica) = self.replicas.get_mut(&id) else { return };
        if !replica.pending.is_empty() {
            let write = replica.pending.swap_remove(self.rng.usize(..replica.pending.len()));
            let (uptime, took_effect) = (self.now - replica.born, self.write(id, &write));
            let driver = &mut self.replicas.get_mut(&id).unwrap().driver;
            match took_effect {
                true => driver.wrote(&write),
                false => driver.write_failed(&write, "conflict".into(), uptime),
            }
        } else {
            let now = Now { wall: wall + replica.skew, uptime: self.now - replica.born };
            match replica.driver.step(now) {
                Step::ReadTargets(targets) => {
                    for target in &targets {
                        replica.driver.read_target(target, self.cluster.read_target(target));
                    }
                }
                Step::ReadSecrets => replica.driver.read_secret(self.cluster.read_secret()),
                Step::Serve(plan) => {
                    (replica.chain, replica.status) = (plan.serve, plan.status);
                    self.judge_readiness(id);
                }
                Step::Write(writes) => replica.pending = writes,
                Step::Wait(wait) => {
                    let until = replica.born + wait.until;
                    replica.asleep_until = Some(until);
                    if wait.wants_census {
                        self.want_census(id, 0);
                    }
                    return self.at(until, Event::Timer(id));
                }
            }
        }
        let slowest = if self.stormy && self.rng.u8(..20) == 0 { 2000 } else { 40 };
        self.after(0..slowest, Event::Step(id));
    }

    /// Says whether the object was still as the replica read it.
    fn write(&mut self, id: usize, Write { action, revision }: &Write) -> bool {
        let observed = self.replicas[&id].driver.observed();
        match action.clone() {
            Action::WriteSecret { mut record, reason } => {
                if self.flaw == Some(Flaw::NoCrossSignature) {
                    let root = record.root.certificate();
                    record.ancestors.iter_mut().for_each(|ancestor| ancestor.bridge = root.clone());
                }
                let is_created = matches!(reason, Reason::RootCreated { .. });
                let install_root =
                    (is_created && record.is_settled()).then(|| record.root.certificate().clone());
                if !self.cluster.write_secret(revision.as_deref(), record.clone()) {
                    return false;
                }
                let is_replaced =
                    matches!(reason, Reason::RootRevoked { .. }) && record.ancestors.is_empty();
                self.backups.push(record);
                self.install_root = install_root.or(self.install_root.take());
                if is_created || is_replaced {
                    self.orphaned_at = self.now;
                }
                self.ring(None);
            }
            Action::WriteBundles { target, mut bundles, .. } => {
                let read = &observed.targets[&target].present().unwrap().slots[0].bundle;
                if read[..] != self.cluster.targets[&target].bundle[..] {
                    return false;
                }
                let bundle = bundles.remove("hook").unwrap();
                let adds = |root| bundle.contains(root) && !read.contains(root);
                if self.install_root.as_ref().is_some_and(adds) {
                    self.installed_at = self.now;
                }
                let before = read.clone();
                self.set_bundle(&target, bundle, true);
                let is_gone = |root: &&Certificate| !self.cluster.is_in_a_bundle(root);
                self.removed.extend(before.iter().filter(is_gone).cloned());
            }
        }
        self.writes += 1;
        self.say(format_args!("replica {id}: {}", action.reason()));
        true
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
            self.replicas.get_mut(&old).into_iter().for_each(|old| old.driver.set_draining());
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

    /// Has a replica that waits ask its driver again.
    pub(super) fn wake(&mut self, id: usize) {
        if self.replicas.get_mut(&id).and_then(|replica| replica.asleep_until.take()).is_some() {
            self.after(0..10, Event::Step(id));
        }
    }
}
