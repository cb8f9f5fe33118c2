//! Keeps our own calls from harming a server: they go to one replica at a time, few at once, and stop
//! for good when a replica has gone down after one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// The calls that one replica has in hand at once.
const AT_ONCE: usize = 2;

/// A call stops holding up the others when it has taken this many times as long as the slowest that
/// ended. It then hangs, and is not waiting behind our own calls.
const TIMES_THE_SLOWEST: u32 = 4;
const LEAST_WAIT: Duration = Duration::from_millis(250);

/// The same, until a call has ended. It is halved for each that is overdue.
const FIRST_WAIT: Duration = Duration::from_secs(2);

/// What lasts as long as the command: for each server that is left alone, why.
#[derive(Clone, Default)]
pub(crate) struct Casualties(Arc<Mutex<BTreeMap<String, String>>>);

/// What lasts for one round of probes. Servers are named as by `Webhook::server`.
pub(super) struct Pacing {
    casualties: Casualties,
    /// The servers that may have gone down, and could not be looked at.
    suspects: Casualties,
    servers: Mutex<BTreeMap<String, watch::Sender<InHand>>>,
}

/// Our calls to one server.
#[derive(Default)]
struct InHand {
    calls: Vec<Call>,
    slowest: Option<Duration>,
}

#[derive(Clone, PartialEq)]
struct Call {
    /// It is not known where the API server chooses.
    replica: Option<String>,
    begun: Instant,
}

/// The right to make one call, until it is dropped.
pub(super) struct Turn {
    server: watch::Sender<InHand>,
    call: Call,
    /// Whether the call got an answer, so that its time says how busy the server is.
    pub was_answered: bool,
}

impl Casualties {
    /// Why each is left alone.
    pub fn reasons(&self) -> Vec<String> {
        self.0.lock().values().cloned().collect()
    }

    /// Whether no server but these has gone down.
    pub fn are_among(&self, servers: &BTreeSet<String>) -> bool {
        self.0.lock().keys().all(|server| servers.contains(server))
    }

    fn add(&self, server: &str, why: String) {
        self.0.lock().entry(server.into()).or_insert(why);
    }
}

impl Pacing {
    pub fn new(casualties: Casualties) -> Self {
        Self { casualties, suspects: Casualties::default(), servers: Mutex::default() }
    }

    /// Waits until `server` may be called, at `replica` or else through the API server.
    pub async fn turn(&self, server: &str, replica: Option<&str>) -> Turn {
        let server = self.servers.lock().entry(server.into()).or_default().clone();
        let mut changes = server.subscribe();
        loop {
            let call = Call { replica: replica.map(Into::into), begun: Instant::now() };
            let mut free_at = None;
            // Only the end of a call is news to those who wait.
            server.send_if_modified(|in_hand| {
                free_at = in_hand.holds_up(&call);
                in_hand.calls.extend(free_at.is_none().then(|| call.clone()));
                false
            });
            match free_at {
                Some(free_at) => _ = timeout_at(free_at, changes.changed()).await,
                None => return Turn { server, call, was_answered: false },
            }
        }
    }

    /// Why `server` is sent no more reviews and dry runs, if it is not.
    pub fn spares(&self, server: &str) -> Option<String> {
        [&self.casualties, &self.suspects].iter().find_map(|it| it.0.lock().get(server).cloned())
    }

    /// Notes that a replica of `server` has gone down after a call of ours, and says so.
    pub fn note_casualty(&self, server: &str, call: &str) -> String {
        let why = format!(
            "a replica of {server} went down after {call} of ours, so it is sent no other. A real \
             request may do the same: read its log before you probe it again"
        );
        self.casualties.add(server, why.clone());
        why
    }

    /// Notes that a replica of `server` may have.
    pub fn note_suspect(&self, server: &str) {
        let why =
            format!("a replica of {server} broke off a dry run of ours, and may have gone down");
        self.suspects.add(server, why);
    }
}

impl InHand {
    /// When to look again, if `new` must wait.
    fn holds_up(&self, new: &Call) -> Option<Instant> {
        let mut wait = self.slowest.map_or(FIRST_WAIT, |slowest| slowest * TIMES_THE_SLOWEST);
        let mut live = Vec::new();
        for call in &self.calls {
            let overdue_at = call.begun + wait.max(LEAST_WAIT);
            if overdue_at > new.begun {
                live.push((call, overdue_at));
            } else if self.slowest.is_none() {
                wait /= 2;
            }
        }
        let is_beside = |call: &Call| call.replica.is_some() && call.replica == new.replica;
        let fits = live.len() < AT_ONCE && live.iter().all(|(call, _)| is_beside(call));
        live.first().filter(|_| !fits).map(|(_, overdue_at)| *overdue_at)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.server.send_modify(|in_hand| {
            if let Some(index) = in_hand.calls.iter().position(|call| *call == self.call) {
                in_hand.calls.remove(index);
            }
            let time = self.was_answered.then(|| self.call.begun.elapsed());
            in_hand.slowest = in_hand.slowest.max(time);
        });
    }
}

#[test]
fn calls_go_to_one_replica_two_at_a_time_and_pass_one_that_hangs() {
    let start = Instant::now();
    let call = |replica: &str, milliseconds| Call {
        replica: (!replica.is_empty()).then(|| replica.into()),
        begun: start + Duration::from_millis(milliseconds),
    };
    let waits = |calls: &[Call], slowest: Option<u64>, new| {
        let in_hand = InHand { calls: calls.into(), slowest: slowest.map(Duration::from_millis) };
        in_hand.holds_up(&new).map(|until| (until - start).as_millis())
    };
    assert_eq!(waits(&[call("a", 0)], None, call("a", 1)), None);
    assert_eq!(waits(&[call("a", 0), call("a", 1)], None, call("a", 2)), Some(2000));
    assert_eq!(waits(&[call("a", 0)], Some(10), call("b", 1)), Some(250));
    assert_eq!(waits(&[call("", 0)], Some(900), call("", 1)), Some(3600));
    assert_eq!(waits(&[call("a", 0)], Some(10), call("b", 250)), None);
    assert_eq!(waits(&[call("", 0), call("", 2000)], None, call("", 2001)), Some(3000));
}
