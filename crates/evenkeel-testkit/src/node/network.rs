//! Names and addresses, and the scripts that wire the machines to one bridge with no way out.

use std::net::Ipv4Addr;

use super::plan::Plan;

pub(super) const CONTROL_PLANE: &str = "control-plane";
pub(super) const CONTROL_PLANE_IP: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);
pub(super) const POD_RANGE: &str = "10.201.0.0/16";

/// As many as have a part of [`POD_RANGE`].
pub(super) const MOST_NODES: u8 = 63;

/// How every Service's address starts.
pub(super) const SERVICE_PREFIX: &str = "10.202.";

/// One machine's place in the network. The control plane's is the first.
#[derive(Debug, Clone)]
pub(super) struct Host {
    pub name: String,
    pub runs_pods: bool,
    /// Whether calls to a Service start here: in the API server, or in a Konnectivity agent.
    pub dials_services: bool,
    index: u8,
}

impl Host {
    pub fn all(plan: &Plan) -> Vec<Self> {
        let control_plane = Self {
            name: if plan.nodes == 0 { "node" } else { CONTROL_PLANE }.into(),
            runs_pods: plan.nodes == 0,
            dials_services: !plan.konnectivity,
            index: 0,
        };
        let node = |index| Self {
            name: format!("node{index}"),
            runs_pods: true,
            dials_services: plan.konnectivity,
            index,
        };
        std::iter::once(control_plane).chain((1..=plan.nodes).map(node)).collect()
    }

    /// Whether it has kube-proxy, and routes to the pods.
    pub fn reaches_pods(&self) -> bool {
        self.runs_pods || self.dials_services
    }

    pub fn is_control_plane(&self) -> bool {
        self.index == 0
    }

    pub fn address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(CONTROL_PLANE_IP.to_bits() + u32::from(self.index))
    }

    pub fn pod_range(&self) -> String {
        format!("10.201.{}.0/22", 4 * self.index)
    }

    /// Sets up its link, a route to the pods of each other node, and a default route to nowhere.
    pub fn script(&self, plan: &Plan) -> String {
        // A bridge with no address of its own takes a port's, and would lose it with that node.
        let bridge = "ip link add name node address 02:00:00:00:00:01 type bridge\n";
        let mut script = String::from(if self.is_control_plane() { bridge } else { "" });
        script += &format!(
            "ip link set lo up
            ip link set node up
            ip address add {}/24 dev node
            ip route add default dev node
            ",
            self.address()
        );
        if !self.runs_pods {
            // This machine's rules are not for what passes between two others.
            script += "filter=/proc/sys/net/bridge/bridge-nf-call-iptables
                if [ -e $filter ]; then echo 0 >$filter; fi
                ";
        }
        if !self.reaches_pods() {
            return script;
        }
        if plan.konnectivity {
            // The API server could not answer a pod at its own address.
            script += &format!(
                "iptables -t nat -A POSTROUTING -s {POD_RANGE} -d {CONTROL_PLANE_IP} -j MASQUERADE\n"
            );
        }
        for other in Self::all(plan).iter().filter(|it| it.runs_pods && it.index != self.index) {
            script += &format!("ip route add {} via {}\n", other.pod_range(), other.address());
        }
        script
    }
}
