//! The shape of a cluster with real pods.

/// What [`Node::start_planned`](super::Node::start_planned) starts.
#[derive(Debug, Clone, Copy)]
pub struct Plan<'a> {
    /// The nodes beside the control plane. With none, the control plane's machine runs the pods.
    pub nodes: u8,
    /// Whether the API server picks endpoints itself. By default `EVENKEEL_AGGREGATOR_ROUTING` says.
    pub aggregator_routing: bool,
    /// Whether the API server reaches the nodes only through Konnectivity, which is built with Go.
    pub konnectivity: bool,
    /// Gives each pod a cgroup, as real nodes do, and keeps all pods on the core with this number.
    /// It is for a cluster with one node.
    pub pod_core: Option<usize>,
    /// More flags for the API server.
    pub api_flags: &'a [&'a str],
    /// Variables for the API server's environment.
    pub api_env: &'a [(&'a str, &'a str)],
}

impl Default for Plan<'_> {
    fn default() -> Self {
        Self {
            nodes: 0,
            aggregator_routing: std::env::var_os("EVENKEEL_AGGREGATOR_ROUTING").is_some(),
            konnectivity: false,
            pod_core: None,
            api_flags: &[],
            api_env: &[],
        }
    }
}
