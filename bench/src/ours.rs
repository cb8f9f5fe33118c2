//! The peer's handlers on evenkeel, at the peer's paths. Like the peer, it has no CRD guard.

use std::time::{Duration, Instant};

use evenkeel::{Conversion, Denial, Hook, Lazy, Request, Webhooks};
use k8s_openapi::api::core::v1::{EnvVar, Pod};
use kube::ResourceExt;
use widget_operator::webhooks::{check_replicas, set_defaults, versions};

async fn stamp(mut pod: Pod, _: Request<Pod>) -> Result<Pod, Denial> {
    if pod.labels_mut().insert("checked".into(), "true".into()).is_some_and(|it| it == "true") {
        return Ok(pod);
    }
    for container in pod.spec.iter_mut().flat_map(|spec| &mut spec.containers) {
        let variable =
            EnvVar { name: "CLUSTER".into(), value: Some("bench".into()), value_from: None };
        container.env.get_or_insert_default().push(variable);
    }
    Ok(pod)
}

async fn require_pins(pod: Pod, request: Request<Pod>) -> Result<(), Denial> {
    if request.old_object()?.is_some_and(|old| old.labels().get("app") != pod.labels().get("app")) {
        return Err(Denial::forbidden("a pod cannot change its app"));
    }
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    match containers.find(|it| it.image.as_ref().is_some_and(|image| image.ends_with(":latest"))) {
        Some(loose) => Err(Denial::forbidden(format!("{} must pin its image", loose.name))),
        None => Ok(()),
    }
}

async fn stamp_lazily(mut pod: Lazy, _: Request<Lazy>) -> Result<Lazy, Denial> {
    pod["metadata"]["labels"]["checked"].set("true")?;
    for container in pod["spec"]["containers"].items_mut()? {
        let variable =
            EnvVar { name: "CLUSTER".into(), value: Some("bench".into()), value_from: None };
        container["env"].push(variable)?;
    }
    Ok(pod)
}

async fn require_pins_lazily(pod: Lazy, _: Request<Lazy>) -> Result<(), Denial> {
    for container in pod["spec"]["containers"].items()? {
        if container["image"].get::<String>()?.is_some_and(|image| image.ends_with(":latest")) {
            let name: String = container["name"].get()?.unwrap_or_default();
            return Err(Denial::forbidden(format!("{name} must pin its image")));
        }
    }
    Ok(())
}

/// Keeps a thread busy, so that a client on the same machine can offer ten times what it serves.
async fn toil(_: Pod, _: Request<Pod>) -> Result<(), Denial> {
    let begun = Instant::now();
    while begun.elapsed() < Duration::from_millis(20) {}
    Ok(())
}

/// Serves them until SIGTERM.
#[tokio::main]
pub async fn serve() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let at = |name: &str, path: &str| Hook::new(format!("{name}.example.com")).path(path);
    let lean = |name: &str, path: &str| at(name, path).without_managed_fields();
    let webhooks = Webhooks::new("widget-operator")
        .without_crd_guard()
        .convert(Conversion::from(versions()).path("/convert"))
        .mutate(at("default.widgets", "/mutate-example-com-v1-widget"), set_defaults)
        .validate(at("validate.widgets", "/validate-example-com-v1-widget"), check_replicas)
        .mutate(at("stamp.pods", "/mutate--v1-pod"), stamp)
        .mutate_lazily(at("lazy.stamp.pods", "/lazily/mutate--v1-pod"), stamp_lazily)
        .validate_lazily(at("lazy.pins.pods", "/lazily/validate--v1-pod"), require_pins_lazily)
        .mutate(lean("lean.stamp.pods", "/lean/mutate--v1-pod"), stamp)
        .validate(lean("lean.pins.pods", "/lean/validate--v1-pod"), require_pins)
        .validate(at("toil.pods", "/toil"), toil)
        .validate(at("pins.pods", "/validate--v1-pod"), require_pins);
    let client = kube::Client::try_default().await?;
    Ok(webhooks.bind(client).await?.run_until_signal().await?)
}
