//! Accepts connections, and keeps their number bounded.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet, unconstrained};
use tokio_util::sync::CancellationToken;

use super::connection;
use super::service::Port;
use crate::error::Error;

const BACKLOG: u16 = 4096;
const ACCEPTS_PER_TURN: u64 = 1024;

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

/// The open connections, oldest first.
struct Open {
    port: Arc<Port>,
    tasks: JoinSet<u64>,
    staying: BTreeMap<u64, Staying>,
    leaving: BTreeMap<u64, AbortHandle>,
    accepted: u64,
}

struct Staying {
    part: CancellationToken,
    task: AbortHandle,
}

impl Listener {
    pub fn bind(address: SocketAddr, variable: &'static str) -> Result<Self, Error> {
        let bound = open(address).or_else(|error| {
            let lacks_ipv6 = address.is_ipv6() && error.kind() != io::ErrorKind::AddrInUse;
            match lacks_ipv6 && address.ip().is_unspecified() {
                true => open((Ipv4Addr::UNSPECIFIED, address.port()).into()),
                false => Err(error),
            }
        });
        bound.map_err(|cause| Error::Listen { address, variable, cause })
    }

    /// Serves until `closing`, then parts from every connection and waits for them to end.
    pub async fn serve(self, port: Port, closing: CancellationToken) {
        let mut open = Open {
            port: Arc::new(port),
            tasks: JoinSet::new(),
            staying: BTreeMap::new(),
            leaving: BTreeMap::new(),
            accepted: 0,
        };
        loop {
            let accepted = tokio::select! {
                // On tokio's budget, busy threads would leave the backlog to grow, unanswered.
                accepted = unconstrained(self.socket.accept()) => accepted,
                () = open.reap() => continue,
                () = closing.cancelled() => break,
            };
            match accepted {
                Ok((stream, _)) => {
                    open.admit(stream);
                    if open.accepted.is_multiple_of(ACCEPTS_PER_TURN) {
                        tokio::task::yield_now().await;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Out of file descriptors, most likely.
                Err(error) => {
                    tracing::debug!(%error, "cannot accept a connection, so making room");
                    open.part_from_oldest(open.staying.len() / 8 + 1);
                    _ = tokio::time::timeout(Duration::from_secs(1), open.reap()).await;
                }
            }
        }
        // Closing the socket would reset the connections that wait in its backlog.
        backlog(self.socket).for_each(|stream| open.admit(stream));
        open.part_from_oldest(usize::MAX);
        while open.tasks.join_next().await.is_some() {}
    }
}

impl Open {
    /// At the limit, a new connection pushes out the oldest, which is parted from politely. Refusing
    /// the new one instead would let stalled clients lock the API server out.
    fn admit(&mut self, stream: TcpStream) {
        if self.staying.len() >= self.port.capacity.connections {
            self.part_from_oldest(1);
            // A polite parting waits for the call in hand, which a stalled client never finishes.
            if self.leaving.len() > self.port.capacity.leaving()
                && let Some((_, task)) = self.leaving.pop_first()
            {
                task.abort();
            }
        }
        self.accepted += 1;
        let (id, part) = (self.accepted, CancellationToken::new());
        let served = connection::serve(stream, self.port.clone(), part.clone());
        let task = self.tasks.spawn(served.map(move |()| id));
        self.staying.insert(id, Staying { part, task });
    }

    fn part_from_oldest(&mut self, count: usize) {
        for (id, Staying { part, task }) in
            std::iter::from_fn(|| self.staying.pop_first()).take(count)
        {
            part.cancel();
            self.leaving.insert(id, task);
        }
    }

    /// Waits for a connection to end.
    async fn reap(&mut self) {
        match self.tasks.join_next().await {
            Some(Ok(id)) => _ = (self.staying.remove(&id), self.leaving.remove(&id)),
            Some(Err(error)) if error.is_cancelled() => {}
            Some(Err(error)) => tracing::error!(%error, "a connection's task failed"),
            None => std::future::pending().await,
        }
    }
}

/// Asks the system itself. tokio would stop early, on its budget or on what it last heard.
fn backlog(socket: TcpListener) -> impl Iterator<Item = TcpStream> {
    let socket = socket.into_std();
    let accepted = std::iter::from_fn(move || match socket.as_ref().ok()?.accept() {
        Err(error) if error.kind() != io::ErrorKind::ConnectionAborted => None,
        accepted => Some(accepted),
    });
    accepted.take(BACKLOG.into()).filter_map(|accepted| {
        let (stream, _) = accepted.ok()?;
        stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)).ok()
    })
}

fn open(address: SocketAddr) -> io::Result<Listener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG.into())?;
    let socket = TcpListener::from_std(socket.into())?;
    Ok(Listener { address: socket.local_addr()?, socket })
}
