//! The operator against a real API server.

use anyhow::{Context, Result, ensure};
use evenkeel::k8s_openapi::api::coordination::v1::Lease;
use evenkeel::k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod};
use evenkeel::kube::Api;
use evenkeel::kube::api::PostParams;
use evenkeel_testkit::{Deployment, Replica, TestCluster, until};
use proxy_operator::{Metrics, install, webhooks};
use serde_json::{from_value, json};

const PROXY: &str = "http://proxy.example.com:3128";

async fn create_namespace(cluster: &TestCluster, name: &str) -> Result<()> {
    let metadata = json!({"name": name, "labels": {"example.com/proxy": "true"}});
    let namespace: Namespace = from_value(json!({"metadata": metadata}))?;
    Api::all(cluster.client()).create(&PostParams::default(), &namespace).await?;
    Ok(())
}

/// Creates a Pod, and says whether it got the proxy.
async fn is_injected(cluster: &TestCluster, namespace: &str) -> Result<bool> {
    let spec = json!({"containers": [{"name": "app", "image": "example.com/app:1"}]});
    let pod: Pod = from_value(json!({"metadata": {"generateName": "app-"}, "spec": spec}))?;
    let pods = Api::namespaced(cluster.client(), namespace);
    let stored = pods.create(&PostParams::default(), &pod).await?;
    Ok(json!(stored)["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"] == "proxy")
}

async fn await_injection(cluster: &TestCluster, namespace: &str) -> Result<()> {
    let injected =
        || async { is_injected(cluster, namespace).await?.then_some(()).context("not yet") };
    until("Pods get the proxy", injected).await
}

async fn holder(cluster: &TestCluster) -> Result<Option<String>> {
    let lease = Api::<Lease>::namespaced(cluster.client(), "egress").get("proxy-operator").await?;
    Ok(lease.spec.and_then(|spec| spec.holder_identity))
}

async fn leader(cluster: &TestCluster, operator: &Deployment) -> Result<Replica> {
    let holder = holder(cluster).await?.unwrap_or_default();
    operator.replicas().into_iter().find(|it| it.name() == holder).context("nobody leads")
}

#[tokio::test]
async fn a_pod_goes_in_without_the_proxy_while_the_look_up_fails() -> Result<()> {
    let cluster = TestCluster::start().await?;
    let server = cluster.serve(webhooks().state(Metrics::default())).await?;
    create_namespace(&cluster, "shop").await?;
    assert!(!is_injected(&cluster, "shop").await?);
    assert!(server.metrics().contains(r#"outcome="failed_open"} 1"#));

    let settings: ConfigMap = from_value(json!({"metadata": {"name": "proxy"}}))?;
    Api::namespaced(cluster.client(), "shop").create(&PostParams::default(), &settings).await?;
    assert!(is_injected(&cluster, "shop").await?);
    Ok(())
}

#[tokio::test]
async fn the_leader_gives_up_its_lease_as_its_drain_starts() -> Result<()> {
    let cluster = TestCluster::start().await?;
    // So long that the old leaders are sure to be draining still.
    let install = install("egress", "example.com/proxy-operator:1", PROXY).edit_pod(|pod| {
        let variables =
            pod.spec.iter_mut().flat_map(|spec| &mut spec.containers[0].env).next().unwrap();
        for name in ["EVENKEEL_DRAIN_MINIMUM", "EVENKEEL_DRAIN_DEADLINE"] {
            variables.push(from_value(json!({"name": name, "value": "10m"})).unwrap());
        }
    });
    let operator =
        cluster.deploy(&webhooks(), install, env!("CARGO_BIN_EXE_proxy-operator")).await?;
    let first = until("a replica leads", || leader(&cluster, &operator)).await?;
    for replica in operator.replicas() {
        assert!(!replica.log().contains("WARN"), "{}", replica.log());
    }
    create_namespace(&cluster, "shop").await?;
    await_injection(&cluster, "shop").await?;
    assert_eq!(first.get("/namespaces/shop").await?, r#"["HTTPS_PROXY"]"#);
    assert!(first.get("/readyz?verbose").await?.contains("[+]check/look-up ok"));
    assert!(first.get("/metrics").await?.contains("proxy_leading 1"));

    first.delete();
    let relieved = || async {
        let leader = leader(&cluster, &operator).await?;
        ensure!(leader.name() != first.name(), "it still leads");
        Ok(leader)
    };
    let second = until("the other replica leads", relieved).await?;
    create_namespace(&cluster, "office").await?;
    await_injection(&cluster, "office").await?;

    // Nobody is left to take the lease, so only its holder can free it.
    second.delete();
    let freed = || async {
        ensure!(holder(&cluster).await?.is_none(), "it is held");
        Ok(())
    };
    until("the lease is free", freed).await?;
    let metrics = second.get("/metrics").await?;
    assert!(metrics.contains("proxy_leading 0") && metrics.contains("evenkeel_draining 1"));
    assert!(is_injected(&cluster, "office").await?, "a draining replica still injects");
    Ok(())
}
