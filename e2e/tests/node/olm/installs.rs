//! Fresh installs, with a client that writes bad objects throughout.

use std::time::Duration;

use anyhow::ensure;
use evenkeel_e2e::olm::Olm;
use evenkeel_e2e::olm::bundles::CrdConversion::Absent;
use evenkeel_e2e::on_node::{await_count, kubectl};
use evenkeel_e2e::traffic::{self, widget, widgets};
use evenkeel_testkit::lab::{Cluster, until};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::interval;

use super::operator::{Operator, findings};

/// What came of the bad objects.
#[derive(Debug, Default)]
struct Writes {
    /// Those that found the CRD.
    sent: usize,
    barred: usize,
    stored: usize,
}

/// Installs the operator amid 10 bad writes a second. None waits for another, since one that hangs would
/// hide the moment in which the install is open.
async fn install_amid_bad_writes(olm: &Olm, writes: &mut Writes) {
    let mut refusals = JoinSet::new();
    let write = async {
        let mut ticks = interval(Duration::from_millis(100));
        for number in 0..10 * 600 {
            ticks.tick().await;
            let (version, field) = [("v1", "replicas"), ("v1alpha1", "size")][number % 2];
            let bad = widget(version, &format!("bad-{number}"), json!({field: 11}));
            let cluster = Cluster::clone(olm);
            refusals.spawn(async move {
                cluster.send("POST", &widgets(version), &bad).await.err().map(|it| it.to_string())
            });
        }
    };
    let install = async {
        olm.install().await.unwrap();
        traffic::await_serving(olm).await.unwrap();
    };
    tokio::select! {
        () = install => {}
        () = write => panic!("the writes ended before the install did"),
    }
    for refusal in refusals.join_all().await {
        writes.sent += usize::from(refusal.as_ref().is_none_or(|it| !it.contains("404")));
        writes.barred += usize::from(refusal.is_some_and(|it| it.contains("evenkeel barrier")));
    }
    writes.stored += olm.get(&widgets("v1")).await.unwrap()["items"].as_array().unwrap().len();
}

async fn offer(operator: Operator) -> Olm {
    let parent = tempfile::tempdir().unwrap();
    operator.offer(&[operator.bundle(parent.path(), 0, 1)]).await
}

/// Leaves the last of them installed.
async fn ten_installs(olm: &Olm) -> Writes {
    let mut writes = Writes::default();
    install_amid_bad_writes(olm, &mut writes).await;
    for _ in 1..10 {
        olm.uninstall().await.unwrap();
        let is_collected = || async {
            ensure!(
                kubectl(olm, "get deployments,replicasets -o name").await?.is_empty(),
                "not yet"
            );
            Ok(())
        };
        until("nothing would make another pod", is_collected).await.unwrap();
        kubectl(olm, "delete pods --all --grace-period=1").await.unwrap();
        kubectl(olm, "delete crd widgets.example.com").await.unwrap();
        await_count(olm, 0).await.unwrap();
        install_amid_bad_writes(olm, &mut writes).await;
    }
    println!("{writes:?}");
    writes
}

async fn ten_installs_store_no_bad_object(operator: Operator) {
    let writes = ten_installs(&offer(operator).await).await;
    assert!(writes.stored == 0 && writes.barred > 0, "{writes:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_example_stores_no_bad_object() {
    ten_installs_store_no_bad_object(Operator::Example).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_injected_peer_stores_no_bad_object() {
    ten_installs_store_no_bad_object(Operator::Injected(Absent)).await;
}

/// The control.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_peer_alone_stores_bad_objects_and_the_doctor_sees_what_its_bundle_lacks() {
    let olm = offer(Operator::Control(Absent)).await;
    let writes = ten_installs(&olm).await;
    assert!(writes.stored > 0, "{writes:?}");
    let found = findings(&olm).await;
    assert!(found.iter().any(|code| code == "bundle-lacks-conversion"), "{found:?}");
}
