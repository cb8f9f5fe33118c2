//! Keeps a node's drain from evicting a pod in the middle of its work.

use evenkeel::{Denial, Request};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::Eviction;
use kube::{Api, ResourceExt};

/// A pod has this annotation for as long as it is busy.
const BUSY: &str = "policy.example.com/busy";

/// Has the client try again while the pod is busy.
pub async fn guard(eviction: Eviction, request: Request<Eviction>) -> Result<(), Denial> {
    let pods = Api::<Pod>::namespaced(request.client(), request.namespace().unwrap_or_default());
    let name = eviction.name_any();
    if pods.get_opt(&name).await?.is_some_and(|pod| pod.annotations().contains_key(BUSY)) {
        return Err(Denial::retry_later(format!("{name} is busy, by its annotation {BUSY}")));
    }
    Ok(())
}
