//! The one model under evenkeel's tools: it reads and edits manifests, knows each [kind](KINDS), and
//! gives typed views of workloads, Services, RBAC and webhooks. Nothing here does I/O or reads a clock.
//!
//! The command line is the stable interface. This crate is not.

mod backend;
mod catalog;
mod crd;
pub mod helm;
mod injector;
mod installer;
mod inventory;
mod kinds;
pub mod manifest;
mod matching;
mod network_policy;
mod object;
pub mod olm;
mod ownership;
mod pod;
mod rbac;
mod replicas;
mod selectors;
mod service;
mod slim;
mod store;
mod volume;
mod webhook;
mod workload;

pub use backend::ServiceBackend;
pub use catalog::{Catalog, Details, Discovered, Resource, defined_by};
pub use crd::{CrdVersion, SCHEMA_NOTES, maturity};
pub use injector::{INJECTOR_ANNOTATIONS, injector_annotation};
pub use installer::{Installer, Turn};
pub use inventory::{Inventory, Listed, Source};
pub use kinds::{KINDS, Kind, Lifetime, Pods, Update};
pub use matching::{ApiRequest, EXEMPTION_PREFIX, Match, NAME_LABEL};
pub use network_policy::{IngressRule, NetworkPolicy};
pub use object::{BadInput, LAST_APPLIED, Object, dotted, items, text};
pub use ownership::{OWNERS, Owner};
pub use pod::{Container, ContainerPort, EnvVar, PodSpec, PortRef};
pub use rbac::{Binding, PolicyRule, Rbac, Role};
pub use replicas::{added_name, args, is_sidecar, port_of};
pub use selectors::Selectors;
pub use service::{Service, ServicePort};
pub use slim::{EXAMPLE, EXAMPLE_IS_VALID};
pub use volume::{KeyToPath, SecretSource, Volume, VolumeMount};
pub use webhook::{Destination, InvalidDestination, Webhook, check_url};
pub use workload::Workload;
