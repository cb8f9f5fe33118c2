//! Real local Kubernetes clusters, for tests, the demo and benchmarks. Linux only.
//!
//! - A [`ControlPlane`] is etcd and API servers on loopback, and needs no root. Replicas are plain
//!   processes behind a [`StandIn`] for the kubelet and kube-proxy.
//! - A [`Node`] adds the real controllers, kubelet, kube-proxy and containerd, sealed in namespaces
//!   of their own. It needs root.
//!
//! Neither reads the user's kubeconfig, dials another machine, or outlives the process that
//! started it, even one that is killed.

mod cluster;
mod control_plane;
mod etcd_relay;
mod node;
mod process;
mod sandbox;
mod servers;
mod stand_in;
mod tools;
mod wait;

pub use cluster::Cluster;
pub use control_plane::ControlPlane;
pub use node::Node;
pub use stand_in::{Pod, SecretVolume, StandIn, Template};
pub use tools::Tool;
pub use wait::{PATIENCE, until};
