//! Opens a connection: directly, through a proxy, or by port-forward.

use std::io;
use std::net::IpAddr;

use bytes::Bytes;
use evenkeel_diagnose::{Layer, Symptom};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use http_body_util::Empty;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, timeout_at};

use crate::api::api_error;

/// How to reach a server.
pub(super) enum Way {
    Host { host: String, port: u16 },
    Proxy { proxy: http::Uri, credentials: Option<HeaderValue>, authority: String },
    Pod { namespace: String, name: String, port: u16 },
}

/// Why a probe stopped.
pub(super) struct Stop {
    /// `None` if the probe failed, and not the webhook.
    pub layer: Option<Layer>,
    pub symptom: Symptom,
    pub cause: String,
}

impl Stop {
    pub fn at(layer: Layer, cause: String) -> Self {
        Self { layer: Some(layer), symptom: Symptom::Plain, cause }
    }

    pub fn showing(self, symptom: Symptom) -> Self {
        Self { symptom, ..self }
    }

    pub fn on_our_side(cause: String) -> Self {
        Self { layer: None, symptom: Symptom::Plain, cause }
    }
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// An open connection.
pub(super) struct Dialled {
    pub stream: Box<dyn Stream>,
    /// A port-forward opens at once, and only later says that the pod refused it.
    pub refusal: BoxFuture<'static, Option<String>>,
}

impl Way {
    /// The way to a URL's host, as the proxy variables have it. Like Go, it never proxies loopback.
    pub fn to(host: &str, port: u16) -> Self {
        let authority =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let is_here = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let uri = format!("https://{authority}").parse().ok().filter(|_| !is_here);
        match uri.and_then(|uri| Matcher::from_env().intercept(&uri)) {
            Some(via) => Self::Proxy {
                proxy: via.uri().clone(),
                credentials: via.basic_auth().cloned(),
                authority,
            },
            None => Self::Host { host: host.into(), port },
        }
    }

    pub async fn dial(&self, client: Option<&Client>, deadline: Instant) -> Result<Dialled, Stop> {
        let stream: Box<dyn Stream> = match self {
            Self::Host { host, port } => Box::new(connect(host, *port, deadline).await?),
            Self::Proxy { proxy, credentials, authority } => {
                if proxy.scheme_str() != Some("http") {
                    let cause =
                        "only an http:// proxy is supported: change HTTPS_PROXY, or set NO_PROXY";
                    return Err(Stop::on_our_side(cause.into()));
                }
                let host = proxy.host().unwrap_or_default().trim_matches(['[', ']']);
                let stream = connect(host, proxy.port_u16().unwrap_or(80), deadline).await;
                let stream = stream
                    .map_err(|stop| Stop { cause: format!("the proxy: {}", stop.cause), ..stop })?;
                let tunnelling = tunnel(stream, authority, credentials.clone());
                within(deadline, Layer::Tcp, "the proxy's tunnel", tunnelling).await?
            }
            Self::Pod { namespace, name, port } => {
                let client =
                    client.ok_or_else(|| Stop::on_our_side("there is no cluster".into()))?;
                let forwarded = timeout_at(deadline, forward(client, namespace, name, *port)).await;
                let forwarded = forwarded.unwrap_or_else(|_| Err(anyhow::anyhow!("it timed out")));
                let advice = "allow that, or use --direct";
                let cause =
                    |e| format!("cannot port-forward to pods in {namespace} ({e}): {advice}");
                return forwarded.map_err(|error| Stop::on_our_side(cause(error)));
            }
        };
        Ok(Dialled { stream, refusal: std::future::ready(None).boxed() })
    }
}

/// Runs one step of a probe, and blames `layer` if it fails or is late.
pub(super) async fn within<T>(
    deadline: Instant,
    layer: Layer,
    what: &str,
    step: impl Future<Output = anyhow::Result<T>>,
) -> Result<T, Stop> {
    match timeout_at(deadline, step).await {
        Ok(done) => done.map_err(|error| {
            let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
            let hung_up = causes.any(|io| io.kind() == io::ErrorKind::UnexpectedEof);
            let cause = if hung_up {
                "the server closed the connection".into()
            } else {
                format!("{error:#}")
            };
            // In TLS 1.3 this comes after our side of the handshake is over.
            if cause.contains("CertificateRequired") {
                let cause = "it wants a client certificate".into();
                return Stop::at(Layer::Tls, cause).showing(Symptom::WantsClient);
            }
            // A handler that panics takes its connection with it.
            let symptom = if layer >= Layer::Http { Symptom::Handler } else { Symptom::Plain };
            Stop::at(layer, format!("{what} failed: {cause}")).showing(symptom)
        }),
        Err(_) => Err(Stop::at(layer, format!("{what} timed out")).showing(Symptom::NoAnswer)),
    }
}

async fn connect(host: &str, port: u16, deadline: Instant) -> Result<TcpStream, Stop> {
    let lookup = async { Ok(lookup_host((host, port)).await?) };
    let addresses = within(deadline, Layer::Dns, &format!("looking up {host}"), lookup).await?;
    // All at once, so that an address that hangs doesn't hide one that works.
    let attempts: Vec<_> =
        addresses.take(16).map(|address| TcpStream::connect(address).boxed()).collect();
    let connecting = async {
        anyhow::ensure!(!attempts.is_empty(), "it has no address");
        let (stream, _) = futures::future::select_ok(attempts).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    };
    within(deadline, Layer::Tcp, &format!("connecting to {host} port {port}"), connecting).await
}

async fn tunnel(
    proxy: TcpStream,
    authority: &str,
    credentials: Option<HeaderValue>,
) -> anyhow::Result<Box<dyn Stream>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(proxy)).await?;
    let mut request =
        http::Request::connect(authority).header(HOST, authority).body(Empty::<Bytes>::new())?;
    request.headers_mut().extend(credentials.map(|credentials| (PROXY_AUTHORIZATION, credentials)));
    let upgrade = async move {
        let response = sender.send_request(request).await?;
        anyhow::ensure!(response.status().is_success(), "the proxy answered {}", response.status());
        Ok(hyper::upgrade::on(response).await?)
    };
    let (upgraded, ()) = tokio::try_join!(upgrade, connection.with_upgrades().map(|_| Ok(())))?;
    Ok(Box::new(TokioIo::new(upgraded)))
}

async fn forward(
    client: &Client,
    namespace: &str,
    name: &str,
    port: u16,
) -> anyhow::Result<Dialled> {
    let api = Api::<Pod>::namespaced(client.clone(), namespace);
    let mut forwarder =
        api.portforward(&crate::snapshot::escape(name), &[port]).await.map_err(api_error)?;
    let (Some(stream), Some(refusal)) = (forwarder.take_stream(port), forwarder.take_error(port))
    else {
        anyhow::bail!("the port was not forwarded");
    };
    Ok(Dialled { stream: Box::new(stream), refusal: refusal.boxed() })
}
