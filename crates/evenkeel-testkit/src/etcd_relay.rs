//! A gRPC relay in front of etcd that can hold back its watches, and nothing else.

use std::net::SocketAddr;

use anyhow::Result;
use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{client, server};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) struct EtcdRelay {
    pub address: SocketAddr,
    held: watch::Sender<bool>,
    _task: JoinSet<()>,
}

impl EtcdRelay {
    pub async fn start(address: SocketAddr, etcd: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let (held, holding) = watch::channel(false);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(relay(stream, etcd, holding.clone()));
            }
        });
        Ok(Self { address, held, _task: task })
    }

    pub fn hold(&self, held: bool) {
        self.held.send_replace(held);
    }
}

async fn relay(downstream: TcpStream, etcd: SocketAddr, held: watch::Receiver<bool>) -> Result<()> {
    let upstream = TcpStream::connect(etcd).await?;
    upstream.set_nodelay(true)?;
    downstream.set_nodelay(true)?;
    let (sender, upstream) =
        client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(upstream)).await?;
    let forward = service_fn(move |request: http::Request<Incoming>| {
        let (mut sender, held) = (sender.clone(), held.clone());
        let is_watch = request.uri().path() == "/etcdserverpb.Watch/Watch";
        let release = move |frame| {
            let mut held = held.clone();
            async move {
                _ = held.wait_for(|&held| !(held && is_watch)).await;
                frame
            }
        };
        async move {
            let response = sender.send_request(request).await?;
            Ok::<_, hyper::Error>(
                response.map(|body| StreamBody::new(BodyStream::new(body).then(release))),
            )
        }
    });
    let builder = server::conn::http2::Builder::new(TokioExecutor::new());
    tokio::try_join!(upstream, builder.serve_connection(TokioIo::new(downstream), forward))?;
    Ok(())
}
