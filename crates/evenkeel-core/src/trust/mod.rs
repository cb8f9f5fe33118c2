//! Keeps every chain that a replica serves valid under every bundle that an API server may hold.
//!
//! There is no leader. Each replica's [`Driver`] feeds what it has [`Observed`] to its own
//! [`Planner`], and has the [`Plan`] carried out. Every write is conditional on what was read, so the
//! loser of a race sees the winner's result on its next pass, and a crash between any two steps is
//! safe.

mod bundles;
mod contest;
mod driver;
mod history;
mod issued;
mod keyring;
mod observed;
mod plan;
mod planner;
mod policy;
mod reason;
mod record;
mod rollback;
pub mod secret;
mod selection;
mod succession;
mod whereabouts;

pub use driver::{Driver, Step, Wait, Write};
pub use issued::{Issued, IssuedError};
pub use observed::{Now, Observed, Reading, RootSecret, Undeclared};
pub use plan::{Action, Phase, Plan, Status, TargetTrust};
pub use planner::Planner;
pub use policy::{Authority, Lifetimes, LifetimesError, Policy};
pub use reason::Reason;
pub use record::{Ancestor, Record};
pub use whereabouts::{Found, Whereabouts};
