//! The settings of one running replica.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use evenkeel_runtime::Settings;

use crate::error::Error;

/// The settings of one running replica. Each method names its environment variable and default.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Options(pub(crate) Settings);

impl Options {
    /// The defaults, overridden by the `EVENKEEL_*` environment variables.
    pub fn from_env() -> Result<Self, Error> {
        Settings::from_env().map(Self).map_err(Error::of_runtime)
    }

    /// Where to serve webhooks, over TLS: `EVENKEEL_LISTEN`, `[::]:9443`. `[::]` takes IPv4 too,
    /// and works on a host without IPv6.
    pub fn listen(self, listen: SocketAddr) -> Self {
        Self(Settings { listen, ..self.0 })
    }

    /// Where to serve probes and metrics, without TLS: `EVENKEEL_HEALTH_LISTEN`, `[::]:8081`.
    pub fn health_listen(self, health_listen: SocketAddr) -> Self {
        Self(Settings { health_listen, ..self.0 })
    }

    /// The namespace of the Service and the Secret: `EVENKEEL_NAMESPACE`, the client's default.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self(Settings { namespace: Some(namespace.into()), ..self.0 })
    }

    /// The name by which a replica knows itself among the Service's endpoints:
    /// `EVENKEEL_POD_NAME`, or else `HOSTNAME`. These two are read even for the default options.
    pub fn pod_name(self, name: impl Into<String>) -> Self {
        Self(Settings { pod_name: name.into(), ..self.0 })
    }

    /// The largest review, in bytes: `EVENKEEL_BODY_LIMIT`, 16 MiB. A write is at most 3 MiB, and
    /// a review holds two objects.
    pub fn body_limit(self, body_limit: usize) -> Self {
        Self(Settings { body_limit, ..self.0 })
    }

    /// The most calls that one webhook has in hand at once: `EVENKEEL_CALL_LIMIT`, 256. The API
    /// server is told to try the others again. Lower it for a handler with a slow backend.
    pub fn call_limit(self, call_limit: usize) -> Self {
        Self(Settings { call_limit, ..self.0 })
    }

    /// The age at which a connection is closed after its next reply: `EVENKEEL_CONNECTION_AGE`,
    /// 5 minutes. The API server would keep a busy one for ever, and a new replica get no load. Where the
    /// replicas [steer](crate::Install::steer), the default is 0.
    pub fn connection_age(self, connection_age: Duration) -> Self {
        Self(Settings { connection_age: Some(connection_age), ..self.0 })
    }

    /// Whether to refuse TLS 1.2: `EVENKEEL_TLS_MIN_VERSION=1.3`. The default is to take it.
    pub fn tls13_only(self, is_tls13_only: bool) -> Self {
        Self(Settings { is_tls13_only, ..self.0 })
    }

    /// The cipher suites to allow, by their IANA names: `EVENKEEL_TLS_CIPHERS`, with commas between
    /// them. The default is all that rustls has. A list with no suite of TLS 1.3 leaves those alone.
    pub fn tls_ciphers(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Settings { ciphers: names.into_iter().map(Into::into).collect(), ..self.0 })
    }

    /// Answers admission reviews and routes only for callers with a client certificate from a CA in this PEM file:
    /// `EVENKEEL_CLIENT_CA`. Probes and peers need none, and nor do conversions, for which the
    /// API server cannot present one. The file is read again each second.
    pub fn client_ca(self, file: impl Into<PathBuf>) -> Self {
        Self(Settings { client_ca: Some(file.into()), ..self.0 })
    }

    /// The Common Names or DNS names that such a certificate may have: `EVENKEEL_CLIENT_NAMES`, with
    /// commas between them. The default is any.
    pub fn client_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Settings { client_names: names.into_iter().map(Into::into).collect(), ..self.0 })
    }

    /// How long a draining replica serves on once another is ready: `EVENKEEL_DRAIN_MINIMUM`, 10 s.
    pub fn drain_minimum(mut self, minimum: Duration) -> Self {
        self.0.drain_minimum = minimum;
        self
    }

    /// How long no call must have arrived before it leaves: `EVENKEEL_DRAIN_QUIET`, 1 s.
    pub fn drain_quiet(mut self, quiet: Duration) -> Self {
        self.0.drain_quiet = quiet;
        self
    }

    /// When it leaves regardless: `EVENKEEL_DRAIN_DEADLINE`. The default is 5 s inside the pod's grace
    /// period, which generated manifests give in `EVENKEEL_GRACE`, or else 25 s.
    pub fn drain_deadline(mut self, deadline: Duration) -> Self {
        self.0.drain_deadline = Some(deadline);
        self
    }

    /// How long a new root lasts: `EVENKEEL_ROOT_LIFETIME`, 3,650 days.
    pub fn root_lifetime(mut self, lifetime: Duration) -> Self {
        self.0.lifetimes.root = lifetime;
        self
    }

    /// How long a leaf lasts: `EVENKEEL_LEAF_LIFETIME`, one day.
    pub fn leaf_lifetime(mut self, lifetime: Duration) -> Self {
        self.0.lifetimes.leaf = lifetime;
        self
    }

    /// The longest that an API server may lag behind a bundle: `EVENKEEL_SETTLING_TIME`, 5 s.
    pub fn settling_time(mut self, time: Duration) -> Self {
        self.0.lifetimes.settle = time;
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_cannot_work_are_refused() {
        let (defaults, seconds) = (Options::default, Duration::from_secs);
        defaults().0.check().unwrap();
        for (options, says) in [
            (defaults().root_lifetime(seconds(3600)), "would outlive its root"),
            (defaults().root_lifetime(Duration::MAX), "over 100 years"),
            (defaults().leaf_lifetime(seconds(1)), "no time to renew"),
            (defaults().settling_time(Duration::MAX), "six times the settling time"),
            (defaults().drain_minimum(seconds(26)), "past its deadline"),
            (defaults().drain_deadline(Duration::MAX), "over a day"),
            (defaults().body_limit(0), "refuse every review"),
            (defaults().call_limit(0), "refuse every review"),
            (defaults().client_names(["kube-apiserver"]), "set EVENKEEL_CLIENT_CA too"),
            (defaults().tls_ciphers(["AES128"]), "is no cipher suite"),
            (defaults().namespace("../x"), "not a namespace"),
        ] {
            let error = options.0.check().unwrap_err().to_string();
            assert!(error.contains(says), "{error}");
        }
    }
}
