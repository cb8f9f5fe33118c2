//! What the user chooses for a workload's sidecars: by flags, or by annotations that overrule them.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use evenkeel_core::ciphers;
use evenkeel_core::drain::{
    DEFAULT_MINIMUM, GRACE_SECONDS, LONGEST_DRAIN, MARGIN, SHORT_GRACE_SECONDS,
};
use evenkeel_core::install::container::{
    BODY_LIMIT, DRAIN_DEADLINE, DRAIN_MINIMUM, LEAF_LIFETIME, ROOT_LIFETIME, SETTLING_TIME,
    TLS_CIPHERS, TLS_MIN_VERSION,
};
use evenkeel_core::registration::Labels;
use evenkeel_core::text::{comma_separated, is_dns_subdomain, parse_duration};
use evenkeel_core::trust::Lifetimes;
use evenkeel_objects::{Object, Workload};
use evenkeel_versions::quantity;

use crate::draft::{Draft, Refusal, refusal};
use crate::mode::Mode;

/// Below this, the sidecar is killed as it starts. It also catches `64m` for `64Mi`.
const LEAST_MEMORY: f64 = (16 << 20) as f64;

const LONGEST_VALUE: usize = 4096;

/// The settings that `inject` does not work out itself, by what they take.
const COUNTS: [&str; 2] = [BODY_LIMIT, "EVENKEEL_CALL_LIMIT"];
const DURATIONS: [&str; 7] = [
    "EVENKEEL_CONNECTION_AGE",
    DRAIN_DEADLINE,
    DRAIN_MINIMUM,
    "EVENKEEL_DRAIN_QUIET",
    LEAF_LIFETIME,
    ROOT_LIFETIME,
    SETTLING_TIME,
];

/// How the annotations start that evenkeel reads, and how those on a workload go on.
const PREFIX: &str = "evenkeel.dev/";
const ANNOTATIONS: [&str; 10] = [
    "budget",
    "check-route",
    "env",
    "limits",
    "mode",
    "pull-secret",
    "requests",
    "secret",
    "steer",
    "waive",
];

/// The flags of `evenkeel inject` that an annotation of the same name overrules.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Tuning {
    /// The sidecar's requests, as in cpu=200m,memory=64Mi.
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',')]
    pub(crate) requests: Vec<Amount>,
    /// The sidecar's limits, in the same form.
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',')]
    pub(crate) limits: Vec<Amount>,
    /// A variable for the sidecar, as in EVENKEEL_DRAIN_DEADLINE=5m. Repeat it.
    #[arg(long, value_name = "NAME=VALUE")]
    pub(crate) env: Vec<Variable>,
    /// A Secret for pulling the sidecar's image. Repeat it.
    #[arg(long = "pull-secret", value_name = "NAME", value_parser = secret_name)]
    pub(crate) pull_secrets: Vec<String>,
    /// For an API server that picks endpoints itself, as on GKE and k3s: keep calls coming to a sole
    /// replica as it drains, and away from a dead node. The pods' account may then write an EndpointSlice
    /// of their Service, and mark them as not Ready.
    #[arg(long)]
    pub(crate) steer: bool,
    /// Hold a new pod until the API server has reached the sidecar's port. The pods' account may then get
    /// pods/proxy in its namespace. It is the default where the account has that right already.
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) check_route: Option<bool>,
    /// With false, add no disruption budget. Say so if one outside the input covers the pods.
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) budget: Option<bool>,
    /// A policy can choose these for one workload too. The flags for them are among the options.
    #[arg(skip)]
    pub(crate) mode: Option<Mode>,
    #[arg(skip)]
    pub(crate) image: Option<String>,
    #[arg(skip)]
    pub(crate) secrets: Vec<String>,
}

/// A request or a limit.
#[derive(Debug, Clone)]
pub(crate) struct Amount {
    pub resource: String,
    pub quantity: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Variable {
    pub name: String,
    pub value: String,
}

impl Tuning {
    /// These flags, with what the annotations of `workload` say.
    pub(crate) fn for_workload(&self, workload: &Workload<'_>) -> Result<Self, Refusal> {
        let by_spaces = |text: &str| text.split_whitespace().map(str::to_owned).collect();
        let mut this = self.clone();
        this.requests.extend(annotated(workload, "requests", comma_separated, str::parse)?);
        this.limits.extend(annotated(workload, "limits", comma_separated, str::parse)?);
        this.env.extend(annotated(workload, "env", by_spaces, str::parse)?);
        this.pull_secrets.extend(annotated(workload, "pull-secret", comma_separated, secret_name)?);
        let switch = |name| {
            let whole = |text: &str| vec![text.trim().to_lowercase()];
            let parse = |text: &str| text.parse().map_err(|_| "expected true or false".to_owned());
            annotated(workload, name, whole, parse).map(|mut said| said.pop())
        };
        this.steer = switch("steer")?.unwrap_or(this.steer);
        this.check_route = switch("check-route")?.or(this.check_route);
        this.budget = switch("budget")?.or(this.budget);
        let refuse = |cause| {
            refusal(workload.object, "/metadata", format!("its sidecar would not start: {cause}"))
        };
        this.check(workload).map_err(refuse)?;
        Ok(this)
    }

    /// What no single value shows.
    fn check(&self, workload: &Workload<'_>) -> Result<(), String> {
        for (resource, limit) in by_resource(&self.limits) {
            let request = by_resource(&self.requests).get(resource).copied();
            if let Some(request) = request.filter(|request| exceeds(request, limit)) {
                return Err(format!(
                    "it requests {request} of {resource}, so raise the limit of {limit}"
                ));
            }
        }
        let minimum = self.duration(DRAIN_MINIMUM).unwrap_or(DEFAULT_MINIMUM);
        if !(minimum..=LONGEST_DRAIN).contains(&self.deadline(workload)) {
            return Err(format!(
                "make {DRAIN_DEADLINE} at least the drain's minimum of {minimum:?}, and at most a day"
            ));
        }
        let usual = Lifetimes::default();
        let lifetimes = Lifetimes {
            root: self.duration(ROOT_LIFETIME).unwrap_or(usual.root),
            leaf: self.duration(LEAF_LIFETIME).unwrap_or(usual.leaf),
            settle: self.duration(SETTLING_TIME).unwrap_or(usual.settle),
        };
        lifetimes.check().map_err(|error| error.to_string())
    }

    /// How much of the pod's grace period the drain takes. The application keeps its own after that.
    pub(crate) fn drain_seconds(&self, workload: &Workload<'_>) -> u64 {
        self.deadline(workload).saturating_add(MARGIN).as_secs()
    }

    fn deadline(&self, workload: &Workload<'_>) -> Duration {
        let grace = if workload.as_owner().recreates { SHORT_GRACE_SECONDS } else { GRACE_SECONDS };
        self.duration(DRAIN_DEADLINE).unwrap_or(Duration::from_secs(grace) - MARGIN)
    }

    fn duration(&self, name: &str) -> Option<Duration> {
        parse_duration(&self.env.iter().rfind(|variable| variable.name == name)?.value).ok()
    }

    /// Whether anything is asked that only a sidecar can give.
    pub(crate) fn needs_a_sidecar(&self) -> bool {
        self.steer || self.check_route == Some(true)
    }
}

/// The quantity of each resource. Of two, the later counts.
pub(crate) fn by_resource(amounts: &[Amount]) -> BTreeMap<&str, &str> {
    amounts.iter().map(|it| (it.resource.as_str(), it.quantity.as_str())).collect()
}

/// Whether one quantity is more than another.
pub(crate) fn exceeds(one: &str, other: &str) -> bool {
    quantity(&one.into()) > quantity(&other.into())
}

/// An annotation of a workload, or else of its pods. Some charts let their users set only one kind.
pub(crate) fn annotation(workload: &Workload<'_>, key: &str) -> Option<String> {
    annotations(workload).into_iter().find_map(|mut all| all.remove(key))
}

fn annotations(workload: &Workload<'_>) -> [Labels; 3] {
    let own = |object: &Object| object.labels("/metadata/annotations");
    let of_pods = workload.object.labels(&workload.annotations_pointer());
    [own(workload.runner), own(workload.object), of_pods]
}

/// A misspelt annotation would otherwise do nothing, in silence.
pub(crate) fn warn_of_unknown_annotations(workload: &Workload<'_>, draft: &mut Draft<'_>) {
    for key in annotations(workload).into_iter().flat_map(Labels::into_keys) {
        if key.strip_prefix(PREFIX).is_some_and(|name| !ANNOTATIONS.contains(&name)) {
            let name = workload.object.reference();
            let known = ANNOTATIONS.join(", ");
            draft.warn(format!("{name}: inject ignores its annotation {key}, and knows {known}"));
        }
    }
}

fn annotated<T>(
    workload: &Workload<'_>,
    name: &str,
    split: impl Fn(&str) -> Vec<String>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, Refusal> {
    let key = format!("{PREFIX}{name}");
    let items = annotation(workload, &key).map(|text| split(&text)).unwrap_or_default();
    let refuse = |item, cause| {
        refusal(workload.object, "/metadata", format!("its {key} has {item:?}: {cause}"))
    };
    items.iter().map(|item| parse(item).map_err(|cause| refuse(item, cause))).collect()
}

/// Reads the name of an image.
pub fn image_reference(text: &str) -> Result<String, String> {
    let is_plain =
        (1..=LONGEST_VALUE).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic());
    let expected =
        || format!("{text:?} is no image reference: give one such as example.com/evenkeel:1");
    is_plain.then(|| text.to_owned()).ok_or_else(expected)
}

pub(crate) fn secret_name(text: &str) -> Result<String, String> {
    let name = Some(text.to_owned()).filter(|name| is_dns_subdomain(name));
    name.ok_or("expected a Secret's name, as in registry-key".into())
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (resource, amount) = text.split_once('=').unwrap_or_default();
        let resource = resource.trim();
        let amount = amount.trim();
        let (least, example) = match resource {
            "cpu" => (0.001, "of at least 1m, as in cpu=200m"),
            "memory" => (LEAST_MEMORY, "of at least 16Mi, as in memory=64Mi"),
            "ephemeral-storage" => (1.0, "as in ephemeral-storage=10Mi"),
            _ => return Err("expected cpu, memory or ephemeral-storage, as in cpu=200m".into()),
        };
        if !quantity(&amount.into()).is_some_and(|it| (least..1e18).contains(&it)) {
            return Err(format!("expected an amount {example}"));
        }
        Ok(Self { resource: resource.into(), quantity: amount.into() })
    }
}

impl FromStr for Variable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_a_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let pair = text.split_once('=').filter(|(name, _)| is_a_name(name));
        let (name, value) =
            pair.ok_or("expected NAME=VALUE, with a space or a line between two")?;
        let expected = match name {
            _ if text.len() > LONGEST_VALUE => Some(format!("at most {LONGEST_VALUE} bytes")),
            _ if value.contains(",EVENKEEL_") => {
                Some("a space or a line between two, and no comma".into())
            }
            _ if DURATIONS.contains(&name) => {
                parse_duration(value).is_err().then(|| "a duration such as 90s or 5m".into())
            }
            _ if COUNTS.contains(&name) => (!value.parse().is_ok_and(|it: usize| it > 0))
                .then(|| "a plain number above 0".into()),
            TLS_MIN_VERSION => (!["1.2", "1.3"].contains(&value)).then(|| "1.2 or 1.3".into()),
            TLS_CIPHERS => ciphers::allowed(&comma_separated(value))
                .err()
                .map(|bad| format!("cipher suites: {bad}")),
            _ if name.to_uppercase().starts_with("EVENKEEL") => {
                let known = [&COUNTS[..], &DURATIONS, &[TLS_CIPHERS, TLS_MIN_VERSION]].concat();
                Some(format!("one of {}: inject sets the others itself", known.join(", ")))
            }
            _ => None,
        };
        match expected {
            Some(expected) => Err(format!("expected {expected}")),
            None => Ok(Self { name: name.into(), value: value.into() }),
        }
    }
}
