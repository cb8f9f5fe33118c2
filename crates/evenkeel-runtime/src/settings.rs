//! The settings of one running replica, and their environment variables.

use std::env;
use std::env::VarError;
use std::fmt::Display;
use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use evenkeel_core::ciphers;
use evenkeel_core::drain::Timing;
use evenkeel_core::install::container::{
    BODY_LIMIT, CLIENT_CA, CLIENT_NAMES, HEALTH_LISTEN, LISTEN, MEMORY_LIMIT, POD_NAME, Ports,
    TLS_CIPHERS, TLS_MIN_VERSION,
};
use evenkeel_core::text::{comma_separated, is_dns_label, parse_duration};
use evenkeel_core::trust::Lifetimes;
use kube::Client;

use crate::error::Error;

const LONGEST_DRAIN: Duration = Duration::from_secs(24 * 3600);

/// The settings of one running replica.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the library describes each, for its users")]
pub struct Settings {
    pub listen: SocketAddr,
    pub health_listen: SocketAddr,
    pub namespace: Option<String>,
    pub pod_name: String,
    pub body_limit: usize,
    pub call_limit: usize,
    pub memory_limit: usize,
    pub connection_age: Duration,
    pub is_tls13_only: bool,
    pub ciphers: Vec<String>,
    pub client_ca: Option<PathBuf>,
    pub client_names: Vec<String>,
    pub drain: Timing,
    pub lifetimes: Lifetimes,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: (Ipv6Addr::UNSPECIFIED, Ports::default().webhook).into(),
            health_listen: (Ipv6Addr::UNSPECIFIED, Ports::default().health).into(),
            namespace: None,
            pod_name: String::new(),
            body_limit: 16 << 20,
            call_limit: 256,
            memory_limit: usize::MAX,
            connection_age: Duration::from_secs(300),
            is_tls13_only: false,
            ciphers: Vec::new(),
            client_ca: None,
            client_names: Vec::new(),
            drain: Timing::default(),
            lifetimes: Lifetimes::default(),
        }
    }
}

impl Settings {
    /// The defaults, overridden by the `EVENKEEL_*` environment variables.
    pub fn from_env() -> Result<Self, Error> {
        let mut settings = Self::default();
        let text = |text: &str| text.parse::<String>();
        let address =
            |text: &str| text.parse().map_err(|_| "expected an address such as [::]:9443");
        let number = |text: &str| text.parse().map_err(|_| "expected a plain number");
        read(LISTEN, &mut settings.listen, address)?;
        read(HEALTH_LISTEN, &mut settings.health_listen, address)?;
        read("EVENKEEL_NAMESPACE", &mut settings.namespace, |name| text(name).map(Some))?;
        settings.read_pod_name()?;
        read(BODY_LIMIT, &mut settings.body_limit, number)?;
        read("EVENKEEL_CALL_LIMIT", &mut settings.call_limit, number)?;
        read(MEMORY_LIMIT, &mut settings.memory_limit, number)?;
        read(TLS_MIN_VERSION, &mut settings.is_tls13_only, |version| match version {
            "1.2" => Ok(false),
            "1.3" => Ok(true),
            _ => Err("expected 1.2 or 1.3"),
        })?;
        let list = |text: &str| {
            Some(comma_separated(text)).filter(|list| !list.is_empty()).ok_or("expected a list")
        };
        read(TLS_CIPHERS, &mut settings.ciphers, list)?;
        read(CLIENT_CA, &mut settings.client_ca, |path| path.parse().map(Some))?;
        read(CLIENT_NAMES, &mut settings.client_names, list)?;
        for (variable, duration) in [
            ("EVENKEEL_CONNECTION_AGE", &mut settings.connection_age),
            ("EVENKEEL_DRAIN_MINIMUM", &mut settings.drain.minimum),
            ("EVENKEEL_DRAIN_QUIET", &mut settings.drain.quiet),
            ("EVENKEEL_DRAIN_DEADLINE", &mut settings.drain.deadline),
            ("EVENKEEL_ROOT_LIFETIME", &mut settings.lifetimes.root),
            ("EVENKEEL_LEAF_LIFETIME", &mut settings.lifetimes.leaf),
            ("EVENKEEL_SETTLING_TIME", &mut settings.lifetimes.settle),
        ] {
            read(variable, duration, parse_duration)?;
        }
        Ok(settings)
    }

    pub(crate) fn read_pod_name(&mut self) -> Result<(), Error> {
        read("HOSTNAME", &mut self.pod_name, str::parse)?;
        read(POD_NAME, &mut self.pod_name, str::parse)
    }

    /// The namespace of the Services and the Secrets.
    pub fn namespace_for<'a>(&'a self, client: &'a Client) -> &'a str {
        self.namespace.as_deref().unwrap_or(client.default_namespace())
    }

    pub(crate) fn cipher_suites(&self) -> Result<Vec<u16>, Error> {
        ciphers::allowed(&self.ciphers)
            .map_err(|bad| Error::Setting(format!("{TLS_CIPHERS}: {bad}")))
    }

    /// Refuses settings that cannot work.
    pub fn check(&self) -> Result<(), Error> {
        self.lifetimes.check().map_err(|error| Error::Setting(error.to_string()))?;
        self.cipher_suites()?;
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
        } else if self.client_ca.is_none() && !self.client_names.is_empty() {
            format!(
                "anyone can make a certificate with one of the client names: set {CLIENT_CA} too"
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
