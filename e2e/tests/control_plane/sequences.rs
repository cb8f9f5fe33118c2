//! The model's sequences of creates, edits, applies and forgeries, with a real API server as the judge.

use std::path::Path;

use anyhow::Result;
use evenkeel_e2e::repeats;
use evenkeel_e2e::stage::{IMAGE, NAME, NAMESPACE, Stage};
use evenkeel_model::{Dropped, Server, Version, sequence, webhooks};
use evenkeel_testkit::lab::{Cluster, until};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::PROGRAM;

struct Real<'a> {
    cluster: &'a Cluster,
    name: String,
}

pub fn routes(version: Version) -> String {
    format!("/apis/example.com/{}/namespaces/default/routes", version.name())
}

impl Real<'_> {
    fn path(&self, version: Version) -> String {
        format!("{}/{}", routes(version), self.name)
    }
}

impl Server for Real<'_> {
    async fn create(&mut self, version: Version, object: Value) -> Result<()> {
        let path = routes(version) + "?fieldManager=creator";
        self.cluster.send("POST", &path, &object).await.map(drop)
    }

    async fn get(&mut self, version: Version) -> Result<Value> {
        self.cluster.get(&self.path(version)).await
    }

    async fn replace(&mut self, version: Version, object: Value) -> Result<()> {
        let path = self.path(version) + "?fieldManager=editor";
        self.cluster.send("PUT", &path, &object).await.map(drop)
    }

    async fn replace_status(&mut self, object: Value) -> Result<()> {
        let path = self.path(Version::V1) + "/status?fieldManager=controller";
        self.cluster.send("PUT", &path, &object).await.map(drop)
    }

    async fn apply(&mut self, version: Version, object: Value, _: &Dropped) -> Result<()> {
        let request = http::Request::patch(self.path(version) + "?fieldManager=applier&force=true")
            .header("content-type", "application/apply-patch+yaml")
            .body(object.to_string().into_bytes())?;
        self.cluster.client().request::<Value>(request).await?;
        Ok(())
    }
}

pub async fn serving_routes(storage: Version) -> Stage {
    let install = evenkeel::Install::in_cluster(NAMESPACE, IMAGE);
    let manifests = webhooks(NAME, storage.name()).manifests(install).unwrap();
    let stage = Stage::new(Path::new(PROGRAM), manifests).await.unwrap();
    stage.pods.start_ready(&stage.template(&["routes", storage.name()]), 1).await.unwrap();
    let other = if storage == Version::V1 { Version::Alpha } else { Version::V1 };
    let sample = json!({
        "apiVersion": format!("example.com/{}", other.name()),
        "kind": "Route",
        "metadata": {"name": "sample"},
        "spec": {"replicas": 1, "size": 1},
    });
    let path = routes(other) + "?dryRun=All";
    until("it converts", || stage.send("POST", &path, &sample)).await.unwrap();
    stage
}

async fn run(storage: Version) {
    let stage = serving_routes(storage).await;
    let count = repeats(70, 150) as u64;
    let first = storage as u64 * count;
    let lives = futures::stream::iter(first..first + count).map(async |seed| {
        sequence(&mut Real { cluster: &stage, name: format!("r{seed}") }, seed).await
    });
    lives.buffer_unordered(4).try_collect::<()>().await.unwrap();
    for version in Version::ALL {
        let list = stage.get(&(routes(version) + "?limit=1000")).await.unwrap();
        assert_eq!(list["items"].as_array().unwrap().len() as u64, count);
    }
}

#[tokio::test]
async fn nothing_is_lost_moved_or_forged_while_the_hub_is_stored() {
    run(Version::V1).await;
}

#[tokio::test]
async fn nothing_is_lost_moved_or_forged_while_the_oldest_version_is_stored() {
    run(Version::Alpha).await;
}

#[tokio::test]
async fn nothing_is_lost_moved_or_forged_while_the_middle_version_is_stored() {
    run(Version::Beta).await;
}
