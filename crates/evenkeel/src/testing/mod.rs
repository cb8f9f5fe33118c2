//! Testing handlers with no cluster.
//!
//! ```
//! use evenkeel::testing::Review;
//! use evenkeel::{Denial, Request, Webhooks};
//! use k8s_openapi::api::core::v1::Pod;
//! use kube::ResourceExt;
//!
//! async fn label(mut pod: Pod, request: Request<Pod>) -> Result<Pod, Denial> {
//!     pod.labels_mut().insert("owner".into(), request.user().username.clone());
//!     Ok(pod)
//! }
//!
//! # #[tokio::main] async fn main() {
//! let webhooks = Webhooks::new("owners").mutate("owner.pods.example.com", label);
//! let review = Review::create(&Pod::default()).user("admin", &[]);
//! let reply = review.send(&webhooks, "owner.pods.example.com").await;
//! assert_eq!(reply.object::<Pod>().labels()["owner"], "admin");
//! # }
//! ```
//!
//! Like `assert!`, the functions here panic when a test is wrong.

mod conversion;
#[cfg(feature = "cel")]
mod generated;
mod json;
mod review;

pub use conversion::{assert_round_trip, convert};
#[cfg(feature = "cel")]
pub use generated::{RoundTrips, generate};
pub use review::{Reply, Review};
