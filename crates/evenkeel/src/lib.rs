//! Kubernetes webhooks that admit nothing unchecked while they install, and fail no call after
//! that.
//!
//! Declare the handlers once, as [`Webhooks`]. The same declaration gives the install
//! [`Manifests`] and the running [`Server`], which makes its own certificates, keeps every
//! `caBundle` right, is Ready only once it is trusted, and drains before it leaves.
//!
//! ```no_run
//! use evenkeel::{Denial, Install, Request, Webhooks};
//! use k8s_openapi::api::core::v1::Pod;
//!
//! async fn require_team(pod: Pod, _: Request<Pod>) -> Result<(), Denial> {
//!     match pod.metadata.labels.unwrap_or_default().contains_key("team") {
//!         true => Ok(()),
//!         false => Err(Denial::field("metadata.labels", "must name a team")),
//!     }
//! }
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let webhooks = Webhooks::new("pod-policy").validate("team.pods.example.com", require_team);
//!
//! // At build time:
//! let install = Install::in_cluster("pod-policy", "example.com/pod-policy:1");
//! print!("{}", webhooks.manifests(install)?);
//!
//! // In the pod:
//! let client = kube::Client::try_default().await?;
//! webhooks.bind(client).await?.run_until_signal().await?;
//! # Ok(())
//! # }
//! ```
//!
//! The crate installs nothing process-wide: no crypto provider, no logger and no metrics registry.
//! It listens for signals only in [`Server::run_until_signal`].
//!
//! The default feature `cel` gives [`Hub`], [`testing::RoundTrips`] and [`testing::generate`]. A program
//! that uses none of them can turn it off, and then compiles no CEL interpreter.
//!
//! With the feature `opentelemetry`, the `tracing` span of each call joins the API server's trace.

mod caches;
mod certificates;
mod check;
mod declaration;
mod error;
mod gate;
mod handle;
mod handlers;
mod laptop;
mod manifests;
mod migration;
mod on_drop;
mod options;
mod release;
mod rules;
mod server;
mod store;
pub mod testing;
mod webhooks;

pub use caches::Cached;
pub use certificates::Certificates;
pub use error::Error;
pub use evenkeel_core::lazy::Lazy;
pub use evenkeel_core::review::Denial;
pub use evenkeel_core::review::admission::{Operation, User};
pub use gate::Gate;
pub use handle::Handle;
#[cfg(feature = "cel")]
pub use handlers::Hub;
pub use handlers::{Conversion, Hook, Request, Scope, Typed};
pub use manifests::{Chart, ChartValue, Install, Manifests, OlmBundle, Stage};
pub use migration::Migration;
pub use options::Options;
pub use rules::Rule;
pub use server::Server;
pub use webhooks::Webhooks;
pub use {k8s_openapi, kube};
