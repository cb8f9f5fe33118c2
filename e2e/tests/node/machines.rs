//! The lab's own faults, on several nodes.

use evenkeel_e2e::on_node::kubectl;
use evenkeel_e2e::stage::{IMAGE, NAMESPACE};
use evenkeel_e2e::{on_node, stage, traffic};
use evenkeel_testkit::lab::{Node, Plan};

use crate::PROGRAM;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_pod_on_one_of_several_nodes_is_reached_until_a_firewall_or_a_power_cut() {
    let node = Node::start_planned(Plan { nodes: 2, ..Plan::default() }).await.unwrap();
    assert_eq!(node.names(), ["node1", "node2"]);
    node.load_image(IMAGE, PROGRAM.as_ref(), &["widget-operator"]).await.unwrap();
    stage::create_namespace(&node).await.unwrap();
    on_node::roll_out(&node, &stage::manifests(&[]).unwrap().to_string()).await.unwrap();
    traffic::await_serving(&node).await.unwrap();

    let pod = on_node::pods(&node).await.unwrap().remove(0);
    let [resident, _] = node.usage(NAMESPACE, &pod, "widget-operator").await.unwrap();
    assert!(resident > 0);
    let place = format!("get pod/{pod} -o jsonpath={{.spec.nodeName}},{{.status.podIP}}");
    let place = kubectl(&node, &place).await.unwrap();
    let (home, address) = place.split_once(',').unwrap();
    let other = node.names().into_iter().find(|name| *name != home).unwrap();
    let dial = format!("busybox nc -w 2 {address} 8081 </dev/null");
    for from in [Node::CONTROL_PLANE, other] {
        node.run_on(from, &dial).await.unwrap();
    }

    let control_plane = node.address_of(Node::CONTROL_PLANE).unwrap();
    node.run_on(home, &format!("iptables -I FORWARD -s {control_plane} -j DROP")).await.unwrap();
    node.run_on(Node::CONTROL_PLANE, &dial).await.unwrap_err();
    node.run_on(other, &dial).await.unwrap();

    node.power_off(home).await.unwrap();
    node.run_on(other, &dial).await.unwrap_err();
    assert_eq!(node.names(), [other]);
    node.run_on(other, &format!("busybox nc -w 2 {control_plane} 6443 </dev/null")).await.unwrap();
    node.get("/api/v1/namespaces/default").await.unwrap();
}
