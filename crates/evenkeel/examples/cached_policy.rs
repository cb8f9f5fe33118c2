//! Denies writing a ConfigMap in a namespace labelled `example.com/frozen=true`.

use std::sync::Arc;

use evenkeel::{Denial, Install, Request, Webhooks};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, ResourceExt};

async fn check(_: ConfigMap, request: Request<ConfigMap>) -> Result<(), Denial> {
    let name = request.namespace().ok_or_else(|| Denial::failed("no namespace"))?;
    let namespace = match request.cache::<Namespace>().await?.get(&ObjectRef::new(name)) {
        Some(namespace) => namespace,
        // Even a warm cache can lack a namespace that was created a moment ago.
        None => Arc::new(Api::all(request.client()).get(name).await?),
    };
    if namespace.labels().get("example.com/frozen").is_some_and(|value| value == "true") {
        return Err(Denial::forbidden(format!("namespace {name} is frozen")));
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let webhooks = Webhooks::new("cached-policy")
        .cache::<Namespace>()
        .validate("frozen.configmaps.example.com", check);

    let args: Vec<String> = std::env::args().skip(1).collect();
    if let [command, namespace, image] = &args[..]
        && command == "manifests"
    {
        print!("{}", webhooks.manifests(Install::in_cluster(namespace, image))?);
        return Ok(());
    }

    tracing_subscriber::fmt::init();
    Ok(webhooks.bind(Client::try_default().await?).await?.run_until_signal().await?)
}
