//! What a replica asks of the API server.

use evenkeel_e2e::stage::{CRD, SECRET};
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
