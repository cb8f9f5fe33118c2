//! Peers at addresses that only a sealed network may hold.

use evenkeel_e2e::stage;
use evenkeel_e2e::stage::NAME;
use serde_json::json;

use crate::{PROGRAM, install};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn an_endpoint_outside_the_services_first_ip_family_blocks_no_revocation_and_is_not_probed() {
    let node = install(1).await;
    let slice = json!({
        "metadata": {"name": "other-family", "labels": {"kubernetes.io/service-name": NAME}},
        "addressType": "IPv6",
        "ports": [{"name": "webhook", "port": 9443}],
        "endpoints": [{"addresses": ["fd00::1"], "targetRef": {"kind": "Pod", "name": "unreachable"}}],
    });
    let slices = "/apis/discovery.k8s.io/v1/namespaces/widgets/endpointslices";
    node.send("POST", slices, &slice).await.unwrap();
    stage::rotate(&node, PROGRAM.as_ref(), &["--revoke", "--timeout=90s"]).await.unwrap();
    let probe = node.command(PROGRAM).args(["evenkeel", "probe"]).output().await.unwrap();
    assert!(probe.status.success(), "{}", String::from_utf8_lossy(&probe.stdout));
}
