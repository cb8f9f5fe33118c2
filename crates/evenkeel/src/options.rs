//! The settings of one running replica.

use std::env::{self, VarError};
use std::fmt::Display;
use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use evenkeel_core::drain::Timing;
use evenkeel_core::text::{is_dns_label, parse_duration};
use evenkeel_core::trust::Lifetimes;

use crate::Error;

pub(crate) const WEBHOOK_PORT: u16 = 9443;
pub(crate) const HEALTH_PORT: u16 = 8081;

// Not `EVENKEEL_PORT`: Kubernetes would set that itself beside any Service named `evenkeel`.
/// The variable for the webhook's address.
pub const LISTEN: &str = "EVENKEEL_LISTEN";
/// The variable for the address of probes and metrics.
pub const HEALTH_LISTEN: &str = "EVENKEEL_HEALTH_LISTEN";
/// The variable for the size of the largest review.
pub const BODY_LIMIT: &str = "EVENKEEL_BODY_LIMIT";
/// The variable for the pod's name.
pub const POD_NAME: &str = "EVENKEEL_POD_NAME";

const LONGEST_DRAIN: Duration = Duration::from_secs(24 * 3600);

/// The settings of one running replica. Each method names its environment variable and default.
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    pub(crate) listen: SocketAddr,
    pub(crate) health_listen: SocketAddr,
    pub(crate) namespace: Option<String>,
    pub(crate) pod_name: String,
    pub(crate) body_limit: usize,
    pub(crate) call_limit: usize,
    pub(crate) connection_age: Duration,
    pub(crate) drain: Timing,
    pub(crate) lifetimes: Lifetimes,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv6Addr::UNSPECIFIED, WEBHOOK_PORT).into(),
            health_listen: (Ipv6Addr::UNSPECIFIED, HEALTH_PORT).into(),
            namespace: None,
            pod_name: String::new(),
            body_limit: 16 << 20,
            call_limit: 256,
            connection_age: Duration::from_secs(300),
            drain: Timing::default(),
            lifetimes: Lifetimes::default(),
        }
    }
}

impl Options {
    /// The defaults, overridden by the `EVENKEEL_*` environment variables.
    pub fn from_env() -> Result<Self, Error> {
        let mut options = Self::default();
        let text = |text: &str| text.parse::<String>();
        let address =
            |text: &str| text.parse().map_err(|_| "expected an address such as [::]:9443");
        let number = |text: &str| text.parse().map_err(|_| "expected a plain number");
        read(LISTEN, &mut options.listen, address)?;
        read(HEALTH_LISTEN, &mut options.health_listen, address)?;
        read("EVENKEEL_NAMESPACE", &mut options.namespace, |name| text(name).map(Some))?;
        read("HOSTNAME", &mut options.pod_name, text)?;
        read(POD_NAME, &mut options.pod_name, text)?;
        read(BODY_LIMIT, &mut options.body_limit, number)?;
        read("EVENKEEL_CALL_LIMIT", &mut options.call_limit, number)?;
        for (variable, duration) in [
            ("EVENKEEL_CONNECTION_AGE", &mut options.connection_age),
            ("EVENKEEL_DRAIN_MINIMUM", &mut options.drain.minimum),
            ("EVENKEEL_DRAIN_QUIET", &mut options.drain.quiet),
            ("EVENKEEL_DRAIN_DEADLINE", &mut options.drain.deadline),
            ("EVENKEEL_ROOT_LIFETIME", &mut options.lifetimes.root),
            ("EVENKEEL_LEAF_LIFETIME", &mut options.lifetimes.leaf),
            ("EVENKEEL_SETTLING_TIME", &mut options.lifetimes.settle),
        ] {
            read(variable, duration, parse_duration)?;
        }
        Ok(options)
    }

    /// Where to serve webhooks, over TLS: `EVENKEEL_LISTEN`, `[::]:9443`. `[::]` takes IPv4 too,
    /// and works on a host without IPv6.
    pub fn listen(self, listen: SocketAddr) -> Self {
        Self { listen, ..self }
    }

    /// Where to serve probes and metrics, without TLS: `EVENKEEL_HEALTH_LISTEN`, `[::]:8081`.
    pub fn health_listen(self, health_listen: SocketAddr) -> Self {
        Self { health_listen, ..self }
    }

    /// The namespace of the Service and the Secret: `EVENKEEL_NAMESPACE`, the client's default.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// The name by which a replica knows itself among the Service's endpoints:
    /// `EVENKEEL_POD_NAME`, or else `HOSTNAME`.
    pub fn pod_name(self, name: impl Into<String>) -> Self {
        Self { pod_name: name.into(), ..self }
    }

    /// The largest review, in bytes: `EVENKEEL_BODY_LIMIT`, 16 MiB. A write is at most 3 MiB, and
    /// a review holds two objects.
    pub fn body_limit(self, body_limit: usize) -> Self {
        Self { body_limit, ..self }
    }

    /// The most calls that one webhook has in hand at once: `EVENKEEL_CALL_LIMIT`, 256. The API
    /// server is told to try the others again. Lower it for a handler with a slow backend.
    pub fn call_limit(self, call_limit: usize) -> Self {
        Self { call_limit, ..self }
    }

    /// The age at which a connection is closed after its next reply: `EVENKEEL_CONNECTION_AGE`,
    /// 5 minutes. The API server would keep a busy one for ever, and a new replica get no load.
    pub fn connection_age(self, connection_age: Duration) -> Self {
        Self { connection_age, ..self }
    }

    /// How long a draining replica serves on once another is ready: `EVENKEEL_DRAIN_MINIMUM`, 10 s.
    pub fn drain_minimum(mut self, minimum: Duration) -> Self {
        self.drain.minimum = minimum;
        self
    }

    /// How long no call must have arrived before it leaves: `EVENKEEL_DRAIN_QUIET`, 1 s.
    pub fn drain_quiet(mut self, quiet: Duration) -> Self {
        self.drain.quiet = quiet;
        self
    }

    /// When it leaves regardless: `EVENKEEL_DRAIN_DEADLINE`, 25 s. Keep it 5 s inside the pod's
    /// `terminationGracePeriodSeconds`.
    pub fn drain_deadline(mut self, deadline: Duration) -> Self {
        self.drain.deadline = deadline;
        self
    }

    /// How long a new root lasts: `EVENKEEL_ROOT_LIFETIME`, 3,650 days.
    pub fn root_lifetime(mut self, lifetime: Duration) -> Self {
        self.lifetimes.root = lifetime;
        self
    }

    /// How long a leaf lasts: `EVENKEEL_LEAF_LIFETIME`, one day.
    pub fn leaf_lifetime(mut self, lifetime: Duration) -> Self {
        self.lifetimes.leaf = lifetime;
        self
    }

    /// The longest that an API server may lag behind a bundle: `EVENKEEL_SETTLING_TIME`, 5 s.
    pub fn settling_time(mut self, time: Duration) -> Self {
        self.lifetimes.settle = time;
        self
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.lifetimes.check().map_err(|error| Error::Setting(error.to_string()))?;
        let Timing { minimum, deadline, .. } = self.drain;
        let problem = if self.body_limit == 0 || self.call_limit == 0 {
            "a body or call limit of 0 would refuse every review: raise it".to_owned()
        } else if deadline > LONGEST_DRAIN {
            format!("the drain deadline ({deadline:?}) is over a day: shorten it")
        } else if minimum > deadline {
            format!(
                "the drain minimum ({minimum:?}) is past its deadline ({deadline:?}): raise the \
                 deadline"
            )
        } else if let Some(name) = self.namespace.as_ref().filter(|name| !is_dns_label(name)) {
            format!("{name:?} is not a namespace's name: use lowercase letters, digits and '-'")
        } else {
            return Ok(());
        };
        Err(Error::Setting(problem))
    }
}

fn read<T, E: Display>(
    variable: &str,
    into: &mut T,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<(), Error> {
    match env::var(variable) {
        Ok(text) if !text.is_empty() => {
            let refuse = |cause| Error::Setting(format!("{variable} is {text:?}: {cause}"));
            *into = parse(&text).map_err(refuse)?;
            Ok(())
        }
        Err(VarError::NotUnicode(_)) => Err(Error::Setting(format!("{variable} is not UTF-8"))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_cannot_work_are_refused() {
        let (defaults, seconds) = (Options::default, Duration::from_secs);
        defaults().check().unwrap();
        for (options, says) in [
            (defaults().root_lifetime(seconds(3600)), "would outlive its root"),
            (defaults().root_lifetime(Duration::MAX), "over 100 years"),
            (defaults().leaf_lifetime(seconds(1)), "no time to renew"),
            (defaults().settling_time(Duration::MAX), "six times the settling time"),
            (defaults().drain_minimum(seconds(26)), "past its deadline"),
            (defaults().drain_deadline(Duration::MAX), "over a day"),
            (defaults().body_limit(0), "refuse every review"),
            (defaults().call_limit(0), "refuse every review"),
            (defaults().namespace("../x"), "not a namespace"),
        ] {
            let error = options.check().unwrap_err().to_string();
            assert!(error.contains(says), "{error}");
        }
    }
}
