//! One connection to one peer: its chain, its report, and its replies to canaries.

use std::net::SocketAddr;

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
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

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

pub(super) async fn ask(address: SocketAddr, tls: &TlsConnector) -> Result<Answer, Failure> {
    let connected = connect(address, tls).await?;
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

pub(super) async fn connect(address: SocketAddr, tls: &TlsConnector) -> Result<Connected, Failure> {
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    let stream = tls.connect(ServerName::from(address.ip()), tcp).await?;
    let presented = stream.get_ref().1.peer_certificates().unwrap_or_default().iter();
    let chain = presented.map(|der| Certificate::from_der(der)).collect::<Result<_, _>>()?;
    Ok(Connected { address, chain, stream })
}

impl Connected {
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
