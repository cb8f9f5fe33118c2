//! Reads the API server's errors. It passes on the text of Go's, and nothing more structured.

use http::StatusCode;

use super::probed::{Broken, Layer, Symptom};

/// Words in a message, and what they mean. The first row that has one holds.
const MEANINGS: [(&[&str], Layer, Symptom, &str); 16] = [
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
    (&["Address is not allowed"], Layer::Tcp, Symptom::AddressRefused, "may not dial the pod"),
    (&["No agent available"], Layer::Tcp, Symptom::NoTunnel, "has no tunnel to the nodes"),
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

/// Whether it is RBAC that refuses, and not admission.
pub fn is_rbac_refusal(message: &str) -> bool {
    message.contains("is forbidden: User ") && message.contains(" cannot ")
}

impl Layer {
    /// The link at which the API server's own call failed, from its `message`, and what that means.
    pub fn explain(message: &str) -> Broken {
        let has_no_reply = message.contains("Post \"");
        // What a converter says of an object is its own text, and may hold any words.
        let is_a_converters = message.contains("conversion webhook for") && !has_no_reply;
        let can_hold = |layer: Layer| match layer {
            Self::Config => true,
            Self::Http | Self::Review => !has_no_reply,
            _ => !is_a_converters,
        };
        let row = MEANINGS.into_iter().find(|(words, layer, ..)| {
            can_hold(*layer) && words.iter().any(|it| message.contains(it))
        });
        let (layer, symptom, meaning) = match row {
            _ if is_refused_tunnel(message) => {
                (Self::Tcp, Symptom::Proxy, "is turned away by an HTTP proxy")
            }
            Some((_, layer, symptom, meaning)) => (layer, symptom, meaning),
            // client-go's words for any other status of a reply.
            None if is_a_converters || (!has_no_reply && message.contains("the server ")) => {
                (Self::Http, Symptom::Handler, "gets an error")
            }
            None => (Self::Tcp, Symptom::Unknown, "fails to call it, for an unknown reason"),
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

#[test]
fn an_error_with_no_reply_is_never_the_handlers() {
    let post = |end: &str| format!(r#"failed to call webhook: Post "https://a.b.svc/": {end}"#);
    let converting = |end: &str| format!("conversion webhook for a.b/v1, Kind=C failed: {end}");
    for (message, symptom) in [
        (post("Address is not allowed"), Symptom::AddressRefused),
        (post("rpc error: desc = No agent available"), Symptom::NoTunnel),
        (post("the tunnel returned something new"), Symptom::Unknown),
        (converting(&post("something new")), Symptom::Unknown),
        ("failed to call webhook: something new".into(), Symptom::Unknown),
        ("failed to call webhook: the server rejected our request".into(), Symptom::Handler),
        (converting(r#"secret "x" not found: Timeout"#), Symptom::Handler),
    ] {
        assert_eq!(Layer::explain(&message).symptom, symptom, "{message}");
    }
}
