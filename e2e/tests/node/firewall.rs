//! A firewall that admits the API server only to the application's port.

use anyhow::ensure;
use evenkeel_e2e::on_node::{await_rollout, kubectl, pods};
use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::programs::ordinary::PORT;
use evenkeel_e2e::traffic::{self, steady};
use evenkeel_testkit::lab::{Node, Plan, until};

use crate::assert_lossless_with;
use crate::injected::inject;
use crate::webhook::{Webhook, load_both_images};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn with_check_route_the_rollout_waits_until_the_sidecars_port_is_open() {
    let node = Node::start_planned(Plan { nodes: 1, ..Plan::default() }).await.unwrap();
    load_both_images(&node).await;
    let Webhook { node, manifests, samples } = Webhook::alone(node, Install::default()).await;
    let from = node.address_of(Node::CONTROL_PLANE).unwrap();
    let rule = format!("FORWARD -s {from} -p tcp --syn ! --dport {PORT} -j DROP");
    node.run_on("node1", &format!("iptables -I {rule}")).await.unwrap();

    let injected = inject(&node, &manifests, &["--check-route"]).await;
    let stalls = || async {
        let mut logs = String::new();
        for pod in pods(&node).await? {
            logs += &kubectl(&node, &format!("logs {pod} -c evenkeel")).await.unwrap_or_default();
        }
        assert!(!logs.contains(" Ready\n"), "{logs}");
        let held =
            |line: &str| line.contains("does not reach port") && line.contains("serves meanwhile");
        ensure!(logs.lines().any(|line| held(line) && line.contains("in time")), "{logs}");
        Ok(())
    };
    let rollout = async {
        node.apply(&injected).await?;
        until("the new pod says why it waits", stalls).await
    };
    assert_lossless_with(&node, &samples, steady(), rollout).await;

    node.run_on("node1", &format!("iptables -D {rule}")).await.unwrap();
    await_rollout(&node).await.unwrap();
    traffic::await_passing(&node, &samples).await.unwrap();
}
