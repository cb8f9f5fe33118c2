//! Reaches an application on loopback, or else on the pod's own address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::{env, io};

use tokio::net::{TcpStream, UdpSocket};

/// Dials `host`, which is on loopback. An application that listens only on its pod's address is not
/// there, so that is tried next. Either way the connection stays inside the pod's network.
pub(super) async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    match TcpStream::connect((host, port)).await {
        Err(refused) if refused.kind() == io::ErrorKind::ConnectionRefused => {
            let Some(address) = own_address().await else { return Err(refused) };
            TcpStream::connect((address, port)).await
        }
        dialled => dialled,
    }
}

/// The address from which the pod would reach the API server. Nothing is sent to find that out.
async fn own_address() -> Option<IpAddr> {
    let server: IpAddr = env::var("KUBERNETES_SERVICE_HOST").ok()?.parse().ok()?;
    let any: IpAddr = match server {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).await.ok()?;
    socket.connect((server, 443)).await.ok()?;
    Some(socket.local_addr().ok()?.ip())
}
