//! The webhook, which every replica serves.

use std::time::Duration;

use evenkeel::k8s_openapi::api::core::v1::{ConfigMap, ConfigMapEnvSource, EnvFromSource, Pod};
use evenkeel::k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use evenkeel::kube::Api;
use evenkeel::{Denial, Hook, Operation, Request, Webhooks};

use crate::metrics::Metrics;

/// The label of the namespaces that take part.
pub const LABEL: &str = "example.com/proxy";

/// The ConfigMap with the settings, in each of them.
pub const CONFIG_MAP: &str = "proxy";

/// The declaration. It holds no state yet, so printing the manifests needs none.
pub fn webhooks() -> Webhooks {
    let labelled = [(LABEL.to_owned(), "true".to_owned())].into();
    let hook = Hook::new("proxy.pods.example.com")
        .operations([Operation::Create])
        .namespace_selector(LabelSelector { match_labels: Some(labelled), ..Default::default() })
        .timeout(Duration::from_secs(3))
        .reinvoked()
        .fail_open();
    Webhooks::new("proxy-operator").mutate(hook, inject)
}

async fn inject(mut pod: Pod, request: Request<Pod>) -> Result<Pod, Denial> {
    // A Pod that names a missing ConfigMap would never start. So if this fails, it goes in as it is.
    let namespace = request.namespace().unwrap_or_default();
    Api::<ConfigMap>::namespaced(request.client(), namespace).get_metadata(CONFIG_MAP).await?;

    let settings = EnvFromSource {
        config_map_ref: Some(ConfigMapEnvSource { name: CONFIG_MAP.into(), optional: None }),
        ..Default::default()
    };
    for container in pod.spec.iter_mut().flat_map(|spec| &mut spec.containers) {
        let sources = container.env_from.get_or_insert_default();
        if !sources.contains(&settings) {
            // First, so that the container's own settings win.
            sources.insert(0, settings.clone());
        }
    }
    if !request.dry_run() {
        request.state::<Metrics>()?.injected.inc();
    }
    tracing::info!("gave a Pod the proxy");
    Ok(pod)
}
