//! The settings of one running replica, and their environment variables.

use std::env;
use std::env::VarError;
use std::fmt::Display;
use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use evenkeel_core::ciphers;
use evenkeel_core::drain::{DEFAULT_DEADLINE, DEFAULT_MINIMUM, LONGEST_DRAIN, MARGIN, Timing};
use evenkeel_core::install::container::{
    BODY_LIMIT, CLIENT_CA, CLIENT_NAMES, DRAIN_DEADLINE, DRAIN_MINIMUM, GRACE, HEALTH_LISTEN,
    LEAF_LIFETIME, LISTEN, MEMORY_LIMIT, OTHER_WORKLOAD, POD_NAME, Ports, RECREATE, ROOT_LIFETIME,
    SETTLING_TIME, STEER, TLS_CIPHERS, TLS_MIN_VERSION, WORKLOAD,
};
use evenkeel_core::steering::Steering;
use evenkeel_core::text::{comma_separated, is_dns_label, is_dns_subdomain, parse_duration};
use evenkeel_core::trust::Lifetimes;
use kube::Client;

use crate::error::Error;

/// How much longer than its minimum a drain lasts when no successor is on its way.
const EXTRA_PATIENCE: Duration = Duration::from_secs(15);

const CONNECTION_AGE: Duration = Duration::from_secs(300);

/// What runs a replica's pod.
#[derive(Debug, Clone, PartialEq)]
pub enum Workload {
    /// It makes a pod's successor while that pod still runs.
    Deployment(String),
    /// Its next pod may have to wait until this one has gone, as in a StatefulSet.
    Other,
}

/// The settings of one running replica.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the library describes each, for its users")]
pub struct Settings {
    pub listen: SocketAddr,
    pub health_listen: SocketAddr,
    pub namespace: Option<String>,
    pub pod_name: String,
    pub workload: Option<Workload>,
    pub is_recreated: bool,
    pub grace: Option<Duration>,
    pub steering: Steering,
    pub body_limit: usize,
    pub call_limit: usize,
    pub memory_limit: usize,
    pub connection_age: Option<Duration>,
    pub is_tls13_only: bool,
    pub ciphers: Vec<String>,
    pub client_ca: Option<PathBuf>,
    pub client_names: Vec<String>,
    pub drain_minimum: Duration,
    pub drain_quiet: Duration,
    pub drain_deadline: Option<Duration>,
    pub lifetimes: Lifetimes,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: (Ipv6Addr::UNSPECIFIED, Ports::default().webhook).into(),
            health_listen: (Ipv6Addr::UNSPECIFIED, Ports::default().health).into(),
            namespace: None,
            pod_name: String::new(),
            workload: None,
            is_recreated: false,
            grace: None,
            steering: Steering::Off,
            body_limit: 16 << 20,
            call_limit: 256,
            memory_limit: usize::MAX,
            connection_age: None,
            is_tls13_only: false,
            ciphers: Vec::new(),
            client_ca: None,
            client_names: Vec::new(),
            drain_minimum: DEFAULT_MINIMUM,
            drain_quiet: Duration::from_secs(1),
            drain_deadline: None,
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
        settings.read_pod()?;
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
        read("EVENKEEL_CONNECTION_AGE", &mut settings.connection_age, some_duration)?;
        read(DRAIN_DEADLINE, &mut settings.drain_deadline, some_duration)?;
        for (variable, duration) in [
            (DRAIN_MINIMUM, &mut settings.drain_minimum),
            ("EVENKEEL_DRAIN_QUIET", &mut settings.drain_quiet),
            (ROOT_LIFETIME, &mut settings.lifetimes.root),
            (LEAF_LIFETIME, &mut settings.lifetimes.leaf),
            (SETTLING_TIME, &mut settings.lifetimes.settle),
        ] {
            read(variable, duration, parse_duration)?;
        }
        Ok(settings)
    }

    /// Reads what the manifests say of the pod, which a program cannot know.
    pub(crate) fn read_pod(&mut self) -> Result<(), Error> {
        if self.pod_name.is_empty() {
            read("HOSTNAME", &mut self.pod_name, str::parse)?;
            read(POD_NAME, &mut self.pod_name, str::parse)?;
        }
        read(WORKLOAD, &mut self.workload, workload)?;
        read(RECREATE, &mut self.is_recreated, str::parse)?;
        read(GRACE, &mut self.grace, some_duration)?;
        read(STEER, &mut self.steering, str::parse)
    }

    pub(crate) fn drain(&self) -> Timing {
        let (minimum, quiet) = (self.drain_minimum, self.drain_quiet);
        let of_grace =
            self.grace.map(|it| it.saturating_sub(MARGIN).max(minimum).min(LONGEST_DRAIN));
        let deadline = self.drain_deadline.or(of_grace).unwrap_or(DEFAULT_DEADLINE);
        // A replica that does not know its workload cannot see that no successor will come.
        let patience = self.workload.as_ref().map(|_| minimum.saturating_add(EXTRA_PATIENCE));
        Timing { minimum, quiet, patience: patience.unwrap_or(deadline), deadline }
    }

    /// No steering reaches a pooled connection, and each one to a dead node would fail a call.
    pub(crate) fn connection_age(&self) -> Duration {
        let default = if self.steering == Steering::Off { CONNECTION_AGE } else { Duration::ZERO };
        self.connection_age.unwrap_or(default)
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
        let Timing { minimum, deadline, .. } = self.drain();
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

fn some_duration(text: &str) -> Result<Option<Duration>, impl Display + use<>> {
    parse_duration(text).map(Some)
}

fn workload(text: &str) -> Result<Option<Workload>, &'static str> {
    match text.strip_prefix("deployment/").filter(|name| is_dns_subdomain(name)) {
        Some(name) => Ok(Some(Workload::Deployment(name.into()))),
        None if text == OTHER_WORKLOAD => Ok(Some(Workload::Other)),
        None => Err("expected deployment/NAME, or the word other"),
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

#[test]
fn the_deadline_follows_the_grace_period_unless_it_is_set() {
    let seconds = Duration::from_secs;
    let times = |settings: &Settings| [settings.drain().patience, settings.drain().deadline];
    let mut settings = Settings::default();
    assert_eq!(times(&settings), [25, 25].map(seconds));
    settings.drain_deadline = Some(seconds(90));
    assert_eq!(times(&settings), [90, 90].map(seconds));
    (settings.workload, settings.grace) = (Some(Workload::Other), Some(seconds(150)));
    assert_eq!(times(&settings), [25, 90].map(seconds));
    settings.drain_deadline = None;
    assert_eq!(times(&settings), [25, 145].map(seconds));
    settings.grace = Some(Duration::ZERO);
    settings.check().unwrap();
}
