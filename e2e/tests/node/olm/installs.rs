//! Fresh installs, with a client that writes bad objects throughout.

use std::time::Duration;

use evenkeel_e2e::olm::Olm;
use evenkeel_e2e::olm::bundles::CrdConversion::Absent;
use evenkeel_e2e::on_node::{await_count, kubectl};
use evenkeel_e2e::traffic::{self, widget, widgets};
use serde_json::json;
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

/// Installs the operator amid at most 50 bad writes a second.
async fn install_amid_bad_writes(olm: &Olm, writes: &mut Writes) {
    let write = async |writes: &mut Writes| {
        let mut ticks = interval(Duration::from_millis(20));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        for number in 0..50 * 600 {
            ticks.tick().await;
            let (version, field) = [("v1", "replicas"), ("v1alpha1", "size")][number % 2];
            let bad = widget(version, &format!("bad-{number}"), json!({field: 11}));
            let refusal =
                olm.send("POST", &widgets(version), &bad).await.err().map(|it| it.to_string());
            writes.sent += usize::from(refusal.as_ref().is_none_or(|it| !it.contains("404")));
            writes.barred += usize::from(refusal.is_some_and(|it| it.contains("evenkeel barrier")));
        }
    };
    let install = async {
        olm.install().await.unwrap();
        traffic::await_serving(olm).await.unwrap();
    };
    tokio::select! {
        () = install => {}
        () = write(writes) => panic!("the writes ended before the install did"),
    }
    writes.stored += olm.get(&widgets("v1")).await.unwrap()["items"].as_array().unwrap().len();
}

async fn offer(operator: Operator) -> Olm {
    let parent = tempfile::tempdir().unwrap();
    operator.offer(&[operator.bundle(parent.path(), 0, 1)]).await
}

async fn ten_installs_store_no_bad_object(operator: Operator) {
    let olm = offer(operator).await;
    let mut writes = Writes::default();
    for _ in 0..10 {
        install_amid_bad_writes(&olm, &mut writes).await;
        olm.uninstall().await.unwrap();
        kubectl(&olm, "delete crd widgets.example.com").await.unwrap();
        kubectl(&olm, "wait deployment/widget-operator --for=delete --timeout=90s").await.unwrap();
        kubectl(&olm, "delete pods --all --grace-period=1").await.unwrap();
        await_count(&olm, 0).await.unwrap();
    }
    println!("{writes:?}");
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
    let mut writes = Writes::default();
    install_amid_bad_writes(&olm, &mut writes).await;
    println!("{writes:?}");
    assert!(writes.stored > 0, "{writes:?}");
    let found = findings(&olm).await;
    assert!(found.iter().any(|code| code == "bundle-lacks-conversion"), "{found:?}");
}
