//! Why a webhook fails, or will: the evidence and the findings behind `lint`, `probe`, `doctor`,
//! `preflight` and `monitor`. Nothing here does I/O or reads a clock.
//!
//! Each file in `rules/` holds one finding: its text, the kinds that it reads, and its check.
//!
//! The command line is the stable interface. This crate is not.

mod case;
mod command;
mod evidence;
mod examine;
mod exemption;
mod fault;
mod finding;
mod fix;
mod gates;
#[cfg(test)]
mod manual;
mod outage;
mod overrun;
mod packed;
mod preflight;
mod reads;
mod report;
mod rule;
mod rules;
#[cfg(test)]
mod scene;
mod treatment;
mod untested;
mod upgrade;

pub use command::{Command, FIELD_MANAGER, Step, Target};
pub use evidence::*;
pub use examine::{diagnose, lint, lint_files, queries};
pub use finding::{Code, Finding, Severity, UnknownCode};
pub use fix::{Consent, Fix};
pub use packed::Packed;
pub use preflight::preflight;
pub use reads::WantedList;
pub use report::{EarlierFailures, NotTested, Report, Undecided};
pub use treatment::{Cure, Next, Treatment};
pub use upgrade::{Dial, Release, Seen, Upgrade};
