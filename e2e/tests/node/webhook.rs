//! One webhook on a cluster of its own, served by the library or by an ordinary application.

use std::time::Duration;

use evenkeel_cluster::load::Sample;
use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::stage::{IMAGE, NAMESPACE};
use evenkeel_e2e::{image, on_node, ordinary, stage, traffic};
use evenkeel_testkit::lab::Node;
use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};

use crate::PROGRAM;
use crate::injected::{evenkeel, inject};

/// It serves, with every default.
pub struct Webhook {
    pub node: Node,
    pub manifests: String,
    pub samples: Vec<Sample>,
}

impl Webhook {
    /// The example, behind an init container that takes `start_time`.
    pub async fn library(node: Node, replicas: u16, start_time: Duration) -> Self {
        node.load_image(IMAGE, PROGRAM.as_ref(), &["widget-operator"]).await.unwrap();
        let install = widget_operator::install(NAMESPACE, IMAGE).replicas(replicas);
        let install = install.edit_pod(move |pod| delay(pod, start_time));
        let manifests = stage::variant(&[]).unwrap().webhooks().manifests(install).unwrap();
        Self::serve(node, manifests.to_string(), traffic::samples()).await
    }

    /// The ordinary application as it ships.
    pub async fn alone(node: Node, install: Install) -> Self {
        node.load_image(ordinary::IMAGE, PROGRAM.as_ref(), &["ordinary"]).await.unwrap();
        Self::serve(node, install.manifests().unwrap(), ordinary::samples()).await
    }

    /// The ordinary application after `evenkeel inject`.
    pub async fn with_sidecar(node: Node, install: Install) -> Self {
        load_both_images(&node).await;
        let manifests = install.injected(&node, &evenkeel()).await.unwrap();
        Self::serve(node, manifests, ordinary::samples()).await
    }

    /// The example, or the ordinary application behind a sidecar, with `--steer`.
    pub async fn steering(node: Node, replicas: u16, has_sidecar: bool) -> Self {
        if has_sidecar {
            let install =
                Install { replicas, start_time: Duration::from_secs(3), ..Install::default() };
            load_both_images(&node).await;
            let manifests = inject(&node, &install.manifests().unwrap(), &["--steer"]).await;
            return Self::serve(node, manifests, ordinary::samples()).await;
        }
        node.load_image(IMAGE, PROGRAM.as_ref(), &["widget-operator"]).await.unwrap();
        let install = widget_operator::install(NAMESPACE, IMAGE).replicas(replicas).steer();
        let manifests = stage::variant(&[]).unwrap().webhooks().manifests(install).unwrap();
        Self::serve(node, manifests.to_string(), traffic::samples()).await
    }

    async fn serve(node: Node, manifests: String, samples: Vec<Sample>) -> Self {
        stage::create_namespace(&node).await.unwrap();
        on_node::roll_out(&node, &manifests).await.unwrap();
        traffic::await_passing(&node, &samples).await.unwrap();
        Self { node, manifests, samples }
    }
}

pub async fn load_both_images(node: &Node) {
    node.load_image(ordinary::IMAGE, PROGRAM.as_ref(), &["ordinary"]).await.unwrap();
    node.import(&image::archive(&evenkeel()).await.unwrap()).await.unwrap();
}

fn delay(pod: &mut PodTemplateSpec, time: Duration) {
    let spec = pod.spec.as_mut().unwrap();
    let operator = spec.containers[0].clone();
    spec.init_containers.get_or_insert_default().push(Container {
        name: "slow-start".into(),
        command: Some(vec!["/evenkeel-e2e".into(), "sleep".into(), time.as_secs().to_string()]),
        image: operator.image,
        resources: operator.resources,
        security_context: operator.security_context,
        ..Container::default()
    });
}
