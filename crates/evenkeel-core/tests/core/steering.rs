//! Replicas that steer, on a stepped clock, with one roster that takes only writes over its latest revision.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use evenkeel_core::steering::{Member, Members, Pilot, Roster, neighbours};

const STEP: Duration = Duration::from_millis(100);
const PODS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone)]
struct Api {
    members: Members,
    roster: Roster,
    revision: u64,
}

struct World {
    now: Duration,
    /// What the API server held at each of the last steps, the newest first.
    history: VecDeque<Api>,
    pilots: Vec<Pilot>,
    /// By how many steps each replica's watch lags. `None` if it cannot reach the API server.
    lag: Vec<Option<usize>>,
    /// The revision that each wrote last.
    written: Vec<u64>,
    /// Who cannot reach whom.
    cuts: BTreeSet<(usize, usize)>,
    /// How long a mark takes to land.
    mark_delay: Duration,
    marks: Vec<(Duration, String)>,
    marked: Vec<String>,
}

fn member(serving: bool, terminating: bool) -> Member {
    Member { serving, terminating, port: 9443 }
}

impl World {
    /// These replicas have all reached each other.
    fn of(count: usize) -> Self {
        let members = PODS[..count].iter().map(|pod| (pod.to_string(), member(true, false)));
        let mut world = Self {
            now: Duration::ZERO,
            history: [Api { members: members.collect(), roster: Roster::default(), revision: 0 }]
                .into(),
            pilots: (0..count).map(|_| Pilot::default()).collect(),
            lag: vec![Some(0); count],
            written: vec![0; count],
            cuts: BTreeSet::new(),
            mark_delay: Duration::ZERO,
            marks: Vec::new(),
            marked: Vec::new(),
        };
        world.run(5);
        world
    }

    fn api(&mut self) -> &mut Api {
        &mut self.history[0]
    }

    fn listed(&mut self) -> Vec<String> {
        self.api().roster.listed.iter().cloned().collect()
    }

    fn isolate(&mut self, pod: usize) {
        self.cuts.extend((0..self.pilots.len()).flat_map(|other| [(pod, other), (other, pod)]));
    }

    fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            self.now += STEP;
            self.history.push_front(self.history[0].clone());
            self.history.truncate(30);
            (0..self.pilots.len()).for_each(|pod| self.turn_of(pod));
            let now = self.now;
            for (_, pod) in Vec::from_iter(self.marks.extract_if(.., |(due, _)| *due <= now)) {
                self.api().members.insert(pod.clone(), member(false, false));
                self.marked.push(pod);
            }
        }
    }

    fn turn_of(&mut self, us: usize) {
        let Some(lag) = self.lag[us] else { return };
        let seen = self.history[lag.min(self.history.len() - 1)].clone();
        for peer in neighbours(PODS[us], &seen.members) {
            let them = PODS.iter().position(|pod| *pod == peer).unwrap();
            self.pilots[us].note_knock(peer, !self.cuts.contains(&(us, them)));
        }
        if seen.revision < self.written[us] {
            return;
        }
        let plan = self.pilots[us].plan(PODS[us], true, &seen.members, &seen.roster, self.now);
        if self.api().revision != seen.revision {
            return;
        }
        self.api().revision += u64::from(plan.roster != seen.roster);
        self.written[us] = self.api().revision;
        self.pilots[us].note_roster(&plan.roster, self.now);
        self.api().roster = plan.roster;
        for pod in plan.to_mark {
            self.pilots[us].note_mark(&pod);
            self.marks.push((self.now + self.mark_delay, pod));
        }
    }
}

#[test]
fn a_replica_is_listed_from_before_its_eviction_until_another_is_ready() {
    let mut world = World::of(2);
    assert!(world.listed().is_empty());
    for (a, b, listed) in [
        (member(true, false), member(false, false), &["a"][..]),
        (member(true, true), member(false, false), &["a"]),
        (member(true, true), member(true, false), &["b"]),
        (member(true, true), member(true, true), &["a", "b"]),
        (member(false, true), member(true, true), &["b"]),
        (Member { port: 4443, ..member(true, true) }, member(true, true), &["b"]),
    ] {
        world.api().members = [("a".into(), a), ("b".into(), b)].into();
        world.run(3);
        assert_eq!(world.listed(), listed);
    }
}

#[test]
fn a_dead_peer_is_marked_once_and_one_that_was_never_reached_is_not() {
    let mut world = World::of(2);
    world.isolate(1);
    world.lag[1] = None;
    world.run(100);
    assert_eq!((world.marked.clone(), world.listed()), (vec!["b".into()], vec!["a".into()]));

    world.api().members.insert("b".into(), member(true, false));
    world.run(100);
    assert_eq!(world.marked.len(), 1);
}

#[test]
fn replicas_that_only_cannot_reach_each_other_mark_nobody_and_fall_silent() {
    let mut world = World::of(3);
    (0..3).for_each(|pod| world.isolate(pod));
    world.run(50);
    let revision = world.api().revision;
    world.run(200);
    assert!(world.marked.is_empty() && revision > 0 && world.api().revision == revision);
}

#[test]
fn whatever_the_network_does_a_replica_is_left() {
    let mut marks = 0;
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(2..=3);
        let mut world = World::of(count);
        world.mark_delay = STEP * random.u32(0..=20);
        for _ in 0..400 {
            let (pod, other) = (random.usize(..count), random.usize(..count));
            match random.u8(..40) {
                0 | 1 => world.isolate(pod),
                2 => _ = world.cuts.insert((pod, other)),
                3 => world.cuts.clear(),
                4..=6 => world.lag[pod] = None,
                7..=9 => world.lag[pod] = Some(0),
                10 => world.lag[pod] = Some(random.usize(..12)),
                // Its kubelet takes the mark back.
                11 => _ = world.api().members.insert(PODS[pod].into(), member(true, false)),
                _ => {}
            }
            world.run(1);
            assert!(world.api().members.values().any(|it| it.serving), "seed {seed}");
        }
        marks += world.marked.len();
    }
    assert!(marks > 300, "only {marks} were marked, which shows too little");
}
