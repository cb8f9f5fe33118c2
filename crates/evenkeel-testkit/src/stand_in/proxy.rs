//! Routes connections as kube-proxy does: once each, at random, and never again.

use std::net::Ipv4Addr;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::endpoints::{Endpoint, Endpoints, WEBHOOK_PORT};

pub(super) async fn serve(listener: TcpListener, routed: watch::Receiver<Endpoints>) {
    let mut connections = JoinSet::new();
    while let Ok((mut client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let Some(ip) = choose(&routed.borrow()) else { continue };
        connections.spawn(async move {
            let mut pod = TcpStream::connect((ip, WEBHOOK_PORT)).await?;
            pod.set_nodelay(true)?;
            client.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut pod).await
        });
    }
}

/// A ready pod, or else a terminating one that still passes its probe.
fn choose(endpoints: &Endpoints) -> Option<Ipv4Addr> {
    let any = |eligible: fn(&&Endpoint) -> bool| {
        fastrand::choice(endpoints.values().filter(eligible).map(|e| e.ip).collect::<Vec<_>>())
    };
    any(|endpoint| endpoint.is_ready()).or_else(|| any(|endpoint| endpoint.serving))
}
