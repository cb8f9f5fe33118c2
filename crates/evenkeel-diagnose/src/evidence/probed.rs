//! What a probe saw, and what that means.

use std::fmt;

use evenkeel_core::pki::Certificate;
use evenkeel_objects::Webhook;
use jiff::Timestamp;
use serde::Serialize;

/// The links between the API server and a handler, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    /// The registration itself.
    Config,
    /// The Service and its pods.
    Endpoints,
    /// Looking up the host.
    Dns,
    /// Connecting.
    Tcp,
    /// The handshake and the certificate.
    Tls,
    /// The HTTP exchange.
    Http,
    /// The reply to a review.
    Review,
}

/// The way that a probe took.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    /// From here to the address.
    #[default]
    Direct,
    /// From here, through an HTTP proxy.
    Proxy,
    /// Through the API server and the kubelet, into the pod.
    PortForward,
    /// The API server's own call, which is the only one that counts.
    ApiServer,
}

/// The result of one probe.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Probed {
    /// The configuration or CRD as `kind/name`, or else the URL.
    pub target: String,
    /// The webhook's name.
    pub webhook: Option<String>,
    /// The pod or URL that was called.
    pub endpoint: Option<String>,
    /// The way there.
    pub route: Route,
    /// Whether it was probed, and passed.
    pub ok: bool,
    /// The first link that failed. If there is none and the result is not ok, it was not probed.
    pub failed_layer: Option<Layer>,
    /// Why it failed, or was not probed.
    pub cause: Option<String>,
    /// What else is worth knowing.
    pub note: Option<String>,
    /// How long the probe took.
    pub seconds: f64,
    /// When the served certificate stops being trusted.
    pub expires: Option<Timestamp>,
    /// The chain that was served.
    #[serde(skip)]
    pub chain: Vec<Certificate>,
    /// Whether the pod is one that gets no calls, because it is not ready.
    #[serde(skip)]
    pub unready: bool,
    /// How it failed.
    #[serde(skip)]
    pub symptom: Symptom,
    /// The operation of the dry run, or of the review that failed.
    #[serde(skip)]
    pub operation: Option<String>,
    /// When the deletion began of the object that a dry run wrote, if that waits for its finalizers.
    #[serde(skip)]
    pub deleted_at: Option<Timestamp>,
    /// Whether a review of ours got an answer that the API server would take.
    #[serde(skip)]
    pub was_answered: bool,
    /// Whether it would have passed as well if the call had failed, or had not been made.
    #[serde(skip)]
    pub is_inconclusive: bool,
    /// Why it was sent no review, if one was wanted and the webhook takes dry runs.
    #[serde(skip)]
    pub unreviewed: Option<String>,
    /// The fields of the reviewed object that the reply's patch takes away.
    #[serde(skip)]
    pub dropped: Vec<String>,
}

/// What tells apart the failures that have different cures.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Symptom {
    /// The layer says it all.
    #[default]
    Plain,
    /// The API server counted a failure, and that is all that is known.
    Counted,
    /// Time ran out.
    NoAnswer,
    /// An HTTP proxy stood in the way.
    Proxy,
    /// A managed control plane will not dial the pod's address.
    AddressRefused,
    /// The control plane's tunnel into the cluster has no agent.
    NoTunnel,
    /// The call got no reply, for a reason that we do not know.
    Unknown,
    /// The chain does not verify.
    Distrusted,
    /// The server may want a client certificate.
    WantsClient,
    /// A review got 404.
    WrongPath,
    /// A replica was reached, and asked for the call to be made again.
    TurnedAway,
    /// The handler failed, perhaps only on this object.
    Handler,
    /// The patch does not apply, perhaps only to this object.
    BadPatch,
    /// The replica went down after our review.
    WentDown,
    /// A match condition ended in an error.
    Condition,
}

impl Symptom {
    /// Whether the fault lies in the link that failed, and not on the way or in the unknown.
    pub fn is_at_its_layer(self) -> bool {
        use Symptom::{AddressRefused, Condition, Counted, NoTunnel, Proxy, Unknown};
        ![AddressRefused, Condition, Counted, NoTunnel, Proxy, Unknown].contains(&self)
    }
}

/// The first link that failed, and why.
#[derive(Debug, Clone)]
pub struct Broken {
    /// The link.
    pub layer: Layer,
    /// How it failed.
    pub symptom: Symptom,
    /// What went wrong there.
    pub cause: String,
}

impl Broken {
    /// A failure at `layer`.
    pub fn at(layer: Layer, cause: String) -> Self {
        Self { layer, symptom: Symptom::Plain, cause }
    }

    /// The same, with this symptom.
    pub fn showing(self, symptom: Symptom) -> Self {
        Self { symptom, ..self }
    }
}

impl Probed {
    /// A result for `webhook` with no verdict yet.
    pub fn blank(webhook: &Webhook, route: Route) -> Self {
        Self {
            target: webhook.object.reference(),
            webhook: Some(webhook.name.clone()),
            route,
            ..Self::default()
        }
    }

    /// Whether the probe could not be made, and so says nothing of the webhook.
    pub fn was_skipped(&self) -> bool {
        !self.ok && self.failed_layer.is_none()
    }

    /// Records how the probe ended.
    pub fn ended(self, result: Result<Option<String>, Broken>) -> Self {
        match result {
            Ok(note) => Self { ok: true, note, ..self },
            Err(Broken { layer, symptom, cause }) => {
                Self { failed_layer: Some(layer), symptom, cause: Some(cause), ..self }
            }
        }
    }

    /// Records why there is no verdict.
    pub fn skipped(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }
}

impl Layer {
    /// Every layer.
    pub const ALL: [Self; 7] =
        [Self::Config, Self::Endpoints, Self::Dns, Self::Tcp, Self::Tls, Self::Http, Self::Review];

    /// What the status of a GET says. A webhook need not like a GET, but a gateway with nothing
    /// behind it says so.
    pub fn judge_get(status: u16) -> Result<Option<String>, Broken> {
        match status {
            502..=504 => Err(Broken::at(
                Self::Http,
                format!("a GET got {status}: a gateway answers, but nothing behind it does"),
            )),
            404 => Ok(Some(
                "a GET got 404, so the server is reachable but the path may be wrong".into(),
            )),
            300..=399 => Ok(Some(format!("a GET got a {status} redirect, which was not followed"))),
            500.. => {
                Ok(Some(format!("a GET got {status}; --review shows whether a review does too")))
            }
            _ => Ok(None),
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
