//! Denies writing a ConfigMap in a namespace labelled `example.com/frozen=true`.

use std::sync::Arc;

use evenkeel::{Denial, Hook, Install, Request, Webhooks};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, ResourceExt};

const CACHE: &str = "namespace cache";

async fn check(request: Request<ConfigMap>, cache: Store<Namespace>) -> Result<(), Denial> {
    let name = request.namespace().ok_or_else(|| Denial::failed("no namespace"))?;
    let namespace = match cache.get(&ObjectRef::new(name)) {
        Some(namespace) => namespace,
        // Even a warm cache can lack a namespace that was created a moment ago.
        None => Arc::new(Api::all(request.client()).get(name).await.map_err(Denial::failed)?),
    };
    if namespace.labels().get("example.com/frozen").is_some_and(|value| value == "true") {
        return Err(Denial::forbidden(format!("namespace {name} is frozen")));
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (cache, writer) = reflector::store();
    let reader = cache.clone();
    // The gate alone is waived in a cold start. `needs` holds the calls too.
    let hook = Hook::new("frozen.configmaps.example.com").needs(CACHE);
    let webhooks = Webhooks::new("cached-policy")
        .validate(hook, move |_, request| check(request, reader.clone()));

    let args: Vec<String> = std::env::args().skip(1).collect();
    if let [command, namespace, image] = &args[..]
        && command == "manifests"
    {
        let install = Install::in_cluster(namespace, image).cluster_rule(PolicyRule {
            api_groups: Some(vec![String::new()]),
            resources: Some(vec!["namespaces".into()]),
            verbs: ["get", "list", "watch"].map(String::from).into(),
            ..Default::default()
        });
        print!("{}", webhooks.manifests(install)?);
        return Ok(());
    }

    tracing_subscriber::fmt::init();
    let client = Client::try_default().await?;
    let api = Api::<Namespace>::all(client.clone());
    let server = webhooks.bind(client).await?;
    let gate = server.gate(CACHE);
    tokio::spawn(async move {
        if cache.wait_until_ready().await.is_ok() {
            gate.open();
        }
    });
    let watch = watcher(api, watcher::Config::default())
        .default_backoff()
        .reflect(writer)
        .for_each(async |event| {
            if let Err(error) = event {
                eprintln!("cannot watch namespaces: {error}");
            }
        });
    // The watch must outlast the drain, and a cache that has stopped must not go on judging.
    tokio::select! {
        served = server.run_until_signal() => Ok(served?),
        () = watch => anyhow::bail!("the namespace watch ended"),
    }
}
