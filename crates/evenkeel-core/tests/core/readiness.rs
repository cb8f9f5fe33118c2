use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_core::canary::{Canary, Flaw, PeerReply, Scope};
use evenkeel_core::peers::{Answer, Census, Peer, Report, Unlisted, fatal_among, is_same_release};
use evenkeel_core::pki::{Root, VerifyError};
use evenkeel_core::readiness::{
    Conditions, Facts, Gap, Gaps, Hanging, OlmTasks, Readiness, Verdict,
};
use evenkeel_core::registration::{
    CallId, CallSet, Registered, RegisteredPath, TargetId, TargetKind,
};
use evenkeel_core::review::made_up::Review;
use evenkeel_core::trust::{Status, TargetTrust};

use crate::{DAY, EPOCH, OWNER};

/// A trusted replica with a closed gate and one able peer, until a test changes that.
struct Case {
    readiness: Readiness,
    trust: Status,
    gate_open: bool,
    url_only: bool,
    peers: Vec<Peer>,
    can_list: bool,
    gaps: Gaps,
    failed_calls: Gaps,
    answered: CallSet,
    hanging: Hanging,
    failing: Vec<&'static str>,
    olm: Option<OlmTasks>,
}

fn knowing(versions: &[&str]) -> CallSet {
    CallSet {
        paths: ["/convert".into()].into(),
        versions: versions.iter().map(|v| v.to_string()).collect(),
    }
}

fn reporting(ready: bool, versions: &[&str]) -> Answer {
    Answer::Replica(
        Vec::new(),
        Report { ready, checked: true, knows: knowing(versions), ..Report::default() },
    )
}

impl Case {
    fn new() -> Self {
        let leaf = Some(Root::generate(OWNER, EPOCH, DAY).unwrap().certificate().clone());
        let peer = Peer::new("old".into(), true, false, reporting(true, &["v1", "v2"]));
        let trust = Status { leaf, safe: true, ..Status::default() };
        let case = Self {
            readiness: Readiness::default(),
            trust,
            gate_open: false,
            url_only: false,
            peers: vec![peer],
            can_list: true,
            gaps: Gaps::new(),
            failed_calls: Gaps::new(),
            answered: CallSet::default(),
            hanging: Hanging::new(),
            failing: Vec::new(),
            olm: None,
        };
        case.with_target(TargetTrust::Trusting)
    }

    fn with_target(mut self, trust: TargetTrust) -> Self {
        self.trust.targets =
            [(TargetId { kind: TargetKind::Crd, name: "crd".into() }, trust)].into();
        self
    }

    fn at(&mut self, second: u64) -> Verdict {
        let begun = Duration::from_secs(second);
        let conversion =
            RegisteredPath { name: "crd".into(), kind: TargetKind::Crd, repeatable: true };
        let facts = Facts {
            olm: self.olm.as_ref(),
            conditions: &Conditions {
                gates: BTreeMap::from([("cache".into(), self.gate_open)]),
                gaps: self.gaps.clone(),
                failed_calls: self.failed_calls.clone(),
                answered: self.answered.clone(),
                checks: self.failing.iter().map(|it| (it.to_string(), Some("no".into()))).collect(),
                ..Conditions::default()
            },
            trust: &self.trust,
            problems: &[],
            client_ca: None,
            registered: &Registered {
                calls: knowing(&["v1", "v2"]),
                via_service: !self.url_only,
                paths: [("/convert".into(), conversion)].into(),
                ..Registered::default()
            },
            hanging: &self.hanging,
            census: Some(&Census {
                begun,
                peers: self
                    .can_list
                    .then(|| self.peers.clone())
                    .ok_or(Unlisted("forbidden".into())),
            }),
        };
        self.readiness.judge(facts, begun)
    }

    fn first_ready(mut self) -> Option<u64> {
        (0..100).find(|&second| self.at(second).ready)
    }
}

#[test]
fn a_closed_gate_holds_only_while_a_peer_can_do_the_whole_job() {
    let with_peer = |change: fn(&mut Peer)| {
        let mut case = Case::new();
        change(&mut case.peers[0]);
        case.first_ready()
    };
    assert_eq!(with_peer(|_| {}), None);
    assert_eq!(with_peer(|peer| peer.serving = false), Some(0));
    assert_eq!(with_peer(|peer| peer.answer = reporting(false, &["v1", "v2"])), Some(0));
    assert_eq!(with_peer(|peer| peer.answer = reporting(true, &["v1"])), Some(0));
    assert_eq!(with_peer(|peer| peer.terminating = true), Some(5));
    assert_eq!(with_peer(|peer| peer.answer = Answer::Silent("timed out".into())), Some(10));
}

#[test]
fn a_cold_start_says_what_it_waived() {
    let verdict = Case { peers: Vec::new(), ..Case::new() }.at(0);
    assert!(verdict.ready);
    assert_eq!(verdict.checks.last().unwrap().to_string(), "[!]gate/cache waived: closed");
}

#[test]
fn an_absent_target_and_an_unsettled_chain_hold_a_rollout_but_not_a_cold_start() {
    let unsettled = || {
        let mut case = Case::new();
        case.trust.safe = false;
        case
    };
    for case in [unsettled, || Case::new().with_target(TargetTrust::Absent)] {
        assert_eq!(Case { gate_open: true, ..case() }.first_ready(), None);
        assert_eq!(Case { gate_open: true, peers: Vec::new(), ..case() }.first_ready(), Some(0));
    }
}

#[test]
fn distrust_is_never_waived() {
    for trust in [
        TargetTrust::Distrusting(VerifyError::NoRoots),
        TargetTrust::Unreadable("forbidden".into()),
    ] {
        assert_eq!(
            Case { peers: Vec::new(), ..Case::new() }.with_target(trust).first_ready(),
            None
        );
    }
}

#[test]
fn behind_a_url_a_gate_always_holds() {
    assert_eq!(Case { url_only: true, peers: Vec::new(), ..Case::new() }.first_ready(), None);
}

#[test]
fn a_ready_replica_stays_ready() {
    let mut case = Case { gate_open: true, ..Case::new() };
    assert!(case.at(0).ready);
    assert!(case.with_target(TargetTrust::Distrusting(VerifyError::NoRoots)).at(1).ready);
}

#[test]
fn peers_that_cannot_be_listed_hold_a_start_only_for_a_while() {
    assert_eq!(Case { can_list: false, ..Case::new() }.first_ready(), Some(10));
}

#[test]
fn an_upgrade_that_waives_a_gate_still_waits_to_settle() {
    let mut case = Case::new();
    (case.trust.safe, case.peers[0].answer) = (false, reporting(true, &["v1"]));
    assert!(!case.at(0).ready);
    case.trust.safe = true;
    assert!(case.at(1).ready);
}

/// A replica that cannot convert v2.
fn lacking_v2(gap: Gap) -> Case {
    Case { gate_open: true, gaps: [(CallId::Version("v2".into()), gap)].into(), ..Case::new() }
}

#[test]
fn a_release_that_lacks_a_call_is_held_for_as_long_as_a_peer_answers_it() {
    let with_peer = |change: fn(&mut Peer)| {
        let mut case = lacking_v2(Gap::NoHandler);
        change(&mut case.peers[0]);
        case.first_ready()
    };
    assert_eq!(with_peer(|_| {}), None);
    assert_eq!(with_peer(|peer| peer.answer = reporting(true, &["v2"])), None);
    assert_eq!(with_peer(|peer| peer.terminating = true), None);
    assert_eq!(with_peer(|peer| peer.answer = Answer::Stranger(Vec::new())), None);
    // The census of second 0 may be from before the call was registered.
    assert_eq!(with_peer(|peer| peer.answer = reporting(true, &["v1"])), Some(1));
    assert_eq!(with_peer(|peer| peer.serving = false), Some(1));
    assert_eq!(with_peer(|peer| peer.answer = Answer::Silent("timed out".into())), Some(11));
}

#[test]
fn a_stalled_release_stays_so_through_an_outage_and_a_silence_of_any_length() {
    let mut case = lacking_v2(Gap::NoHandler);
    assert!(!case.at(0).ready && case.at(1).yields);
    case.can_list = false;
    assert!((2..100).all(|second| !case.at(second).ready));
    (case.can_list, case.peers[0].answer) = (true, Answer::Silent("timed out".into()));
    assert!((100..200).all(|second| !case.at(second).ready));
    case.peers[0].serving = false;
    assert!(case.at(200).ready);
}

fn canary() -> Canary {
    Canary { path: "/convert".into(), review: Review::again(TargetKind::Crd, "{}") }
}

fn flaw(status: u16, cause: &str) -> Flaw {
    let scope = if status == 500 { Scope::ThisObject } else { Scope::EveryObject };
    Flaw { cause: cause.into(), status: Some(status), scope }
}

#[test]
fn a_failed_canary_holds_a_start_only_beside_a_peer_that_does_better_with_it() {
    let flawed = |status, cause| Some(PeerReply::Flawed(flaw(status, cause)));
    let (stranger, replica) = (Answer::Stranger(Vec::new()), reporting(true, &["v1", "v2"]));
    for (ours, peer, theirs, ready_at) in [
        (404, &stranger, Some(PeerReply::Sound), None),
        (500, &replica, Some(PeerReply::Sound), None),
        (404, &stranger, None, Some(11)),
        // Both dislike the object, or the path has long led nowhere.
        (500, &replica, flawed(500, "theirs"), Some(1)),
        (404, &replica, flawed(404, "ours"), Some(1)),
        (404, &replica, flawed(404, "ours 12:00:01"), Some(1)),
        (404, &stranger, flawed(404, "theirs"), Some(1)),
        // The peer only dislikes the object.
        (404, &stranger, flawed(200, "theirs"), None),
        (404, &replica, flawed(404, "theirs"), None),
    ] {
        let mut case = lacking_v2(Gap::Canary(canary(), flaw(ours, "ours")));
        case.peers[0].answer = peer.clone();
        case.peers[0].canaries.extend(theirs.clone().map(|reply| (canary(), reply)));
        assert_eq!(case.first_ready(), ready_at, "{ours} beside {theirs:?}");
    }
}

fn pod(name: &str, report: Report) -> Peer {
    let peer = Peer::new(name.into(), report.ready, false, Answer::Replica(Vec::new(), report));
    Peer { is_sibling: is_same_release(name, "hook-new-a"), ..peer }
}

#[test]
fn a_pod_waits_while_one_of_its_release_fails_real_calls_that_another_release_answers() {
    let first_ready = |sound: &str| {
        let mut case = Case { gate_open: true, ..Case::new() };
        let knows = knowing(&["v1", "v2"]);
        case.peers = vec![
            pod("hook-new-b", Report { outdone: knowing(&[]), ..Report::default() }),
            pod(sound, Report { ready: true, knows, ..Report::default() }),
        ];
        case.first_ready()
    };
    assert_eq!([first_ready("hook-old-a"), first_ready("hook-new-c")], [None, Some(1)]);
}

#[test]
fn a_fatal_canary_is_withheld_only_from_the_release_that_it_took_down() {
    let crashed = |name| pod(name, Report { fatal: knowing(&[]), ..Report::default() });
    let passed =
        pod("hook-old-a", Report { ready: true, passed: knowing(&[]), ..Report::default() });
    assert_eq!(fatal_among(&[crashed("hook-new-b")]), knowing(&[]));
    assert!(fatal_among(&[crashed("hook-old-b")]).is_empty());
    assert!(fatal_among(&[crashed("hook-new-b"), passed]).is_empty());
}

#[test]
fn real_calls_outrank_the_canary_both_ways() {
    let path = CallId::Path("/convert".into());
    let mut case = Case { gate_open: true, ..Case::new() };
    assert!(case.at(0).ready);
    case.gaps.insert(path.clone(), Gap::Canary(canary(), flaw(404, "")));
    assert!(case.at(1).gaps.contains(&path));
    case.answered = CallSet::from_iter([path.clone()]);
    assert!(case.at(2).gaps.is_empty());

    case.failed_calls.insert(path.clone(), Gap::RealCall(canary(), flaw(500, "")));
    let verdict = case.at(3);
    assert!(verdict.ready && verdict.shared_gaps.is_empty(), "the peers have yet to be asked");
    case.peers[0].canaries = vec![(canary(), PeerReply::Flawed(flaw(500, "")))];
    let verdict = case.at(4);
    assert!(verdict.ready && verdict.shared_gaps.contains(&path), "the object is at fault");
    case.peers[0].canaries = vec![(canary(), PeerReply::Sound)];
    assert!((5..1000).all(|second| case.at(second).yields));
    case.peers[0].terminating = true;
    assert!(case.at(1000).ready);
}

#[test]
fn a_replica_whose_calls_hang_steps_back_only_for_a_peer_that_is_strictly_better() {
    let is_ready_beside = |change: fn(&mut Peer)| {
        let mut case = Case { gate_open: true, ..Case::new() };
        assert!(case.at(0).ready);
        case.hanging.insert("/convert".into(), Duration::from_secs(10));
        change(&mut case.peers[0]);
        assert!(case.at(1).ready, "it went by a census from before it had told of its fault");
        let is_ready = case.at(2).ready;
        assert!(case.at(10).ready, "it never came back");
        is_ready
    };
    assert!(!is_ready_beside(|_| {}));
    assert!(is_ready_beside(|peer| peer.terminating = true));
    assert!(is_ready_beside(|peer| peer.answer = reporting(false, &["v1", "v2"])));
    assert!(is_ready_beside(|peer| peer.answer = reporting(true, &["v1"])));
    assert!(is_ready_beside(|peer| {
        let Answer::Replica(_, report) = &mut peer.answer else { unreachable!() };
        report.knows.paths.clear();
    }));
}

fn beside_a_peer_that_fails(theirs: &[&str]) -> Case {
    let mut case = Case { gate_open: true, ..Case::new() };
    let Answer::Replica(_, report) = &mut case.peers[0].answer else { unreachable!() };
    report.failing = theirs.iter().map(|it| it.to_string()).collect();
    case
}

#[test]
fn a_failing_check_holds_a_start_only_while_a_peer_passes_it() {
    let first_ready =
        |theirs| Case { failing: vec!["db"], ..beside_a_peer_that_fails(theirs) }.first_ready();
    assert_eq!(
        [first_ready(&[]), first_ready(&["other"]), first_ready(&["db"])],
        [None, None, Some(0)]
    );
}

#[test]
fn whatever_checks_fail_and_calls_hang_two_replicas_never_both_step_back() {
    let faults: [&[&str]; 4] = [&[], &["a"], &["b"], &["a", "b"]];
    let states = Vec::from_iter(faults.iter().flat_map(|&it| [(it, false), (it, true)]));
    let stays = |(ours, hangs): (&[&'static str], bool), (theirs, they_hang)| {
        let mut case = beside_a_peer_that_fails(theirs);
        if let (Answer::Replica(_, report), true) = (&mut case.peers[0].answer, they_hang) {
            report.knows.paths.clear();
        }
        assert!(case.at(0).ready);
        case.failing = ours.to_vec();
        case.hanging.extend(hangs.then(|| ("/convert".into(), Duration::from_secs(10))));
        assert!(case.at(1).ready, "it went by a census from before it had told of its fault");
        case.at(2).ready
    };
    for &one in &states {
        assert!(states.iter().all(|&other| stays(one, other) || stays(other, one)), "{one:?}");
        assert_eq!(stays(one, states[0]), one == states[0], "{one:?}");
    }
}

#[test]
fn under_olm_even_a_cold_start_waits_for_trust_and_for_the_install() {
    let cold = |tasks| Case { peers: Vec::new(), olm: Some(tasks), ..Case::new() };
    let noted = || BTreeMap::from([("task".into(), "why".into())]);
    assert_eq!(cold(OlmTasks { problems: noted(), ..OlmTasks::default() }).first_ready(), Some(0));
    assert_eq!(cold(OlmTasks { unfinished: noted(), ..OlmTasks::default() }).first_ready(), None);
    assert_eq!(cold(OlmTasks::default()).with_target(TargetTrust::Absent).first_ready(), None);
}
