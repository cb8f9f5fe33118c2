//! What a probe saw, and what that means.

use std::fmt;

use evenkeel_core::pki::Certificate;
use jiff::Timestamp;
use serde::Serialize;

use crate::webhook::Webhook;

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
}

/// The first link that failed, and why.
#[derive(Debug, Clone)]
pub struct Broken {
    /// The link.
    pub layer: Layer,
    /// What went wrong there.
    pub cause: String,
}

impl Broken {
    /// A failure at `layer`.
    pub fn at(layer: Layer, cause: String) -> Self {
        Self { layer, cause }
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
            Err(Broken { layer, cause }) => {
                Self { failed_layer: Some(layer), cause: Some(cause), ..self }
            }
        }
    }

    /// Records why there is no verdict.
    pub fn skipped(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// The result that failed at the earliest link.
    pub fn first_failure(results: &[Self]) -> Option<&Self> {
        let failures =
            results.iter().filter(|result| result.failed_layer.is_some() && !result.unready);
        failures.min_by_key(|result| result.failed_layer)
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

    /// The link at which the API server's own call failed, from its `message`, and what that means.
    pub fn explain(message: &str) -> Broken {
        let has = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let (layer, meaning) =
            if has(&["unable to load root certificates", "could not get REST client"]) {
                (Self::Config, "cannot use the caBundle")
            } else if has(&[
                "no endpoints available",
                "\" not found",
                "no service port",
                "cannot route to service",
            ]) {
                (Self::Endpoints, "finds no pod behind the Service")
            } else if has(&["no such host", "lookup "]) {
                (Self::Dns, "cannot look up the host, and does not use the cluster's DNS")
            } else if has(&["x509:", "tls:", "HTTP response to HTTPS client"]) {
                (Self::Tls, "does not trust what is served")
            } else if has(&[
                "connection refused",
                "no route",
                "unreachable",
                "connection reset",
                ": EOF",
            ]) {
                (Self::Tcp, "has its connection refused or dropped")
            } else if has(&[
                "deadline exceeded",
                "timeout awaiting",
                "i/o timeout",
                "Timeout",
                "canceled",
            ]) {
                (
                    Self::Tcp,
                    "gets no answer; if other routes work, look at firewalls and NetworkPolicies",
                )
            } else if has(&[
                "invalid webhook response",
                "couldn't get version/kind",
                "json:",
                "returned",
            ]) {
                (Self::Review, "cannot use the reply")
            } else {
                (Self::Http, "gets an error")
            };
        Broken::at(layer, format!("the API server {meaning}: {message}"))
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
