//! Why a webhook fails, or will: the evidence and the findings behind `lint`, `probe`, `doctor` and
//! `monitor`. Nothing here does I/O or reads a clock.
//!
//! Each file in `rules/` holds one finding: its text, the kinds that it reads, and its check.
//!
//! The command line is the stable interface. This crate is not.

mod case;
mod command;
mod evidence;
mod examine;
mod fault;
mod finding;
mod fix;
mod gates;
#[cfg(test)]
mod manual;
mod outage;
mod overrun;
mod packed;
mod reads;
mod report;
mod rule;
mod rules;
#[cfg(test)]
mod scene;
mod untested;

pub use command::Command;
pub use evidence::*;
pub use examine::{diagnose, lint, lint_files, queries};
pub use finding::{Code, Finding, Severity, UnknownCode};
pub use fix::Fix;
pub use packed::Packed;
pub use reads::WantedList;
pub use report::{EarlierFailures, NotTested, Report, Undecided};
