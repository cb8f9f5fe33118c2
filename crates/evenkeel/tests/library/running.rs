//! A real server with no API server in reach, and a client that shows every byte.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use evenkeel::{Certificates, Gate, Handle, Options, Server, Webhooks};
use evenkeel_core::pki::Root;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::sync::CancellationToken;

pub struct Running {
    pub address: SocketAddr,
    pub health: SocketAddr,
    pub gate: Gate,
    pub handle: Handle,
    pub stop: CancellationToken,
    pub task: JoinHandle<Result<(), evenkeel::Error>>,
    tls: TlsConnector,
    _held: (tempfile::TempDir, TcpSocket),
}

pub struct Connection<S>(pub BufReader<S>);

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

pub fn options() -> Options {
    let any_port = ([127, 0, 0, 1], 0).into();
    Options::default().listen(any_port).health_listen(any_port)
}

/// A client of a loopback port that is bound, so that nothing else gets it, but refuses all calls.
pub fn unreachable_api() -> (kube::Client, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let config =
        kube::Config::new(format!("http://{}", socket.local_addr().unwrap()).parse().unwrap());
    (config.try_into().unwrap(), socket)
}

impl Running {
    pub async fn start(webhooks: Webhooks) -> Self {
        Self::start_with(webhooks, options()).await
    }

    pub async fn start_with(webhooks: Webhooks, options: Options) -> Self {
        Self::prepared(webhooks, options, |server| server).await
    }

    pub async fn prepared(
        webhooks: Webhooks,
        options: Options,
        prepare: impl FnOnce(Server) -> Server,
    ) -> Self {
        let (now, hour) = (jiff::Timestamp::now(), Duration::from_secs(3600));
        let root = Root::generate("test", now, hour).unwrap();
        let chain = root.issue(&["localhost".into()], now, hour).unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("tls.crt"), chain.leaf().to_pem()).unwrap();
        std::fs::write(folder.path().join("tls.key"), chain.key().expose_pem()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(root.certificate().der().to_vec().into()).unwrap();
        let tls = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);

        let (client, socket) = unreachable_api();
        let webhooks = webhooks.certificates(Certificates::from_folder(folder.path()));
        let server = prepare(webhooks.bind_with(client, options).await.unwrap());
        let stop = CancellationToken::new();
        let running = Self {
            address: server.address(),
            health: server.health_address(),
            gate: server.gate("cache \"one\""),
            handle: server.handle(),
            task: tokio::spawn(server.run(stop.clone().cancelled_owned())),
            stop,
            tls: Arc::new(tls.with_no_client_auth()).into(),
            _held: (folder, socket),
        };
        running.shows("/readyz?verbose", "[+]certificate ok").await;
        running
    }

    pub async fn connect(&self) -> Connection<TlsStream<TcpStream>> {
        self.connect_over(&self.tls).await.unwrap()
    }

    pub async fn connect_over(
        &self,
        tls: &TlsConnector,
    ) -> std::io::Result<Connection<TlsStream<TcpStream>>> {
        let tcp = TcpStream::connect(self.address).await?;
        Ok(Connection(BufReader::new(tls.connect("localhost".try_into().unwrap(), tcp).await?)))
    }

    pub async fn connect_plainly(&self) -> Connection<TcpStream> {
        Connection(BufReader::new(TcpStream::connect(self.health).await.unwrap()))
    }

    pub async fn review(&self, path: &str, review: &Value) -> Value {
        let reply = self.connect().await.send("POST", path, &review.to_string()).await;
        assert_eq!(reply.status, 200, "{}", reply.body);
        serde_json::from_str(&reply.body).unwrap()
    }

    /// Waits until a GET on the plain port holds `text`.
    pub async fn shows(&self, path: &str, text: &str) -> Reply {
        let mut last = String::new();
        for _ in 0..3000 {
            let reply = self.connect_plainly().await.send("GET", path, "").await;
            if reply.body.contains(text) {
                return reply;
            }
            last = reply.body;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("{path} never showed {text:?}:\n{last}");
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    pub async fn send(&mut self, method: &str, path: &str, body: &str) -> Reply {
        self.write(&format!(
            "{method} {path} HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        ))
        .await;
        self.read().await
    }

    pub async fn write(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
        self.0.flush().await.unwrap();
    }

    pub async fn read(&mut self) -> Reply {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).await.unwrap(), 0, "closed with no reply");
        }
        let head = head.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.0.read_exact(&mut body).await.unwrap();
        Reply { status: head[9..12].parse().unwrap(), head, body: String::from_utf8(body).unwrap() }
    }
}
