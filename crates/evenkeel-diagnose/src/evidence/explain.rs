//! Reads the API server's errors. It passes on the text of Go's, and nothing more structured.

use http::StatusCode;

use super::probed::{Broken, Layer, Symptom};

/// Words in a message, and what they mean. The first row that has one holds.
const MEANINGS: [(&[&str], Layer, Symptom, &str); 14] = [
    (
        &["unable to load root certificates", "could not get REST client"],
        Layer::Config,
        Symptom::Plain,
        "cannot use the caBundle",
    ),
    (
        &["needs a client certificate", "tls: certificate required"],
        Layer::Tls,
        Symptom::WantsClient,
        "has no client certificate that the server accepts",
    ),
    // The text in these is the webhook's own, and may hold any of the words below.
    (&["an error on the server ("], Layer::Review, Symptom::Handler, "gets an error"),
    (&["proxyconnect"], Layer::Tcp, Symptom::Proxy, "cannot reach its HTTP proxy"),
    (
        &["no endpoints available", "\" not found", "no service port", "cannot route to service"],
        Layer::Endpoints,
        Symptom::Plain,
        "finds no pod behind the Service",
    ),
    (
        &["no such host", "lookup "],
        Layer::Dns,
        Symptom::Plain,
        "cannot look up the host, and does not use the cluster's DNS",
    ),
    (&["x509:"], Layer::Tls, Symptom::Distrusted, "does not trust what is served"),
    (&["tls:", "HTTP response to HTTPS client"], Layer::Tls, Symptom::Plain, "cannot shake hands"),
    (
        &["connection refused", "no route", "unreachable", "connection reset", ": EOF"],
        Layer::Tcp,
        Symptom::Plain,
        "has its connection refused or dropped",
    ),
    (
        &[
            "deadline exceeded",
            "timeout awaiting",
            "i/o timeout",
            "Timeout",
            "canceled",
            "handshake timeout",
        ],
        Layer::Tcp,
        Symptom::NoAnswer,
        "gets no answer",
    ),
    (&["could not find the requested resource"], Layer::Review, Symptom::WrongPath, "gets a 404"),
    (&["currently unable to handle the request"], Layer::Http, Symptom::TurnedAway, "gets a 503"),
    (
        &["invalid webhook response", "couldn't get version/kind", "json:", "returned"],
        Layer::Review,
        Symptom::Plain,
        "cannot use the reply",
    ),
    (
        &[
            "expected webhook response",
            "expected response.uid",
            "undecodable patch",
            "no response provided",
        ],
        Layer::Review,
        Symptom::Plain,
        "cannot use the reply",
    ),
];

impl Layer {
    /// The link at which the API server's own call failed, from its `message`, and what that means.
    pub fn explain(message: &str) -> Broken {
        let row =
            MEANINGS.into_iter().find(|(words, ..)| words.iter().any(|it| message.contains(it)));
        let (layer, symptom, meaning) = match row {
            _ if is_refused_tunnel(message) => {
                (Self::Tcp, Symptom::Proxy, "is turned away by an HTTP proxy")
            }
            Some((_, layer, symptom, meaning)) => (layer, symptom, meaning),
            None => (Self::Http, Symptom::Handler, "gets an error"),
        };
        Broken::at(layer, format!("the API server {meaning}: {message}")).showing(symptom)
    }
}

/// When a proxy refuses a CONNECT, Go's whole error is the text of the status, after the URL.
fn is_refused_tunnel(message: &str) -> bool {
    let last =
        message.rsplit_once("\": ").map(|(_, last)| last).filter(|_| message.contains("Post \""));
    let mut reasons =
        (400..600).filter_map(|code| StatusCode::from_u16(code).ok()?.canonical_reason());
    reasons.any(|reason| Some(reason) == last)
}
