//! Adds a log shipper and its volume to Pods labelled `example.com/logs=true`.

use evenkeel::{Denial, Hook, Install, Operation, Request, Webhooks};
use k8s_openapi::api::core::v1::{Container, EmptyDirVolumeSource, Pod, Volume, VolumeMount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

const SHIPPER: &str = "log-shipper";
const VOLUME: &str = "shipped-logs";

async fn inject(mut pod: Pod, _: Request<Pod>) -> Result<Pod, Denial> {
    let spec = pod.spec.as_mut().ok_or_else(|| Denial::field("spec", "is required"))?;
    // A Pod may be a copy of an injected one, or come back after another mutator.
    let volumes = spec.volumes.get_or_insert_default();
    if !volumes.iter().any(|volume| volume.name == VOLUME) {
        volumes.push(Volume {
            name: VOLUME.into(),
            empty_dir: Some(EmptyDirVolumeSource::default()),
            ..Default::default()
        });
    }
    if !spec.containers.iter().any(|container| container.name == SHIPPER) {
        spec.containers.push(Container {
            name: SHIPPER.into(),
            image: Some("example.com/log-shipper:1".into()),
            volume_mounts: Some(vec![VolumeMount {
                name: VOLUME.into(),
                mount_path: "/logs".into(),
                ..Default::default()
            }]),
            ..Default::default()
        });
    }
    Ok(pod)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let hook = Hook::new("logs.pods.example.com")
        // An update cannot add a container, so the API server would refuse the patched Pod.
        .operations([Operation::Create])
        .object_selector(LabelSelector {
            match_labels: Some([("example.com/logs".into(), "true".into())].into()),
            ..Default::default()
        })
        .reinvoked();
    let webhooks = Webhooks::new("pod-injector").mutate(hook, inject);

    let args: Vec<String> = std::env::args().skip(1).collect();
    if let [command, namespace, image] = &args[..]
        && command == "manifests"
    {
        print!("{}", webhooks.manifests(Install::in_cluster(namespace, image))?);
        return Ok(());
    }
    tracing_subscriber::fmt::init();
    let client = kube::Client::try_default().await?;
    Ok(webhooks.bind(client).await?.run_until_signal().await?)
}
