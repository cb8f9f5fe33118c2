//! Tests [evenkeel] webhooks against a real kube-apiserver, with no cluster.
//!
//! ```no_run
//! use evenkeel::k8s_openapi::api::core::v1::ConfigMap;
//! use evenkeel::kube::Api;
//! use evenkeel::{Denial, Webhooks};
//! use evenkeel_testkit::TestCluster;
//!
//! # async fn test() -> anyhow::Result<()> {
//! let refuse = async |_: ConfigMap, _| Err(Denial::forbidden("not today"));
//! let cluster = TestCluster::start().await?;
//! cluster.serve(Webhooks::new("policy").validate("maps.example.com", refuse)).await?;
//!
//! let mut map = ConfigMap::default();
//! map.metadata.name = Some("settings".into());
//! let created = Api::default_namespaced(cluster.client()).create(&Default::default(), &map).await;
//! assert!(created.unwrap_err().to_string().contains("not today"));
//! # Ok(())
//! # }
//! ```
//!
//! etcd and kube-apiserver come from the folder in `KUBEBUILDER_ASSETS`, or from `PATH`. What is missing
//! is fetched once into `~/.cache/evenkeel`: from conda-forge on x86-64 Linux, and elsewhere from the envtest
//! releases, or their copy at `EVENKEEL_ENVTEST_MIRROR`. A cluster never reads your kubeconfig, and ends with
//! the process that started it, even one that is killed.
//!
//! Linux needs no root. macOS needs more loopback addresses, and the first test says how to add them.

mod cluster;
mod control_plane;
mod etcd_relay;
mod loopback;
mod node;
mod process;
mod sandbox;
mod servers;
mod stand_in;
mod test_cluster;
mod tools;
mod wait;

pub use test_cluster::{Deployment, Replica, TestCluster};
pub use wait::until;

/// For evenkeel's own tests, demo and benchmarks. It is no stable interface.
///
/// - A `ControlPlane` is etcd and API servers on loopback. Replicas are plain processes behind a
///   `StandIn` for the kubelet and kube-proxy.
/// - A `Node` adds the real controllers, kubelet, kube-proxy and containerd, sealed in namespaces of
///   their own, on one machine or several. It needs root.
#[doc(hidden)]
pub mod lab {
    pub use crate::cluster::Cluster;
    pub use crate::control_plane::ControlPlane;
    pub use crate::node::{Node, Plan, libraries_of};
    pub use crate::stand_in::{Pod, SecretVolume, StandIn, Template};
    pub use crate::tools::Tool;
    pub use crate::wait::{PATIENCE, until};
}
