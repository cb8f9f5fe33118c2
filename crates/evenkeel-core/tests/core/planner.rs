//! Single rules of the planner. The simulator tests them together.

use std::time::Duration;

use evenkeel_core::peers::{Answer, Census, Peer, Report};
use evenkeel_core::pki::{Bundle, Certificate, Chain, Root};
use evenkeel_core::registration::{Slot, Target, TargetId, TargetKind};
use evenkeel_core::trust::secret::Request;
use evenkeel_core::trust::*;

use crate::{DAY, EPOCH, HOST, policy};

const SECOND: Duration = Duration::from_secs(1);

/// One replica and one CRD, with every write taking effect at once.
struct Bench {
    planner: Planner,
    observed: Observed,
    uptime: Duration,
    peers: Vec<Answer>,
    revision: u32,
}

impl Bench {
    fn new(authority: Authority) -> Self {
        let observed = Observed {
            secret: Reading::Absent,
            issued: None,
            targets: [].into(),
            undeclared: Undeclared::default(),
            census: None,
            draining: false,
        };
        let planner = Planner::new(Policy { authority, ..policy() });
        let mut bench =
            Self { planner, observed, uptime: Duration::ZERO, peers: Vec::new(), revision: 0 };
        bench.set_bundle(&[]);
        bench
    }

    fn installed() -> Self {
        let mut bench = Self::new(Authority::Own);
        assert_eq!(bench.run(10 * SECOND), ["RootCreated", "BundleInjected"]);
        bench
    }

    fn plan(&mut self) -> Plan {
        self.planner.plan(&self.observed, Now { wall: EPOCH + self.uptime, uptime: self.uptime })
    }

    /// Follows the planner for `span`, and returns the reasons of its writes.
    fn run(&mut self, span: Duration) -> Vec<&'static str> {
        let (end, mut reasons) = (self.uptime + span, Vec::new());
        loop {
            let plan = self.plan();
            if plan.wants_census {
                let peer = |answer| Peer::new("peer".into(), true, false, answer);
                let peers = Ok(self.peers.iter().cloned().map(peer).collect());
                self.observed.census = Some(Census { begun: self.uptime, peers });
            } else if plan.actions.is_empty() {
                self.uptime = plan.wake_in.map_or(end, |wait| end.min(self.uptime + wait));
                if self.uptime == end {
                    return reasons;
                }
            }
            reasons.extend(plan.actions.into_iter().map(|action| self.apply(action).code()));
        }
    }

    fn apply(&mut self, action: Action) -> Reason {
        match action {
            Action::WriteSecret { record, reason } => {
                self.observed.secret = Reading::Present(RootSecret {
                    revision: String::new(),
                    uid: "1".into(),
                    record: Some(record),
                    requests: Vec::new(),
                });
                reason
            }
            Action::WriteBundles { bundles, reason, .. } => {
                self.set_bundle(&bundles["crd"]);
                reason
            }
        }
    }

    fn set_bundle(&mut self, roots: &[Certificate]) {
        self.revision += 1;
        let slots = vec![Slot {
            name: "crd".into(),
            host: HOST.into(),
            bundle: roots.iter().cloned().collect(),
        }];
        let target =
            Target { revision: self.revision.to_string(), slots, rival: Some("rival".into()) };
        self.observed.targets =
            [(TargetId { kind: TargetKind::Crd, name: "crd".into() }, Reading::Present(target))]
                .into();
    }

    fn bundle(&self) -> Bundle {
        self.observed.targets.values().next().unwrap().present().unwrap().slots[0].bundle.clone()
    }

    fn secret(&mut self) -> &mut RootSecret {
        let Reading::Present(secret) = &mut self.observed.secret else {
            panic!("there is no Secret")
        };
        secret
    }

    fn root(&mut self) -> Certificate {
        self.secret().record.as_ref().unwrap().root.certificate().clone()
    }

    fn request(&mut self, revoke: bool) {
        let root = self.root().id().to_string();
        self.secret().requests.push(Request { root, revoke });
    }

    fn served(&mut self) -> Chain {
        self.plan().serve.unwrap()
    }

    /// Another tool issues a chain, and keeps no CA key.
    fn issue(&mut self) -> (Chain, Certificate) {
        let ca = Root::generate("other", EPOCH, 100 * DAY).unwrap();
        let (chain, ca) =
            (ca.issue(&[HOST.into()], EPOCH, 100 * DAY).unwrap(), ca.certificate().clone());
        let anchors = [ca.clone()].into_iter().collect();
        self.observed.issued = Some(Issued { chain: Some(chain.clone()), signer: None, anchors });
        (chain, ca)
    }
}

#[test]
fn leaves_are_renewed_with_no_write_and_no_api() {
    let mut bench = Bench::installed();
    let first = bench.served();
    bench.observed.secret = Reading::Failed("the API is down".into());
    assert!(bench.run(30 * DAY).is_empty());
    assert_ne!(bench.served(), first);
    assert!(bench.served().leaf().is_valid_at(EPOCH + bench.uptime));
}

#[test]
fn each_routine_rotation_writes_the_crd_once_and_nothing_grows() {
    let mut bench = Bench::installed();
    for _ in 0..20 {
        bench.request(false);
        assert_eq!(bench.run(60 * SECOND), ["RootRotated", "BundleInjected", "RootSettled"]);
        assert!(bench.bundle().len() <= 3 && bench.served().certificates().len() <= 3);
    }
}

#[test]
fn the_root_rotates_by_itself_with_a_third_of_its_life_left() {
    let mut bench = Bench::installed();
    bench.uptime += 2433 * DAY;
    assert!(bench.run(SECOND).is_empty());
    assert_eq!(bench.run(DAY), ["RootRotated", "BundleInjected", "RootSettled"]);
}

#[test]
fn a_revoked_root_leaves_only_on_evidence() {
    let mut bench = Bench::installed();
    let (old, old_chain) = (bench.root(), bench.served());
    let replica =
        |chain: Chain| vec![Answer::Replica(chain.certificates().to_vec(), Report::default())];
    bench.request(true);
    for (peers, says) in [
        (replica(old_chain), "still serves"),
        (vec![Answer::Silent("refused".into())], "not answer"),
    ] {
        bench.peers = peers;
        bench.run(61 * SECOND);
        assert!(bench.bundle().contains(&old));
        let warning = bench.plan().warnings[0].to_string();
        assert!(warning.contains("replica peer") && warning.contains(says), "{warning}");
    }
    bench.peers = replica(bench.served());
    assert_eq!(bench.run(60 * SECOND), ["RootRemoved"]);
    bench.set_bundle(&[]);
    assert_eq!(bench.run(SECOND), ["BundleRepaired"]);
    assert_eq!(bench.bundle()[..], [bench.root()]);
}

#[test]
fn a_deleted_secret_revokes_and_an_emptied_or_rolled_back_one_is_restored() {
    let mut bench = Bench::installed();
    let backup = bench.secret().record.take();
    assert_eq!(bench.run(SECOND), ["SecretRestored"]);
    bench.observed.secret = Reading::Absent;
    assert_eq!(
        bench.run(60 * SECOND),
        ["RootRevoked", "BundleInjected", "RootSettled", "RootRemoved"]
    );
    let root = bench.root();
    bench.secret().record = backup;
    assert_eq!(bench.run(60 * SECOND), ["SecretRestored"]);
    assert_eq!(bench.bundle()[..], [root]);
}

#[test]
fn a_backup_that_is_read_before_the_targets_does_not_get_back_into_them() {
    let mut bench = Bench::installed();
    let (backup, revoked) = (bench.secret().record.clone(), bench.root());
    bench.observed.secret = Reading::Absent;
    bench.run(60 * SECOND);
    bench.secret().record = backup;
    bench.planner = Planner::new(policy());
    let targets = bench.observed.targets.clone();
    bench.observed.targets.values_mut().for_each(|it| *it = Reading::Failed("timeout".into()));
    assert_eq!(bench.plan().status.root, Some(revoked.clone()));
    bench.observed.targets = targets;
    assert_eq!(bench.run(SECOND), ["RootRevoked", "BundleRepaired"]);
    assert!(!bench.bundle().contains(&revoked));
}

#[test]
fn an_uninstall_does_not_bring_the_secret_back() {
    let mut draining = Bench::installed();
    (draining.observed.secret, draining.observed.draining) = (Reading::Absent, true);
    let mut targetless = Bench::installed();
    targetless.observed.secret = Reading::Absent;
    targetless.observed.targets.values_mut().for_each(|target| *target = Reading::Absent);
    for mut bench in [draining, targetless] {
        assert!(bench.run(60 * SECOND).is_empty());
        assert!(bench.plan().serve.is_some());
    }
}

#[test]
fn with_an_unreadable_secret_only_the_served_root_is_repaired() {
    let mut bench = Bench::installed();
    bench.request(false);
    bench.run(60 * SECOND);
    let root = bench.root();
    bench.observed.secret = Reading::Failed("forbidden".into());
    bench.set_bundle(&[]);
    assert_eq!(bench.run(60 * SECOND), ["BundleRepaired"]);
    assert_eq!(bench.bundle()[..], [root]);
}

#[test]
fn foreign_roots_are_kept_and_expired_ones_dropped_in_passing() {
    let mut bench = Bench::installed();
    let [live, expired] = [EPOCH, EPOCH - 10 * DAY]
        .map(|made| Root::generate("other", made, DAY).unwrap().certificate().clone());
    let root = bench.root();
    bench.set_bundle(&[expired.clone(), live.clone(), root.clone()]);
    assert!(bench.run(SECOND).is_empty());
    bench.set_bundle(&[expired, live.clone()]);
    assert_eq!(bench.run(SECOND), ["BundleRepaired"]);
    assert_eq!(bench.bundle()[..], [live, root]);
}

#[test]
fn a_fight_backs_off_but_an_empty_bundle_never_does() {
    let mut bench = Bench::installed();
    let theirs = [Root::generate("other", EPOCH, DAY).unwrap().certificate().clone()];
    let mut repairs = 0;
    for _ in 0..600 {
        bench.set_bundle(&theirs);
        repairs += bench.run(SECOND / 10).len();
    }
    assert_eq!(repairs, 8);
    assert!(bench.plan().warnings[0].to_string().starts_with("rival keeps replacing"));
    bench.set_bundle(&[]);
    assert_eq!(bench.plan().actions.len(), 1);
}

#[test]
fn adoption_waits_for_the_old_pods_and_keeps_their_chain_as_a_fallback() {
    let mut bench = Bench::new(Authority::Adopting);
    let (theirs, ca) = bench.issue();
    bench.set_bundle(std::slice::from_ref(&ca));
    bench.peers = vec![Answer::Stranger(theirs.certificates().to_vec())];
    assert_eq!(bench.run(60 * SECOND), ["RootCreated"]);
    assert_eq!(bench.served(), theirs);

    bench.peers.clear();
    assert_eq!(bench.run(4 * SECOND), ["BundleInjected"]);
    assert_eq!(bench.served(), theirs, "an API server may still lack our root");
    assert_eq!(bench.run(5 * SECOND), ["RootSettled"]);
    assert_eq!(bench.plan().status.root, Some(bench.root()));

    bench.set_bundle(&[ca]);
    assert_eq!(bench.served(), theirs);
}

#[test]
fn an_outside_chain_is_served_once_settled_or_at_once_when_the_old_is_dropped() {
    let mut bench = Bench::new(Authority::External { inject: false });
    let (first, first_ca) = bench.issue();
    assert!(bench.run(10 * SECOND).is_empty(), "the bundle is the issuer's to write");
    bench.set_bundle(std::slice::from_ref(&first_ca));
    let (second, second_ca) = bench.issue();
    bench.run(60 * SECOND);
    bench.set_bundle(&[first_ca, second_ca]);
    bench.run(4 * SECOND);
    assert_eq!(bench.served(), first);
    bench.run(SECOND);
    assert_eq!(bench.served(), second);

    let (third, third_ca) = bench.issue();
    bench.set_bundle(&[third_ca]);
    assert_eq!(bench.served(), third);
}

#[test]
fn a_request_that_was_carried_out_does_not_hide_a_new_one() {
    let mut bench = Bench::installed();
    bench.secret().requests.push(Request { root: "long gone".into(), revoke: true });
    bench.request(false);
    assert_eq!(bench.run(SECOND)[0], "RootRotated");
}

#[test]
fn an_injector_that_outlives_its_pods_is_not_fought_either() {
    for authority in [Authority::Adopting, Authority::External { inject: true }] {
        let mut bench = Bench::new(authority);
        let theirs = [bench.issue().1];
        bench.set_bundle(&theirs);
        bench.run(SECOND);
        if authority != Authority::Adopting {
            bench.issue();
        }
        let mut writes = 0;
        for _ in 0..600 {
            bench.set_bundle(&theirs);
            writes += bench.run(SECOND / 10).len();
        }
        assert!((1..10).contains(&writes), "{authority:?}: {writes}");
    }
}
