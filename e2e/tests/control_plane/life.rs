//! A CRD goes from one version to two and back to one, under writers that use server-side apply.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evenkeel_e2e::gadgets::{self, TARGET, apply, gadget};
use evenkeel_e2e::programs::gadget::Release;
use evenkeel_e2e::stage::Stage;
use evenkeel_testkit::lab::{Cluster, PATIENCE, until};
use serde_json::{Value, json};
use tokio::sync::{RwLock, oneshot, watch};
use tokio::task::JoinHandle;

use crate::{PROGRAM, evenkeel};

const NAMES: [&str; 3] = ["a", "b", "c"];

/// The applies that are under way. They may race, but the winner then waits for the losers. The API
/// server starts a loser again from the top, so one that needs conversions would lose to quicker writers
/// until its timeout.
type Applying = Arc<RwLock<()>>;

/// Applies its own fields to each Gadget in turn, and never retries. Before each write it reads back
/// its last one.
struct Writer {
    stop: oneshot::Sender<()>,
    rounds: watch::Receiver<u32>,
    task: JoinHandle<Result<()>>,
}

impl Writer {
    async fn start(
        cluster: &Cluster,
        applying: &Applying,
        manager: &'static str,
        version: &'static str,
        spec: fn(u32) -> Value,
    ) -> Self {
        let (cluster, (stop, mut stopped), (count, rounds)) =
            (cluster.clone(), oneshot::channel(), watch::channel(0));
        let applying = applying.clone();
        let task = tokio::spawn(async move {
            for round in 1..20_000 {
                for name in NAMES {
                    let stored = cluster.get(&format!("{}/{name}", gadgets::path(version))).await?;
                    ensure!(
                        round == 1 || holds(&stored["spec"], &spec(round - 1)),
                        "{manager} lost a field: {stored}"
                    );
                    let own = applying.read().await;
                    apply(&cluster, manager, &gadget(version, name, spec(round)))
                        .await
                        .context(manager)?;
                    drop(own);
                    drop(applying.write().await);
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                count.send_replace(round);
                if stopped.try_recv().is_ok() {
                    return Ok(());
                }
            }
            anyhow::bail!("{manager} ended before the test did")
        });
        let mut writer = Self { stop, rounds, task };
        writer.goes_on().await;
        writer
    }

    /// Waits for two more rounds.
    async fn goes_on(&mut self) {
        let goal = *self.rounds.borrow() + 2;
        let reached =
            tokio::time::timeout(PATIENCE, self.rounds.wait_for(|round| *round >= goal)).await;
        if reached.unwrap().map(drop).is_err() {
            panic!("{:?}", (&mut self.task).await.unwrap());
        }
    }

    /// Returns its last round.
    async fn stop(mut self) -> u32 {
        self.goes_on().await;
        _ = self.stop.send(());
        self.task.await.unwrap().unwrap();
        *self.rounds.borrow()
    }
}

fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(members)) => members.iter().all(|(key, it)| holds(&whole[key], it)),
        (Value::Array(all), Value::Array(some)) => {
            some.iter().all(|it| all.iter().any(|one| holds(one, it)))
        }
        _ => whole == part,
    }
}

fn sized(n: u32) -> Value {
    json!({"size": n, "ports": [{"name": "web", "port": n}]})
}

fn replicated(n: u32) -> Value {
    json!({"replicas": n, "listeners": [{"name": "web", "number": n}]})
}

fn painted(n: u32) -> Value {
    json!({"color": format!("c{n}"), "listeners": [{"name": "log", "number": n, "protocol": format!("p{n}")}]})
}

fn finished(n: u32) -> Value {
    json!({"finish": format!("f{n}"), "weight": n})
}

async fn upgrade(stage: &Stage, release: Release) {
    stage.apply(gadgets::manifests(release).unwrap()).await.unwrap();
    stage.pods.roll(&gadgets::template(stage, release)).await.unwrap();
}

#[tokio::test]
async fn from_one_version_to_two_and_back_no_call_fails_and_no_field_is_lost() {
    let stage = gadgets::serving(Path::new(PROGRAM), Release::First, 2).await.unwrap();
    for name in NAMES {
        apply(&stage, "scaler", &gadget("v1alpha1", name, sized(0))).await.unwrap();
        apply(&stage, "retired", &gadget("v1alpha1", name, json!({"team": "blue"}))).await.unwrap();
    }
    let applying = Applying::default();
    let mut scaler = Writer::start(&stage, &applying, "scaler", "v1alpha1", sized).await;

    upgrade(&stage, Release::Second).await;
    let mut painter = Writer::start(&stage, &applying, "painter", "v1", painted).await;

    // The new fields are written while only old replicas convert, and then while both kinds do.
    stage.apply(gadgets::manifests(Release::Third).unwrap()).await.unwrap();
    let sample = gadget("v1", "a", finished(0));
    until("the API server knows the field", || apply(&stage, "finisher", &sample)).await.unwrap();
    let stored = stage.get(&(gadgets::path("v1alpha1") + "/a")).await.unwrap();
    assert_eq!(stored["spec"]["weight"], 0, "both versions have it: {stored}");
    let mut finisher = Writer::start(&stage, &applying, "finisher", "v1", finished).await;
    upgrade(&stage, Release::Third).await;

    stage.apply(gadgets::manifests(Release::Fourth).unwrap()).await.unwrap();
    let drop_it = ["migrate", TARGET, "--drop=v1alpha1", "--direct", "--yes"];
    let (code, report) = evenkeel(&stage, &drop_it).await;
    // A writer that has failed would look like one that has moved on, so its own error comes first.
    scaler.goes_on().await;
    assert_eq!((code, &report["outcome"]["activeWriters"]), (1, &json!(["scaler"])), "{report:#}");
    assert_eq!(gadgets::stored_versions(&stage).await.unwrap(), ["v1"]);

    let mut applied = scaler.stop().await;
    let scaler = Writer::start(&stage, &applying, "scaler", "v1", replicated).await;
    let (code, report) = evenkeel(&stage, &drop_it).await;
    assert_eq!((code, &report["canDrop"]), (0, &json!(true)), "{report:#}");

    upgrade(&stage, Release::Last).await;
    tokio::join!(painter.goes_on(), finisher.goes_on());
    let rounds = [scaler.stop().await, painter.stop().await, finisher.stop().await];
    let last = [
        replicated(rounds[0]),
        painted(rounds[1]),
        finished(rounds[2]),
        json!({"contact": {"team": "blue"}}),
    ];
    for name in NAMES {
        let stored = stage.get(&format!("{}/{name}", gadgets::path("v1"))).await.unwrap();
        assert!(last.iter().all(|part| holds(&stored["spec"], part)), "{stored}");
        assert_eq!(stored["metadata"]["annotations"], Value::Null);
    }
    let theft = gadget("v1", "a", json!({"contact": {"team": "red"}}));
    let refusal = apply(&stage, "thief", &theft).await.unwrap_err().to_string();
    assert!(refusal.contains(r#"conflict with "retired": .spec.contact.team"#), "{refusal}");
    applied += rounds.iter().sum::<u32>();
    println!("{} applies and as many reads, and none failed", applied as usize * NAMES.len());
}
