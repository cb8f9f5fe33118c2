//! What kube-proxy has made of the Services, where the API server's calls are dialled.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use tokio::time::timeout;

use super::Node;
use super::machine::Machine;
use super::network::{CONTROL_PLANE_IP, SERVICE_PREFIX};
use crate::wait::{PATIENCE, until};

impl Node {
    /// Waits until kube-proxy routes a Service, without dialling it.
    ///
    /// On a Service's first endpoint kube-proxy stops refusing it a moment before it routes it. A
    /// dial in between is tracked as one to leave alone, and for two minutes so is any other that
    /// happens to get the same source port.
    pub async fn await_route(&self, namespace: &str, service: &str) -> Result<()> {
        // The comments on the rules for a port with a name, and for one without.
        let comments = [':', ' '].map(|next| format!("\"{namespace}/{service}{next}"));
        let routed = || async {
            for machine in self.dialers() {
                let rules = machine.run("iptables-save", "--table=nat").await?;
                ensure!(comments.iter().any(|comment| rules.contains(comment)), "it has no rule");
            }
            Ok(())
        };
        until(&format!("kube-proxy routes service {namespace}/{service}"), routed).await
    }

    /// The dials that the kernel still tracks as unanswered, and that no Service's rule met.
    pub async fn unrouted_dials(&self) -> Result<Vec<String>> {
        let list = "--dump --proto=tcp --state=SYN_SENT";
        let mut entries = String::new();
        for machine in self.dialers() {
            entries += &machine.run("conntrack", list).await?;
        }
        Ok(entries.lines().filter(|entry| is_unrouted(entry)).map(str::to_owned).collect())
    }

    /// Opens a connection from a port of the control plane, as the API server would, and closes it.
    pub async fn dial(&self, from_port: u16, to: SocketAddr) -> Result<()> {
        let socket = self.control_plane().namespaces.socket()?;
        socket.bind((CONTROL_PLANE_IP, from_port).into())?;
        timeout(PATIENCE, socket.connect(to)).await??;
        Ok(())
    }

    fn dialers(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.host.dials_services && machine.is_on())
    }
}

/// An entry gives the dial's addresses, then the reply's. Only a routed one expects a pod to reply.
fn is_unrouted(entry: &str) -> bool {
    let reply_from = entry.split(' ').filter_map(|word| word.strip_prefix("src=")).nth(1);
    reply_from.is_some_and(|address| address.starts_with(SERVICE_PREFIX))
}
