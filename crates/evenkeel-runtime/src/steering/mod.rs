//! Carries out what [steering](evenkeel_core::steering) decides, for each of a replica's Services.

mod marks;
mod slices;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use evenkeel_core::spec::Spec;
use evenkeel_core::steering::{Pilot, Plan, Steering, neighbours};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::Client;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use self::slices::{Seen, Slices, Standing};
use crate::api;
use crate::handle::Handle;
use crate::settings::Settings;

const KNOCK_PERIOD: Duration = Duration::from_millis(200);
const KNOCK_TIMEOUT: Duration = Duration::from_millis(500);

/// After a write that failed for another reason than a peer's write.
const PAUSE: Duration = Duration::from_secs(1);

/// The task for one Service.
struct Steerer {
    slices: Slices,
    replica: Handle,
    /// Only one task in a pod does, so that all go by one roster.
    judges_peers: bool,
    pilot: Pilot,
    started: Instant,
    /// The revision of the shared slice that the last write replaced, which the watch may still show.
    replaced: Option<String>,
    last_problem: String,
}

/// Starts the tasks, if the replica is to steer. It listens on `port`.
pub fn spawn(
    tasks: &mut JoinSet<()>,
    spec: &Spec,
    settings: &Settings,
    client: &Client,
    port: u16,
    replica: &Handle,
) {
    let services = spec.services().iter().filter(|_| settings.steering != Steering::Off);
    for (index, service) in services.enumerate() {
        let slices = Slices {
            client: client.clone(),
            namespace: settings.namespace_for(client).into(),
            service: service.clone(),
            shared: spec.steered_slice(service),
            own_name: settings.pod_name.clone(),
            own_port: port,
        };
        let (seen, news) = watch::channel(Seen::default());
        tasks.spawn(slices.clone().follow(seen));
        let steerer = Steerer {
            slices,
            replica: replica.clone(),
            judges_peers: index == 0 && settings.steering == Steering::Full,
            pilot: Pilot::default(),
            started: Instant::now(),
            replaced: None,
            last_problem: String::new(),
        };
        tasks.spawn(steerer.run(news));
    }
}

impl Steerer {
    /// Never ends.
    async fn run(mut self, mut news: watch::Receiver<Seen>) {
        let (mut knocks, mut ticks) = (FuturesUnordered::new(), interval(KNOCK_PERIOD));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut standing = None;
        loop {
            tokio::select! {
                Ok(()) = news.changed() => standing = self.slices.standing(&news.borrow_and_update()),
                Some((peer, is_answered)) = knocks.next() => {
                    let peer: String = peer;
                    self.pilot.note_knock(&peer, is_answered);
                }
                _ = ticks.tick() => {
                    let to_knock = standing.iter().filter(|_| self.judges_peers).flat_map(to_knock);
                    knocks.extend(to_knock.map(|(peer, address)| knock(peer, address)));
                }
            }
            if let Some(standing) = &standing {
                self.act(standing).await;
            }
        }
    }

    async fn act(&mut self, standing: &Standing) {
        let Standing { us, members, roster, revision, .. } = standing;
        if revision.is_some() && *revision == self.replaced {
            return;
        }
        let (is_ready, now) = (self.replica.is_ready(), self.started.elapsed());
        let plan = self.pilot.plan(us, is_ready, members, roster, now);
        let has_work = plan.roster != *roster || !plan.to_mark.is_empty() || revision.is_none();
        if !has_work {
            return;
        }
        match self.carry_out(standing, plan).await {
            Ok(()) => self.last_problem.clear(),
            Err(kube::Error::Api(status)) if status.code == 409 => self.replaced = revision.clone(),
            Err(error) => {
                let problem = api::describe(&error);
                if problem != self.last_problem {
                    tracing::warn!("cannot steer service {}: {problem}", self.slices.service);
                }
                self.last_problem = problem;
                sleep(PAUSE).await;
            }
        }
    }

    async fn carry_out(&mut self, standing: &Standing, plan: Plan) -> kube::Result<()> {
        if standing.revision.is_none() {
            return self.slices.create(standing).await;
        }
        // Also when it changes nothing, the write shows that nobody has put this replica out.
        if self.slices.replace(standing, &plan.roster).await? != standing.revision {
            self.replaced = standing.revision.clone();
        }
        self.pilot.note_roster(&plan.roster, self.started.elapsed());
        let Slices { client, namespace, own_name, .. } = &self.slices;
        for (uid, pod) in plan.to_mark.iter().filter_map(|uid| standing.pods.get_key_value(uid)) {
            marks::mark_unready(client, namespace, &pod.peer.name, uid, own_name).await?;
            self.pilot.note_mark(uid);
        }
        Ok(())
    }
}

fn to_knock(standing: &Standing) -> BTreeMap<String, SocketAddr> {
    let address = |peer: &str| Some((peer.to_owned(), standing.pods.get(peer)?.address?));
    neighbours(&standing.us, &standing.members).into_iter().filter_map(address).collect()
}

/// Whether the peer's kernel answers, which it does however busy the peer is. A refusal is an answer
/// too: the node is up, and its kubelet will see to the pod.
async fn knock(peer: String, address: SocketAddr) -> (String, bool) {
    let is_answered = match timeout(KNOCK_TIMEOUT, TcpStream::connect(address)).await {
        Ok(Ok(_)) => true,
        Ok(Err(error)) => error.kind() == io::ErrorKind::ConnectionRefused,
        Err(_) => false,
    };
    (peer, is_answered)
}
