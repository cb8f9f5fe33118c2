//! Tries the application with a canary for each registered call, and keeps its gaps current.
//!
//! Canaries show in the application's logs and metrics. So they are sent only when there is a reason
//! to: at the start, when the registration changes, after a call has timed out, and while there is a
//! gap. An application that has gone down after one gets no more.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::backoff::doubled;
use evenkeel_core::canary::{Canary, Scope};
use evenkeel_core::peers::fatal_among;
use evenkeel_core::readiness::{ApplicationHealth, Gap, Gaps};
use evenkeel_core::registration::{CallId, CallSet, Registered};
use evenkeel_core::review::made_up::Mutations;
use evenkeel_runtime::{Handle, Peers};
use kube::Client;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::application::Application;
use super::made_up::{MadeUp, canaries_for};
use super::trial;
use super::trial::Trial;

/// Between two rounds, while they find a gap or calls keep timing out.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The task, and what it goes by.
pub(super) struct Canaries<'a> {
    pub application: &'a Application,
    pub client: &'a Client,
    pub replica: &'a Handle,
    pub registered: watch::Receiver<Arc<Registered>>,
    pub peers: Peers,
}

/// What one round has shown.
#[derive(Default)]
struct Round {
    gaps: Gaps,
    passed: Vec<CallId>,
}

/// Why a round did not end.
enum Stop {
    /// The application was down before it.
    Unreachable,
    /// The application went down after the canary for this call.
    Fatal(CallId),
}

impl Canaries<'_> {
    /// Never ends.
    pub async fn keep_trying(mut self) {
        let (fatal, gaps) = self.try_until_fatal().await;
        self.application.conditions.send_modify(|all| (all.fatal, all.gaps) = (fatal, gaps));
        loop {
            let calls = self.registered.borrow_and_update().calls.clone();
            self.application.conditions.send_modify(|all| all.tried = calls);
            if self.registered.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// Ends when an application has gone down after a canary, with the gap if it was ours.
    async fn try_until_fatal(&mut self) -> (CallSet, Gaps) {
        let mut conditions = self.application.conditions.subscribe();
        let mut made_for = Arc::<Registered>::default();
        let mut made_up = MadeUp::default();
        let mut has_survived = false;
        let mut rounds = 0_u32;
        loop {
            let registered = self.registered.borrow_and_update().clone();
            let has_changed = registered.harmless != made_for.harmless;
            if has_changed || made_up.is_partial {
                let earlier = if has_changed { MadeUp::default() } else { made_up };
                made_up = canaries_for(&registered.harmless, self.client, earlier).await;
                (has_survived, rounds) = (false, 0);
            }
            made_for = registered;
            _ = conditions.wait_for(|it| it.application == Some(ApplicationHealth::Well)).await;
            if !has_survived && !made_up.canaries.is_empty() {
                let fatal = fatal_among(&self.peers.fresh().await);
                if !fatal.is_empty() {
                    return (fatal, Gaps::new());
                }
            }
            let Round { gaps, passed } = match round(self.application, &made_up.canaries).await {
                Ok(round) => round,
                Err(Stop::Fatal(call)) => {
                    tracing::error!("the application went down after a made-up review for {call}");
                    return (CallSet::from_iter([call.clone()]), [(call, Gap::Crash)].into());
                }
                Err(Stop::Unreachable) => {
                    sleep(FIRST_PAUSE).await;
                    continue;
                }
            };
            self.application.conditions.send_modify(|all| {
                all.tried = made_for.calls.clone();
                all.gaps = gaps;
                all.passed = CallSet::from_iter(passed);
            });
            (has_survived, rounds) = (true, rounds.saturating_add(1));
            let ended = Instant::now();
            tokio::select! {
                () = self.await_a_reason(&made_for, doubled(FIRST_PAUSE, rounds, LONGEST_PAUSE)) => {}
                () = sleep(LONGEST_PAUSE), if made_up.is_partial => {}
            }
            if ended.elapsed() > LONGEST_PAUSE * 2 {
                rounds = 0;
            }
        }
    }

    async fn await_a_reason(&mut self, tried: &Registered, pause: Duration) {
        let (application, replica) = (self.application, self.replica);
        let is_due = async {
            sleep(pause).await;
            let standing = replica.verdict().gaps;
            if !application.conditions.borrow().gaps.keys().any(|call| standing.contains(call)) {
                application.in_doubt.notified().await;
            }
        };
        let has_changed =
            |now: &Arc<Registered>| now.harmless != tried.harmless || now.calls != tried.calls;
        tokio::select! {
            () = is_due => {}
            true = async { self.registered.wait_for(has_changed).await.is_ok() } => {}
        }
    }
}

/// One at a time, since the application may have one thread.
async fn round(application: &Application, canaries: &[(CallId, Canary)]) -> Result<Round, Stop> {
    let mut round = Round::default();
    let mut mutations = Mutations::default();
    let mut patience = trial::TIMEOUT;
    let mut last_sent = None;
    for (call, Canary { path, review }) in canaries {
        let whole_path = CallId::Path(path.clone());
        let review = mutations.applied_to(review).filter(|_| !round.gaps.contains_key(&whole_path));
        let Some(review) = review else { continue };
        let canary = Canary { path: path.clone(), review };
        match trial::run(application, &canary, patience).await {
            Trial::Sound(decision) => {
                mutations.note(&canary.review, Some(&decision));
                round.passed.push(call.clone());
            }
            Trial::Flawed(flaw) => {
                mutations.note(&canary.review, None);
                if flaw.scope == Scope::Hang {
                    // Or an application with fifty paths would take minutes to report.
                    patience = trial::TIMEOUT / 10;
                }
                // A path that fails whatever it is sent has no versions to tell apart.
                let call = if flaw.scope == Scope::ThisObject { call.clone() } else { whole_path };
                round.gaps.insert(call, Gap::Canary(canary, flaw));
            }
            Trial::NotSent => {
                return Err(ended_by(application, last_sent).await.unwrap_or(Stop::Unreachable));
            }
            Trial::Fatal => return Err(Stop::Fatal(call.clone())),
        }
        last_sent = Some(call);
    }
    ended_by(application, last_sent).await.map_or(Ok(round), Err)
}

/// An application may answer first, and go down then.
async fn ended_by(application: &Application, last_sent: Option<&CallId>) -> Option<Stop> {
    let call = last_sent?;
    trial::has_gone_down(application).await.then(|| Stop::Fatal(call.clone()))
}
