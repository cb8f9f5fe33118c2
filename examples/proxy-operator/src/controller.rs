//! The controller, which keeps the settings in each labelled namespace.

use std::sync::Arc;
use std::time::Duration;

use evenkeel::k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use evenkeel::kube::api::{ObjectMeta, Patch, PatchParams};
use evenkeel::kube::runtime::controller::{Action, Error};
use evenkeel::kube::runtime::{Controller, watcher};
use evenkeel::kube::{self, Api, Client, ResourceExt};
use futures::StreamExt;

use crate::injector::{CONFIG_MAP, LABEL};

/// How soon a ConfigMap that someone has changed is put right.
const RESYNC: Duration = Duration::from_secs(300);

struct Context {
    client: Client,
    proxy: String,
}

/// Reconciles until it is dropped.
pub async fn run(client: Client, proxy: String) {
    let labelled = watcher::Config::default().labels(&format!("{LABEL}=true"));
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(5));
    Controller::new(Api::<Namespace>::all(client.clone()), labelled)
        .run(reconcile, retry, Arc::new(Context { client, proxy }))
        .for_each(async |outcome| outcome.map(drop).unwrap_or_else(log))
        .await;
}

async fn reconcile(namespace: Arc<Namespace>, context: Arc<Context>) -> kube::Result<Action> {
    if namespace.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let settings = ConfigMap {
        metadata: ObjectMeta { name: Some(CONFIG_MAP.into()), ..Default::default() },
        data: Some([("HTTPS_PROXY".to_owned(), context.proxy.clone())].into()),
        ..Default::default()
    };
    let api = Api::<ConfigMap>::namespaced(context.client.clone(), &namespace.name_any());
    let params = PatchParams::apply("proxy-operator").force();
    api.patch(CONFIG_MAP, &params, &Patch::Apply(settings)).await?;
    Ok(Action::requeue(RESYNC))
}

fn log(error: Error<kube::Error, watcher::Error>) {
    match error {
        // A watch expires now and then, and the watcher lists again by itself.
        Error::QueueError(watcher::Error::WatchError(status)) if status.code == 410 => {}
        error => tracing::warn!("{:#}", anyhow::Error::from(error)),
    }
}
