//! One probe: connect, shake hands, GET, and perhaps send a review.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_core::pki;
use evenkeel_core::pki::{Bundle, Certificate, Chain};
use evenkeel_core::registration::TargetKind;
use evenkeel_core::review::made_up;
use evenkeel_core::review::made_up::BadReply;
use evenkeel_core::text::one_line;
use evenkeel_diagnose::{Broken, Layer, Probed, Symptom, dropped_fields};
use futures::FutureExt;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use super::dial::{Dialled, Stop, Stream, within};
use super::endpoints::Endpoint;

const REPLY_LIMIT: usize = 16 << 20;

/// How long after a broken handshake a port-forward is given to say why.
const LAST_WORD: Duration = Duration::from_millis(500);

pub(super) type Sender = http1::SendRequest<Full<Bytes>>;

pub(super) struct Exchange<'a> {
    pub endpoint: &'a Endpoint,
    pub roots: &'a Bundle,
    /// Whether the roots are a `caBundle`, and not the system's.
    pub has_bundle: bool,
    /// The client certificate to present.
    pub identity: Option<&'a Chain>,
    pub reviews: &'a [Review],
    pub timeout: Duration,
}

/// A review to send, and the kind of webhook whose reply is expected.
pub(super) struct Review {
    pub kind: TargetKind,
    pub body: Value,
    /// How long the reply may take, if not as long as is left of the probe's time.
    pub patience: Option<Duration>,
}

impl Review {
    /// The object as the reply's patch leaves it, if the API server would take the reply.
    fn judge(&self, reply: &http::Response<Bytes>) -> Result<Option<Value>, Stop> {
        let status = reply.status().as_u16();
        let (layer, symptom) = match status {
            200..=206 => {
                return made_up::check(self.kind, &self.body, reply.body()).map_err(|bad| {
                    Stop::at(Layer::Review, bad.to_string()).showing(match bad {
                        BadReply::Malformed(_) => Symptom::Plain,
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
        Err(Stop::at(
            layer,
            format!("a review got {status}: {said}").trim_end_matches([':', ' ']).into(),
        )
        .showing(symptom))
    }
}

impl Exchange<'_> {
    pub async fn run(&self, client: Option<&Client>, mut probed: Probed) -> Probed {
        let (begun, host) = (Instant::now(), &self.endpoint.host);
        let ended = self.steps(client, begun + self.timeout, &mut probed).await;
        probed.seconds = begun.elapsed().as_secs_f64();
        probed.expires = pki::trusted_until(&probed.chain, self.roots, host);
        match ended {
            Ok(note) => probed.ended(Ok(note)),
            Err(Stop { layer: Some(layer), symptom, cause }) => {
                probed.ended(Err(Broken { layer, symptom, cause: one_line(&cause, 2000) }))
            }
            Err(Stop { layer: None, cause, .. }) => probed.skipped(cause),
        }
    }

    async fn steps(
        &self,
        client: Option<&Client>,
        deadline: Instant,
        probed: &mut Probed,
    ) -> Result<Option<String>, Stop> {
        let mut sender = self.open(client, deadline, &mut probed.chain).await?;
        let reply = within(deadline, Layer::Http, "a GET", self.request(&mut sender, None)).await?;
        let note = Layer::judge_get(reply.status().as_u16())
            .map_err(|broken| Stop::at(broken.layer, broken.cause))?;
        for review in self.reviews {
            // On a connection of its own, since a server may close the one on which it refused a GET.
            let afresh =
                |time: Duration| review.patience.map_or(deadline, |_| Instant::now() + time);
            let mut sender = self.open(client, afresh(self.timeout), &mut probed.chain).await?;
            probed.operation = review.body["request"]["operation"].as_str().map(Into::into);
            let deadline = afresh(review.patience.unwrap_or_default());
            let asked = self.request(&mut sender, Some(&review.body));
            let reply = within(deadline, Layer::Review, "a review", asked).await?;
            if let Some(patched) = review.judge(&reply)? {
                probed.dropped.extend(dropped_fields(&review.body["request"]["object"], &patched));
            }
        }
        Ok(note.filter(|_| self.reviews.is_empty()))
    }

    async fn connect(
        &self,
        client: Option<&Client>,
        deadline: Instant,
        chain: &mut Vec<Certificate>,
    ) -> Result<impl Stream + use<>, Stop> {
        let Dialled { stream, mut refusal } = self.endpoint.way.dial(client, deadline).await?;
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
            let mut config = config
                .dangerous()
                .with_custom_certificate_verifier(judge.clone())
                .with_no_client_auth();
            config.alpn_protocols = vec![b"http/1.1".to_vec()];
            if let Some(identity) = self.identity {
                evenkeel_runtime::tls::present(&mut config, identity)?;
            }
            Ok(TlsConnector::from(Arc::new(config))
                .connect(ServerName::try_from(judge.host.clone())?, stream)
                .await?)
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
        Seen { chain: *chain, distrust } = std::mem::take(&mut *judge.seen.lock());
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
            (Err(Stop { layer, cause, .. }), None) if cause.contains("HandshakeFailure") => {
                Err(Stop {
                    layer,
                    symptom: Symptom::WantsClient,
                    cause: format!(
                        "{cause}; it may want a client certificate, or a CBC cipher, which this probe \
                     lacks"
                    ),
                })
            }
            (Err(stop), None) if futures::future::FusedFuture::is_terminated(&refusal) => Err(stop),
            (Err(stop), None) => {
                Err(timeout(LAST_WORD, refusal).await.ok().flatten().map_or(stop, refused))
            }
        }
    }

    /// Makes a connection. It closes when what is returned is dropped.
    pub async fn open(
        &self,
        client: Option<&Client>,
        deadline: Instant,
        chain: &mut Vec<Certificate>,
    ) -> Result<Sender, Stop> {
        let stream = TokioIo::new(self.connect(client, deadline, chain).await?);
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
        review: Option<&Value>,
    ) -> anyhow::Result<http::Response<Bytes>> {
        let Endpoint { path, authority, .. } = self.endpoint;
        let request =
            http::Request::builder().header(HOST, authority).header(USER_AGENT, "evenkeel-probe");
        let request = match review {
            None => request.uri(path).body(Full::<Bytes>::default())?,
            Some(review) => (request
                .method(Method::POST)
                .uri(format!("{path}?timeout={}s", self.timeout.as_secs().max(1))))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, */*")
            .body(review.to_string().into())?,
        };
        sender.ready().await?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = match review {
            Some(_) => Limited::new(body, REPLY_LIMIT)
                .collect()
                .await
                .map_err(anyhow::Error::from_boxed)?
                .to_bytes(),
            None => Bytes::new(),
        };
        Ok(http::Response::from_parts(head, body))
    }
}

/// Gives the API server's verdict on a chain, and keeps the evidence.
#[derive(Debug)]
struct Judge {
    roots: Bundle,
    host: String,
    algorithms: WebPkiSupportedAlgorithms,
    seen: Mutex<Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    chain: Vec<Certificate>,
    /// Why it is not trusted.
    distrust: Option<String>,
}

impl ServerCertVerifier for Judge {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed: Result<Vec<_>, _> =
            [leaf].into_iter().chain(intermediates).map(|der| Certificate::from_der(der)).collect();
        let verdict = parsed.as_ref().map_err(ToString::to_string).and_then(|chain| {
            pki::verify(chain, &self.roots, &self.host, Timestamp::now())
                .map_err(|error| error.to_string())
        });
        *self.seen.lock() =
            Seen { chain: parsed.unwrap_or_default(), distrust: verdict.clone().err() };
        verdict.map(|()| ServerCertVerified::assertion()).map_err(rustls::Error::General)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

pub(super) fn system_roots() -> Bundle {
    rustls_native_certs::load_native_certs()
        .certs
        .iter()
        .flat_map(|der| Certificate::from_der(der))
        .collect()
}
