//! The loss that kube-proxy can cause long after an install, and that no test's set-up may invite.

use std::net::SocketAddr;

use evenkeel_e2e::on_node::kubectl;
use evenkeel_e2e::stage::NAMESPACE;

use crate::install;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_port_that_dials_a_service_before_it_is_routed_stays_cut_off() {
    let node = install(1).await;
    assert_eq!(node.unrouted_dials().await.unwrap(), [""; 0]);

    // Below the ports and the addresses that are handed out, so nothing else has them.
    let [too_early, in_time] = [20_000, 20_001];
    let service = SocketAddr::from(([10, 202, 0, 99], 9443));
    node.dial(too_early, service).await.unwrap_err();
    let expose = "expose deployment/widget-operator --name=late --port=9443";
    kubectl(&node, &format!("{expose} --cluster-ip={}", service.ip())).await.unwrap();
    node.await_route(NAMESPACE, "late").await.unwrap();

    node.dial(in_time, service).await.unwrap();
    let error = node.dial(too_early, service).await.unwrap_err().to_string();
    assert!(error.contains("No route to host"), "{error}");
    assert_eq!(node.unrouted_dials().await.unwrap().len(), 1);
}
