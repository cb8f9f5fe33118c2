//! What a replica asks of the API server.

use std::time::Instant;

use evenkeel_e2e::stage::{CRD, SECRET};
use evenkeel_testkit::until;
use serde_json::json;

use crate::installed;

#[tokio::test]
async fn a_crd_is_fetched_whole_only_when_someone_else_has_changed_it() {
    const SIZE: usize = 700_000;
    let stage = installed(&[]).await;
    let description = "/spec/versions/0/schema/openAPIV3Schema/description";
    let pad = json!([{"op": "add", "path": description, "value": "x".repeat(SIZE)}]);
    stage.send("PATCH", CRD, &pad).await.unwrap();
    let fetched = async || {
        let series =
            r#"resource="customresourcedefinitions",scope="resource",subresource="",verb="GET""#;
        stage.metric("apiserver_response_sizes_sum", series).await.unwrap() as usize / SIZE
    };
    let before = fetched().await;
    let pod = stage.serve(&stage.example(), 1).await.unwrap().remove(0);
    assert_eq!(fetched().await - before, 1);

    stage.send("DELETE", SECRET, &json!({})).await.unwrap();
    // The CRD is then written twice, and each write comes back on the watch.
    let removals = r#"reason="RootRemoved"} 3"#;
    pod.shows("/metrics", removals).await.unwrap();
    assert_eq!(fetched().await - before, 1);
}

#[tokio::test]
async fn refused_requests_slow_down_and_the_replica_still_recovers() {
    let stage = installed(&[]).await;
    stage.kubectl(&["delete", "rolebindings", "--all", "-n=widgets"]).await.unwrap();
    let binding = "clusterrolebinding/evenkeel:widgets:widget-operator";
    stage.kubectl(&["delete", binding]).await.unwrap();
    let refusals = || stage.metric("authorization_attempts_total", "no-opinion");
    let (before, begun) = (refusals().await.unwrap(), Instant::now());
    let pod = stage.pods.start(&stage.variant(&[]), 1).await.unwrap().remove(0);
    let complains = || async {
        anyhow::ensure!(pod.log().contains("NotReady"), "it has not");
        Ok(())
    };
    until("it says that its start is overdue", complains).await.unwrap();

    // Each kind of request has one try at once, and the pauses then grow to 5 s.
    let (refused, most) = (refusals().await.unwrap() - before, 25 + begun.elapsed().as_secs() / 5);
    assert!(refused > 0.0 && refused <= most as f64, "{refused} were refused, not {most}");
    stage.apply(evenkeel_e2e::stage::manifests(&[]).unwrap()).await.unwrap();
    pod.ready().await.unwrap();
}
