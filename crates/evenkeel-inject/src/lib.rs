//! Plans `evenkeel inject`: the edits that protect an install's webhooks, or why there are none.
//!
//! A *route* is a Service's port that the API server calls. A *site* is one port on some pods, with
//! every route to it, and gets one sidecar. A *group* is the sites that share a workload, and gets
//! one mode.

mod access;
mod arguments;
mod autoscaler;
mod bundle;
mod chart;
mod choice;
mod client_auth;
mod container;
mod dependents;
mod draft;
mod evictions;
mod group;
mod hazards;
mod hook;
mod issuer;
mod istio;
mod limit_range;
mod links;
mod live;
mod mesh;
mod mode;
mod mount;
mod obstacles;
mod options;
mod overwrites;
mod plan;
mod policy;
mod ports;
mod rerun;
mod resources;
mod route;
mod routing;
mod secrets;
mod self_registering;
mod sidecar;
mod site;
mod targets;
mod template;
mod tuning;
mod without_sidecar;

pub use bundle::plan_bundle;
pub use draft::{Injection, Refusal, Refusals};
pub use mode::Mode;
pub use options::{BadName, NamedSecret, NamedService, Options};
pub use plan::plan;
pub use policy::Policy;
pub use tuning::{Tuning, image_reference};
