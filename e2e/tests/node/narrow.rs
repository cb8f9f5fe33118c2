//! The test kit where loopback is only the addresses that it has been given, as on macOS.

use tokio::process::Command;

use crate::PROGRAM;

/// Runs the demo in a network of its own, with these addresses beside `127.0.0.1`.
async fn demo_with(addresses: &str) -> (bool, String) {
    let script = format!(
        "ip link set lo up; ip address delete 127.0.0.1/8 dev lo
        for i in 1 {addresses}; do ip address add 127.0.0.$i/32 dev lo; done
        exec \"$0\" demo"
    );
    let mut sealed = Command::new("unshare");
    let output = sealed.args(["--net", "bash", "-ec", &script, PROGRAM]).output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_demo_says_how_to_add_addresses_and_then_runs_on_those() {
    // Nothing can be fetched in there.
    drop(evenkeel_testkit::TestCluster::start().await.unwrap());
    evenkeel_testkit::lab::Tool::Kubectl.path().await.unwrap();

    let (is_well, printed) = demo_with("").await;
    assert!(!is_well && printed.contains("$(seq 64 254); do sudo ifconfig lo0 alias"), "{printed}");
    let (is_well, printed) = demo_with("$(seq 64 254)").await;
    assert!(is_well, "{printed}");
}
