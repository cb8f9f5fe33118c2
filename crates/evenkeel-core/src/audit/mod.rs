//! Why a webhook fails, or will: the one model and the one set of findings behind `lint`, `probe`,
//! `doctor` and `monitor`.

mod backend;
mod finding;
mod fix;
mod injector;
mod inventory;
pub mod manifest;
mod matching;
mod object;
mod probed;
pub mod reply;
mod rules;
mod selector;
mod steadiness;
mod webhook;

pub use backend::{Backend, Workload, account_of};
pub use finding::{Code, Finding, Report, Severity, Undecided};
pub use fix::{Command, Fix};
pub use injector::{INJECTOR_ANNOTATIONS, injector_annotation};
pub use inventory::{Inventory, Source};
pub use matching::{Call, Labels, Match};
pub use object::{BadInput, Object, items};
pub use probed::{Layer, Probed, Route};
pub use rules::{BundleWrite, Evidence, diagnose, lint};
pub use steadiness::Steadiness;
pub use webhook::{Address, ServiceRef, Webhook, check_url};
