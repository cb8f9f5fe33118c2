//! Gives Pods the cluster's proxy settings.
//!
//! A controller copies the settings into each namespace with the label `example.com/proxy=true`, as a
//! ConfigMap. An injector then adds that to the environment of new Pods there. A Pod with no proxy is
//! better than no Pod, so the injector fails open.

mod controller;
mod injector;
mod install;
mod leader;
mod metrics;
mod run;
pub mod telemetry;

pub use injector::webhooks;
pub use install::install;
pub use metrics::Metrics;
pub use run::{Settings, run};
