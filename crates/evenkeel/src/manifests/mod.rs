//! The install manifests, from the same declaration as the server.

mod bundle;
mod chart;
mod chart_value;
mod edit;
mod folder;
mod install;
mod object;
mod phasing;
mod rbac;
mod registration;
mod set;
mod stage;
mod traps;
mod workload;

pub use self::bundle::OlmBundle;
pub use self::chart::Chart;
pub use self::chart_value::ChartValue;
pub use self::install::Install;
pub use self::set::Manifests;
pub(crate) use self::set::Parts;
pub use self::stage::Stage;
