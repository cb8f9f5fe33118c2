//! One connection to one peer: its chain, its report, and its replies to canaries.

use std::net::SocketAddr;

use bytes::Bytes;
use evenkeel_core::canary::Canary;
use evenkeel_core::peers::Answer;
use evenkeel_core::pki::Certificate;
use http::header::{CONTENT_TYPE, HOST, RETRY_AFTER};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// Where a replica publishes its report, on the webhook's port.
pub const REPORT_PATH: &str = "/evenkeel/report";

/// Tells a report from the JSON of a server that answers on every path.
pub const REPORT_TYPE: &str = "application/vnd.evenkeel.report+json";

const REPLY_LIMIT: usize = 1 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

struct Visit {
    chain: Vec<Certificate>,
    reply: Response<Bytes>,
}

pub(super) async fn ask(address: SocketAddr, tls: &TlsConnector) -> Result<Answer, Failure> {
    let request = Request::get(REPORT_PATH).body(Full::default())?;
    let Visit { chain, reply } = visit(address, tls, request).await?;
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

/// Whether the peer answers `canary`. It may drop the call for dislike of the object, and a replica
/// then gives the retry reply.
pub(super) async fn try_with(
    address: SocketAddr,
    tls: &TlsConnector,
    canary: &Canary,
) -> Result<bool, Failure> {
    let request = Request::post(&canary.path).header(CONTENT_TYPE, "application/json");
    let request = request.body(canary.review.to_string().into())?;
    let reply = match visit(address, tls, request).await {
        Err(error) if error.is::<hyper::Error>() => return Ok(true),
        visited => visited?.reply,
    };
    Ok(reply.headers().contains_key(RETRY_AFTER)
        || canary.flaw_in(reply.status().as_u16(), reply.body()).is_none())
}

async fn visit(
    address: SocketAddr,
    tls: &TlsConnector,
    mut request: Request<Full<Bytes>>,
) -> Result<Visit, Failure> {
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    let stream = tls.connect(ServerName::from(address.ip()), tcp).await?;
    let presented = stream.get_ref().1.peer_certificates().unwrap_or_default().iter();
    let chain = presented.map(|der| Certificate::from_der(der)).collect::<Result<_, _>>()?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    request.headers_mut().insert(HOST, address.to_string().try_into()?);
    let exchange = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, REPLY_LIMIT).collect().await?.to_bytes();
        Ok::<_, Failure>(Response::from_parts(head, body))
    };
    Ok(Visit { chain, reply: tokio::join!(exchange, connection).0? })
}
