//! Why a webhook fails, or will: the one model and the one set of findings behind `lint`, `probe`,
//! `doctor` and `monitor`, and the planner of `inject`. Nothing here does I/O or reads a clock.
//!
//! The command line is the stable interface. This crate is not.

mod finding;
mod fix;
mod helm;
mod hosting;
pub mod inject;
mod injector;
mod inventory;
pub mod manifest;
mod matching;
mod object;
mod probed;
mod replicas;
mod rules;
mod steadiness;
mod webhook;

pub use finding::{Code, Finding, Report, Severity, Undecided, UnknownCode};
pub use fix::{Command, Fix};
pub use hosting::{Hosting, Workload, account_of};
pub use injector::{INJECTOR_ANNOTATIONS, injector_annotation};
pub use inventory::{Inventory, Source, Unseen};
pub use matching::{ApiRequest, Match};
pub use object::{BadInput, Object, items};
pub use probed::{Broken, Layer, Probed, Route};
pub use rules::{BundleWrite, Evidence, Installer, diagnose, lint};
pub use steadiness::Steadiness;
pub use webhook::{Destination, InvalidDestination, Webhook, check_url};
