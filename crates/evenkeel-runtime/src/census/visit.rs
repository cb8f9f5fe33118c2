//! One visit to one peer: its chain, its report, and its replies to canaries.
//!
//! A pod that does not run evenkeel may exit on a request that is no review. So the handshake must
//! show that a peer is a replica before it is asked for its report.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use evenkeel_core::canary::Canary;
use evenkeel_core::peers::Answer;
use evenkeel_core::pki;
use evenkeel_core::pki::Certificate;
use evenkeel_core::registration::Slot;
use evenkeel_core::review::made_up;
use http::header::{CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ProtocolVersion};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::tls::{BETWEEN_REPLICAS, HTTP_1, closes_in_turn};

/// Where a replica publishes its report, on the webhook's port.
pub const REPORT_PATH: &str = "/evenkeel/report";

/// Tells a report from the JSON of a server that answers on every path.
pub const REPORT_TYPE: &str = "application/vnd.evenkeel.report+json";

const REPLY_LIMIT: usize = 1 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A connection whose handshake is over.
pub(super) struct Connected {
    address: SocketAddr,
    chain: Vec<Certificate>,
    stream: TlsStream<TcpStream>,
}

/// Connects to peers.
pub struct Visitor {
    /// For a request, which goes over HTTP/1.1.
    plain: TlsConnector,
    /// Offers protocols, so that the peer's choice shows what it is.
    asking: TlsConnector,
}

impl Visitor {
    pub fn new(client: ClientConfig) -> Self {
        let mut asking = client.clone();
        asking.alpn_protocols = [BETWEEN_REPLICAS, b"h2", HTTP_1].map(Vec::from).into();
        Self { plain: Arc::new(client).into(), asking: Arc::new(asking).into() }
    }

    pub(super) async fn ask(&self, address: SocketAddr) -> Result<Answer, Failure> {
        let mut connected = connect(address, &self.asking).await?;
        if connected.stream.get_ref().1.alpn_protocol() == Some(BETWEEN_REPLICAS) {
            return report_of(connected).await;
        }
        let has_said_all = closes_in_turn(&mut connected.stream).await?;
        if !connected.may_be_of_the_first_release() {
            Ok(Answer::Stranger(connected.chain))
        } else if has_said_all {
            report_of(self.connect(address).await?).await
        } else {
            Err("its handshake does not show whether it runs evenkeel".into())
        }
    }

    pub(super) async fn connect(&self, address: SocketAddr) -> Result<Connected, Failure> {
        connect(address, &self.plain).await
    }
}

async fn report_of(connected: Connected) -> Result<Answer, Failure> {
    let chain = connected.chain.clone();
    let reply = connected.send(Request::get(REPORT_PATH).body(Full::default())?).await?;
    // A replica that is parting from this connection says "try again", which a stranger doesn't.
    if reply.headers().contains_key(RETRY_AFTER) {
        return Err("it is closing its connections".into());
    }
    let is_report = reply.headers().get(CONTENT_TYPE).is_some_and(|it| it == REPORT_TYPE);
    match serde_json::from_slice(reply.body()) {
        Ok(report) if is_report => Ok(Answer::Replica(chain, report)),
        _ => Ok(Answer::Stranger(chain)),
    }
}

async fn connect(address: SocketAddr, tls: &TlsConnector) -> Result<Connected, Failure> {
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    let stream = tls.connect(ServerName::from(address.ip()), tcp).await?;
    let presented = stream.get_ref().1.peer_certificates().unwrap_or_default().iter();
    let chain = presented.map(|der| Certificate::from_der(der)).collect::<Result<_, _>>()?;
    Ok(Connected { address, chain, stream })
}

impl Connected {
    /// Those replicas run beside ours in a rollout, and do not choose our protocol. They are known by
    /// giving no session ticket, which Go, OpenSSL and Java all do unless they are told not to.
    fn may_be_of_the_first_release(&self) -> bool {
        let session = self.stream.get_ref().1;
        session.protocol_version() == Some(ProtocolVersion::TLSv1_3)
            && session.alpn_protocol() == Some(HTTP_1)
            && session.tls13_tickets_received() == 0
    }

    /// Whether the API server would trust the peer for the calls of `slot`.
    pub fn fits(&self, slot: &Slot) -> bool {
        pki::verify(&self.chain, &slot.bundle, &slot.host, Timestamp::now()).is_ok()
    }

    pub async fn post(self, canary: &Canary) -> Result<Response<Bytes>, Failure> {
        let request = Request::post(&canary.path)
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, made_up::USER_AGENT);
        self.send(request.body(canary.review.text.to_string().into())?).await
    }

    async fn send(self, mut request: Request<Full<Bytes>>) -> Result<Response<Bytes>, Failure> {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(self.stream)).await?;
        request.headers_mut().insert(HOST, self.address.to_string().try_into()?);
        let exchange = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = Limited::new(body, REPLY_LIMIT).collect().await?.to_bytes();
            Ok(Response::from_parts(head, body))
        };
        tokio::join!(exchange, connection).0
    }
}
