//! The core's decisions, tested with no I/O. One binary, with a file for each topic.

mod certgen;
mod made_up;
mod olm;
mod patch;
mod pki;
mod planner;
mod readiness;
mod run_time;
mod scan;
mod secret;
mod simulator;
mod steering;

use std::time::Duration;

use evenkeel_core::trust::{Authority, Lifetimes, Policy};
use jiff::Timestamp;

const OWNER: &str = "ns/root";
const HOST: &str = "hook.ns.svc";
const DAY: Duration = Duration::from_secs(24 * 3600);
const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn policy() -> Policy {
    Policy {
        owner: OWNER.into(),
        service_hosts: vec![HOST.into()],
        authority: Authority::Own,
        lifetimes: Lifetimes::default(),
    }
}
