//! The install manifests, from the same declaration as the server.

mod bundle;
mod chart;
mod edit;
mod folder;
mod install;
mod object;
mod rbac;
mod registration;
mod set;
mod stage;
mod workload;

pub use self::bundle::OlmBundle;
pub use self::chart::Chart;
pub use self::install::Install;
pub use self::set::Manifests;
pub use self::stage::Stage;
