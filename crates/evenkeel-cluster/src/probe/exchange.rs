//! One probe: connect, shake hands, and perhaps send reviews or a GET.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::canary::TIME_TO_EXIT;
use evenkeel_core::pki;
use evenkeel_core::pki::{Bundle, Certificate};
use evenkeel_core::review::made_up;
use evenkeel_core::review::made_up::Review;
use evenkeel_core::review::reply::{BadReply, Decision};
use evenkeel_core::text::one_line;
use evenkeel_diagnose::{Broken, Layer, Probed, Symptom, dropped_fields};
use evenkeel_runtime::tls::take_leave;
use futures::FutureExt;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use kube::Client;
use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::ServerName;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;

use super::dial::{Dialled, Stop, Stream, Way, within};
use super::endpoints::Endpoint;
use super::reach::Reach;
use super::verifier::{Judge, Presented};

pub(super) const REPLY_LIMIT: usize = 16 << 20;

/// How long after a broken handshake a port-forward is given to say why.
const LAST_WORD: Duration = Duration::from_millis(500);

pub(super) type Sender = http1::SendRequest<Full<Bytes>>;

pub(super) struct Exchange<'a> {
    pub client: Option<&'a Client>,
    pub endpoint: &'a Endpoint,
    pub roots: &'a Bundle,
    /// Whether the roots are a `caBundle`, and not the system's.
    pub has_bundle: bool,
    /// Its timeout is for connecting, and for a GET.
    pub reach: &'a Reach,
    pub reviews: &'a [Review],
    /// Whether a GET takes the place of the reviews, if there are none.
    pub sends_a_get: bool,
    pub review_timeout: Duration,
}

/// What a probe has learnt beside its result.
pub(super) struct Seen {
    pub probed: Probed,
    /// What the reply to the first review came to, if it was of any use.
    pub first_decision: Option<Decision>,
    was_sent_a_request: bool,
}

/// What the API server would make of the `reply` to `review`.
fn judge(review: &Review, reply: &http::Response<Bytes>) -> Result<Decision, Stop> {
    let status = reply.status().as_u16();
    let (layer, symptom) = match status {
        200..=206 => {
            return review.check(reply.body()).map_err(|bad| {
                Stop::at(Layer::Review, one_line(&bad.to_string(), 500)).showing(match bad {
                    BadReply::Malformed(_) | BadReply::MalformedRefusal(_) => Symptom::Plain,
                    BadReply::NotConverted(_) => Symptom::Handler,
                    BadReply::Misfit(_) => Symptom::BadPatch,
                })
            });
        }
        429 | 500.. if reply.headers().contains_key(RETRY_AFTER) => {
            (Layer::Http, Symptom::TurnedAway)
        }
        502..=504 => (Layer::Http, Symptom::Plain),
        404 => (Layer::Review, Symptom::WrongPath),
        401 | 403 => (Layer::Review, Symptom::WantsClient),
        400 | 422 | 500 => (Layer::Review, Symptom::Handler),
        _ => (Layer::Review, Symptom::Plain),
    };
    let said = one_line(String::from_utf8_lossy(reply.body()).trim(), 300);
    let cause = format!("a review got {status}: {said}");
    Err(Stop::at(layer, cause.trim_end_matches([':', ' ']).into()).showing(symptom))
}

impl Exchange<'_> {
    pub async fn run(&self, probed: Probed) -> Seen {
        let begun = Instant::now();
        let mut seen = Seen { probed, first_decision: None, was_sent_a_request: false };
        let ended = self.steps(&mut seen).await;
        let mut probed = seen.probed;
        probed.seconds = begun.elapsed().as_secs_f64();
        probed.expires = pki::trusted_until(&probed.chain, self.roots, &self.endpoint.host);
        let probed = match ended {
            Ok(note) => probed.ended(Ok(note)),
            Err(Stop { layer: Some(layer), symptom, cause }) => {
                probed.ended(Err(Broken { layer, symptom, cause: one_line(&cause, 2000) }))
            }
            Err(Stop { layer: None, cause, .. }) => probed.skipped(cause),
        };
        Seen { probed, ..seen }
    }

    /// Whether the server refuses connections. `None` if that cannot be told from here.
    pub async fn is_down(&self) -> Option<bool> {
        // It could as well be the proxy.
        if matches!(self.endpoint.way, Way::Proxy { .. }) {
            return None;
        }
        match self.knock(&mut Vec::new()).await {
            Ok(()) => Some(false),
            Err(Stop { layer: None, .. } | Stop { symptom: Symptom::NoAnswer, .. }) => None,
            Err(stop) => Some(![Symptom::WantsClient, Symptom::Distrusted].contains(&stop.symptom)),
        }
    }

    async fn steps(&self, seen: &mut Seen) -> Result<Option<String>, Stop> {
        let ended = if !self.reviews.is_empty() {
            self.review(seen).await.map(|()| None)
        } else if self.sends_a_get {
            self.get(seen).await
        } else {
            return self.knock(&mut seen.probed.chain).await.map(|()| None);
        };
        let failure = ended.as_ref().err();
        if !seen.was_sent_a_request || failure.is_some_and(|it| it.symptom == Symptom::NoAnswer) {
            return ended;
        }
        if failure.is_some() {
            sleep(TIME_TO_EXIT).await;
        }
        let says_so = failure.is_some_and(|stop| stop.cause.contains(made_up::WENT_DOWN));
        if says_so || self.is_down().await == Some(true) {
            return Err(Stop::at(Layer::Review, "it went down".into()).showing(Symptom::WentDown));
        }
        ended
    }

    /// Shakes hands, and sends nothing.
    pub async fn knock(&self, chain: &mut Vec<Certificate>) -> Result<(), Stop> {
        let stream = self.connect(Instant::now() + self.reach.timeout, chain).await?;
        let leaving = async { Ok(take_leave(stream).await?) };
        within(Instant::now() + LAST_WORD * 2, Layer::Tls, "the TLS handshake", leaving).await
    }

    /// Returns what is worth noting of the status.
    async fn get(&self, seen: &mut Seen) -> Result<Option<String>, Stop> {
        let deadline = Instant::now() + self.reach.timeout;
        let mut sender = self.open(&mut seen.probed.chain).await?;
        seen.was_sent_a_request = true;
        let reply = within(deadline, Layer::Http, "a GET", self.request(&mut sender, None)).await?;
        Layer::judge_get(reply.status().as_u16()).map_err(|it| Stop::at(it.layer, it.cause))
    }

    async fn review(&self, seen: &mut Seen) -> Result<(), Stop> {
        let Seen { probed, first_decision, was_sent_a_request } = seen;
        for review in self.reviews {
            // On a connection of its own, since a server may close each after one call.
            let mut sender = self.open(&mut probed.chain).await?;
            *was_sent_a_request = true;
            probed.operation = review.operation().map(Into::into);
            let asked = self.request(&mut sender, Some(review));
            let deadline = Instant::now() + self.review_timeout;
            let decision =
                judge(review, &within(deadline, Layer::Review, "a review", asked).await?)?;
            if let Decision::Patched(patched) = &decision {
                let sent: Value = serde_json::from_str(&review.text).unwrap_or_default();
                probed.dropped.extend(dropped_fields(&sent["request"]["object"], &patched.object));
            }
            probed.was_answered = true;
            first_decision.get_or_insert(decision);
        }
        Ok(())
    }

    async fn connect(
        &self,
        deadline: Instant,
        chain: &mut Vec<Certificate>,
    ) -> Result<impl Stream + use<>, Stop> {
        let Dialled { stream, mut refusal } = self.endpoint.way.dial(self.client, deadline).await?;
        let provider = Arc::new(aws_lc_rs::default_provider());
        let judge = Arc::new(Judge {
            roots: self.roots.clone(),
            host: self.endpoint.host.clone(),
            algorithms: provider.signature_verification_algorithms,
            seen: Mutex::default(),
        });
        let handshake = within(deadline, Layer::Tls, "the TLS handshake", async {
            let config = ClientConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions()?;
            let config = config.dangerous().with_custom_certificate_verifier(judge.clone());
            let mut config = config.with_no_client_auth();
            config.alpn_protocols = vec![b"http/1.1".to_vec()];
            if let Some(identity) = &self.reach.client_cert {
                evenkeel_runtime::tls::present(&mut config, identity)?;
            }
            let name = ServerName::try_from(judge.host.clone())?;
            Ok(TlsConnector::from(Arc::new(config)).connect(name, stream).await?)
        });
        let mut refusal = (&mut refusal).fuse();
        let refused =
            |cause: String| Stop::at(Layer::Tcp, format!("connecting in the pod failed: {cause}"));
        let shaken = tokio::select! {
            shaken = handshake => shaken,
            Some(cause) = &mut refusal => return Err(refused(cause)),
        };
        let distrusted = |cause| Stop::at(Layer::Tls, cause).showing(Symptom::Distrusted);
        let distrust;
        Presented { chain: *chain, distrust } = std::mem::take(&mut *judge.seen.lock());
        match (shaken, distrust) {
            (Ok(stream), _) => Ok(stream),
            (_, Some(cause)) if self.has_bundle => Err(distrusted(cause)),
            (_, Some(cause)) => {
                Err(distrusted(format!("with no caBundle, the system's roots apply, and {cause}")))
            }
            // The API server takes some old keys and ciphers that rustls doesn't.
            (Err(Stop { cause, .. }), None)
                if !chain.is_empty() && cause.contains("invalid peer certificate") =>
            {
                Err(Stop::on_our_side(format!(
                    "its chain is trusted, but this probe cannot use its key: {cause}"
                )))
            }
            (Err(mut stop), None) if stop.cause.contains("HandshakeFailure") => {
                stop.cause +=
                    "; it may want a client certificate, or a CBC cipher, which this probe lacks";
                Err(stop.showing(Symptom::WantsClient))
            }
            (Err(stop), None) if futures::future::FusedFuture::is_terminated(&refusal) => Err(stop),
            (Err(stop), None) => {
                Err(timeout(LAST_WORD, refusal).await.ok().flatten().map_or(stop, refused))
            }
        }
    }

    /// Makes a connection. It closes when what is returned is dropped.
    pub async fn open(&self, chain: &mut Vec<Certificate>) -> Result<Sender, Stop> {
        let deadline = Instant::now() + self.reach.timeout;
        let stream = TokioIo::new(self.connect(deadline, chain).await?);
        let handshake = async { Ok(http1::handshake(stream).await?) };
        let (sender, connection) =
            within(deadline, Layer::Http, "starting HTTP", handshake).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    /// The reply, with its body for a review. The body of a GET may never end, and is not read.
    pub async fn request(
        &self,
        sender: &mut Sender,
        review: Option<&Review>,
    ) -> anyhow::Result<http::Response<Bytes>> {
        let Endpoint { path, authority, .. } = self.endpoint;
        let request = http::Request::builder().header(HOST, authority);
        let request = request.header(USER_AGENT, made_up::USER_AGENT);
        let request = match review {
            None => request.uri(path).body(Full::<Bytes>::default())?,
            Some(review) => request
                .method(Method::POST)
                .uri(format!("{path}?timeout={}s", self.review_timeout.as_secs().max(1)))
                .header(CONTENT_TYPE, "application/json")
                .header(ACCEPT, "application/json, */*")
                .body(review.text.to_string().into())?,
        };
        sender.ready().await?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        if review.is_none() {
            return Ok(http::Response::from_parts(head, Bytes::new()));
        }
        let body = Limited::new(body, REPLY_LIMIT).collect().await;
        let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
        Ok(http::Response::from_parts(head, body))
    }
}
