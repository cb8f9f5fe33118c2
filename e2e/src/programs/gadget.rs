//! An operator in each release of a version's life.

use evenkeel::{Denial, Hook, Hub, Request, Webhooks};
use kube::api::DynamicObject;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::NAME;

#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1alpha1", kind = "Gadget", root = "Alpha", namespaced)]
struct AlphaSpec {
    size: u32,
    team: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    ports: Vec<AlphaPort>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct AlphaPort {
    name: String,
    port: u16,
}

#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Gadget", root = "Stable", namespaced)]
struct StableSpec {
    replicas: u32,
    contact: Option<Contact>,
    color: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    listeners: Vec<Listener>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Contact {
    team: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
struct Listener {
    name: String,
    number: u16,
    protocol: Option<String>,
}

/// v1alpha1, once it has one more field.
#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1alpha1",
    kind = "Gadget",
    root = "WiderAlpha",
    namespaced
)]
struct WiderAlphaSpec {
    #[serde(flatten)]
    alpha: AlphaSpec,
    weight: Option<u32>,
}

/// v1, once it has that field and another.
#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Gadget", root = "Wider", namespaced)]
struct WiderSpec {
    #[serde(flatten)]
    stable: StableSpec,
    weight: Option<u32>,
    finish: Option<String>,
}

impl From<Alpha> for Stable {
    fn from(Alpha { metadata, spec }: Alpha) -> Self {
        let listener = |AlphaPort { name, port }| Listener { name, number: port, protocol: None };
        let listeners = spec.ports.into_iter().map(listener).collect();
        let contact = spec.team.map(|team| Contact { team });
        Self { metadata, spec: StableSpec { replicas: spec.size, contact, color: None, listeners } }
    }
}

impl From<Stable> for Alpha {
    fn from(Stable { metadata, spec }: Stable) -> Self {
        let port = |Listener { name, number, .. }| AlphaPort { name, port: number };
        let ports = spec.listeners.into_iter().map(port).collect();
        let team = spec.contact.map(|contact| contact.team);
        Self { metadata, spec: AlphaSpec { size: spec.replicas, team, ports } }
    }
}

impl From<WiderAlpha> for Wider {
    fn from(WiderAlpha { metadata, spec }: WiderAlpha) -> Self {
        let Stable { metadata, spec: stable } = Alpha { metadata, spec: spec.alpha }.into();
        Self { metadata, spec: WiderSpec { stable, weight: spec.weight, finish: None } }
    }
}

impl From<Wider> for WiderAlpha {
    fn from(Wider { metadata, spec }: Wider) -> Self {
        let Alpha { metadata, spec: alpha } = Stable { metadata, spec: spec.stable }.into();
        Self { metadata, spec: WiderAlphaSpec { alpha, weight: spec.weight } }
    }
}

/// A release of the operator.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Release {
    /// With v1alpha1 alone.
    First,
    /// Adds v1.
    Second,
    /// Adds fields.
    Third,
    /// Stores in v1.
    Fourth,
    /// With v1 alone.
    Last,
}

impl Release {
    /// Its versions.
    pub fn conversion(self) -> evenkeel::Conversion {
        let wider = || Hub::<Wider>::new().spoke::<WiderAlpha>();
        match self {
            Self::First => Hub::<Alpha>::new().into(),
            Self::Second => Hub::<Stable>::new().stored_as("v1alpha1").spoke::<Alpha>().into(),
            Self::Third => wider().stored_as("v1alpha1").into(),
            Self::Fourth => wider().into(),
            Self::Last => Hub::<Wider>::new().into(),
        }
    }

    /// The declaration.
    pub fn webhooks(self) -> Webhooks {
        let hook =
            Hook::new("validate.gadgets.example.com").resource("example.com", "*", "gadgets");
        let deny = move |gadget: DynamicObject, _: Request<DynamicObject>| async move {
            match self == Self::Fourth && gadget.labels().contains_key("obsolete") {
                true => Err(Denial::forbidden("this release takes no obsolete gadget")),
                false => Ok(()),
            }
        };
        Webhooks::new(NAME).convert(self.conversion()).validate_as(hook, deny)
    }
}
