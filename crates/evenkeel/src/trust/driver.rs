//! The loop around the planner: read, plan, write, wait.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::pki::{BACKDATE, Chain};
use evenkeel_core::trust::{
    Action, Authority, Now, Observed, Plan, Planner, Policy, Reading, Reason, Standing, TargetId,
};
use futures::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::api::{Api, Object, Patch};
use super::doorbell::Doorbell;
use super::journal::Journal;
use super::outside::Follower;
use super::target::Document;
use super::{Registration, root_secret};
use crate::certificates::Outside;
use crate::replica::{Replica, TrustView};
use crate::server::Presented;

/// How often everything is read again regardless. A watch can stall with no error, and a timer
/// misses a jump of the wall clock.
const RESYNC: Duration = Duration::from_secs(30);

/// How soon a failed read or write is tried again, and how often a folder is looked at.
const RETRY: Duration = Duration::from_secs(1);

/// Keeps this replica trusted, for as long as it runs.
pub(crate) async fn drive(replica: Arc<Replica>, presented: Arc<Presented>) {
    let mut driver = Driver::new(replica.clone(), presented);
    let mut watches = JoinSet::new();
    for object in driver.objects() {
        watches.spawn(driver.doorbell.clone().watch(replica.client.clone(), object));
    }
    let mut resync_at = Instant::now();
    loop {
        if resync_at <= Instant::now() {
            resync_at = Instant::now() + RESYNC;
            driver.objects().iter().for_each(|object| driver.doorbell.ring(object));
        }
        driver.read().await;
        let plan = driver.plan();
        let wake = resync_at.min(Instant::now() + plan.wake_in.unwrap_or(RESYNC).min(RESYNC));
        driver.write(&plan.actions).await;
        driver.wait(wake, plan.wants_census).await;
    }
}

struct Driver {
    replica: Arc<Replica>,
    presented: Arc<Presented>,
    api: Api,
    doorbell: Arc<Doorbell>,
    journal: Journal,
    planner: Planner,
    observed: Observed,
    documents: BTreeMap<TargetId, Document>,
    root: Option<Object>,
    root_revision: Option<String>,
    outside_secret: Option<Object>,
    outside: Follower,
    serving: Option<Chain>,
    failures: BTreeMap<Object, Failure>,
}

/// A write that failed. If the object has changed since, it only lost a race.
struct Failure {
    revision: Option<String>,
    cause: String,
    retry_at: Instant,
}

impl Driver {
    fn new(replica: Arc<Replica>, presented: Arc<Presented>) -> Self {
        let Replica { webhooks, namespace, .. } = &*replica;
        let secret =
            |name: &str| Object::Secret { namespace: namespace.clone(), name: name.to_owned() };
        let unread = |target| (target, Reading::Failed("not read yet".into()));
        Self {
            presented,
            api: Api::new(replica.client.clone()),
            doorbell: Arc::default(),
            journal: Journal::new(replica.clone()),
            planner: Planner::new(Policy {
                owner: format!("{namespace}/{}", webhooks.secret),
                service_host: format!("{}.{namespace}.svc", webhooks.service),
                authority: webhooks.certificates.authority,
                lifetimes: replica.options.lifetimes,
            }),
            observed: Observed {
                secret: Reading::Absent,
                issued: None,
                targets: webhooks.targets().into_iter().map(unread).collect(),
                census: None,
                draining: false,
            },
            documents: BTreeMap::new(),
            root: webhooks.certificates.has_own_root().then(|| secret(&webhooks.secret)),
            root_revision: None,
            outside_secret: webhooks.certificates.outside_secret().map(secret),
            outside: Follower::default(),
            serving: None,
            failures: BTreeMap::new(),
            replica,
        }
    }

    fn objects(&self) -> Vec<Object> {
        let targets = self.observed.targets.keys().cloned().map(Object::Target);
        targets.chain(self.root.clone()).chain(self.outside_secret.clone()).collect()
    }

    /// Reads the targets that changed, and then the Secrets, in the order that the planner needs.
    async fn read(&mut self) {
        let changed = self.doorbell.take_changed();
        let stale = self.observed.targets.iter().filter_map(|(id, reading)| {
            let object = Object::Target(id.clone());
            (changed.contains(&object) || matches!(reading, Reading::Failed(_)))
                .then(|| (id.clone(), object))
        });
        let api = &self.api;
        let readings =
            join_all(stale.map(|(id, object)| async move { (id, api.get(&object).await) }));
        for (id, reading) in readings.await {
            let Replica { webhooks, namespace, .. } = &*self.replica;
            let reading = match reading {
                Reading::Present(object) => {
                    let document = Document::read(&id, &object, webhooks, namespace);
                    let target = document.target.clone();
                    self.documents.insert(id.clone(), document);
                    Reading::Present(target)
                }
                Reading::Absent => {
                    self.documents.remove(&id);
                    Reading::Absent
                }
                Reading::Failed(cause) => Reading::Failed(cause),
            };
            self.observed.targets.insert(id, reading);
        }
        self.read_outside().await;
        if let Some(root) = &self.root {
            let reading = self.api.get(root).await;
            let revision =
                reading.present().and_then(|secret| secret["metadata"]["resourceVersion"].as_str());
            self.root_revision = revision.map(str::to_owned);
            self.observed.secret = root_secret::read(root, &reading);
            self.journal.secret_uid =
                self.observed.secret.present().map(|secret| secret.uid.clone());
        }
        self.observed.census = self.replica.census.borrow().clone();
        self.observed.draining = self.replica.draining.is_cancelled();
    }

    async fn read_outside(&mut self) {
        if let Some(secret) = &self.outside_secret {
            let optional = self.replica.webhooks.certificates.authority == Authority::Adopting;
            self.outside.read_secret(secret, self.api.get(secret).await, optional);
        }
        self.folder_changed().await;
        self.observed.issued = self.outside.issued.clone();
    }

    async fn folder_changed(&mut self) -> bool {
        match &self.replica.webhooks.certificates.outside {
            Some(Outside::Folder(folder)) => self.outside.read_folder(folder).await,
            _ => false,
        }
    }

    /// Plans, and puts into effect all that needs no write.
    fn plan(&mut self) -> Plan {
        let now = Now { wall: self.api.now(), uptime: self.replica.uptime() };
        let mut plan = self.planner.plan(&self.observed, now);
        if let Some(chain) =
            plan.serve.as_ref().filter(|&chain| self.serving.as_ref() != Some(chain))
        {
            let (leaf, expires) = (chain.leaf(), chain.leaf().not_after());
            match self.presented.set(chain) {
                Ok(()) => {
                    tracing::info!(leaf = %leaf.id(), %expires, "serving a new certificate");
                    self.serving = Some(chain.clone());
                }
                Err(error) => {
                    plan.warnings
                        .push(Reason::Failed(format!("cannot serve {}: {error}", leaf.subject())));
                    plan.status.leaf = self.serving.as_ref().map(|chain| chain.leaf().clone());
                }
            }
        }
        // A failure stands only while the same write is due on the same revision.
        let due: BTreeMap<_, _> =
            plan.actions.iter().filter_map(|action| self.subject(action)).collect();
        self.failures.retain(|object, failure| due.get(object) == Some(&failure.revision));
        plan.warnings
            .extend(self.failures.values().map(|failure| Reason::Failed(failure.cause.clone())));
        if self.api.skew() > BACKDATE {
            // In whole minutes, so that the warning reads the same from one pass to the next.
            plan.warnings.push(Reason::ClockSkew(Duration::from_secs(
                (self.api.skew().as_secs() + 30) / 60 * 60,
            )));
        }
        for warning in &plan.warnings {
            self.journal.record(warning, now.wall);
        }
        self.publish(&plan);
        plan
    }

    fn publish(&self, plan: &Plan) {
        let mut problems: BTreeSet<String> = plan.warnings.iter().map(Reason::to_string).collect();
        problems.extend(self.doorbell.problems());
        problems.extend(self.outside.problem.clone());
        if let Reading::Failed(cause) = &self.observed.secret {
            problems.insert(cause.clone());
        }
        let mut status = plan.status.clone();
        status.targets.retain(|id, standing| {
            *standing != Standing::Elsewhere || !self.replica.webhooks.needs_no_entry(id)
        });
        let view = TrustView {
            status,
            problems: Vec::from_iter(problems),
            registration: Registration::new(&self.documents, &self.replica),
        };
        self.replica.trust.send_if_modified(|old| std::mem::replace(old, view) != *old);
    }

    /// The object that `action` writes, and the revision that the write is conditional on.
    fn subject(&self, action: &Action) -> Option<(Object, Option<String>)> {
        match action {
            Action::WriteSecret { .. } => Some((self.root.clone()?, self.root_revision.clone())),
            Action::WriteBundles { target, .. } => {
                let revision = self.documents.get(target)?.target.revision.clone();
                Some((Object::Target(target.clone()), Some(revision)))
            }
        }
    }

    fn patch<'a>(&self, object: &Object, action: &'a Action) -> Option<(Patch, &'a Reason)> {
        match action {
            Action::WriteSecret { record, reason } => Some((
                root_secret::patch(object, self.root_revision.as_deref(), record, reason),
                reason,
            )),
            Action::WriteBundles { target, bundles, reason } => {
                Some((self.documents.get(target)?.patch(bundles), reason))
            }
        }
    }

    async fn write(&mut self, actions: &[Action]) {
        let this = &*self;
        let writes = actions.iter().filter_map(|action| {
            let (object, revision) = this.subject(action)?;
            if this.failures.get(&object).is_some_and(|failure| Instant::now() < failure.retry_at) {
                return None;
            }
            let (patch, reason) = this.patch(&object, action)?;
            Some(async move {
                (
                    this.api.patch(&object, revision.as_deref(), patch).await,
                    object,
                    revision,
                    reason,
                )
            })
        });
        for (result, object, revision, reason) in join_all(writes).await {
            self.doorbell.ring(&object);
            match result {
                Ok(()) => {
                    self.failures.remove(&object);
                    self.journal.record(reason, self.api.now());
                }
                Err(cause) => {
                    self.failures.insert(
                        object,
                        Failure { revision, cause, retry_at: Instant::now() + RETRY },
                    );
                }
            }
        }
    }

    async fn wait(&mut self, mut wake: Instant, wants_census: bool) {
        let unread = matches!(self.observed.secret, Reading::Failed(_))
            || self.observed.targets.values().any(|reading| matches!(reading, Reading::Failed(_)));
        if unread || !self.failures.is_empty() || self.outside.problem.is_some() {
            wake = wake.min(Instant::now() + RETRY);
        }
        let mut census = self.replica.census.subscribe();
        if wants_census {
            self.replica.census_wanted.notify_one();
        }
        loop {
            tokio::select! {
                () = self.doorbell.rung() => return,
                () = sleep_until(wake) => return,
                _ = census.changed(), if wants_census => return,
                () = sleep(RETRY) => {}
            }
            if self.folder_changed().await {
                return;
            }
        }
    }
}
