//! Why a webhook fails, or will: the one model and the one set of findings behind `lint`, `probe`,
//! `doctor` and `monitor`, and the planner of `inject`. Nothing here does I/O or reads a clock.
//!
//! The command line is the stable interface. This crate is not.

mod command;
mod counts;
mod dropped;
mod dry_run;
mod explain;
mod finding;
mod fix;
mod hosting;
mod made;
mod packed;
mod probed;
mod report;
mod reviews;
mod rules;
mod steadiness;
mod trial;
mod verdict;

pub use command::Command;
pub use counts::{Calls, Counts};
pub use dropped::dropped_fields;
pub use dry_run::{Answer, DryRun, Learnt};
pub use finding::{Code, Finding, Severity, UnknownCode};
pub use fix::Fix;
pub use packed::Packed;
pub use probed::{Broken, Layer, Probed, Route, Symptom};
pub use report::{EarlierFailures, NotTested, Report, Undecided};
pub use reviews::reviews_for;
pub use rules::{diagnose, is_critical, lint};
pub use steadiness::Steadiness;
pub use trial::{Plan, Request, Trial};
pub use verdict::{Evidence, Verdict};
