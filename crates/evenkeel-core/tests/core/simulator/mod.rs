//! Drives the real driver, planner and readiness through seeded schedules of decades each.
//!
//! After every step, each chain that a Ready replica serves is verified under each bundle that an
//! API server holds. At the end, the system must have settled and stopped writing.
//! `EVENKEEL_SEED=N` runs one schedule and prints its steps. `EVENKEEL_SCHEDULES=N` runs more.

mod cluster;
mod replica;
mod world;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use world::{Flaw, World};

const SCHEDULES: u64 = 3000;

/// The first schedule that fails, and why.
fn first_failure(flaw: Option<Flaw>) -> Option<(u64, String)> {
    if let Ok(seed) = std::env::var("EVENKEEL_SEED") {
        let seed = seed.parse().unwrap();
        return World::new(seed, flaw, true).run().err().map(|why| (seed, why));
    }
    let schedules = std::env::var("EVENKEEL_SCHEDULES").map_or(SCHEDULES, |n| n.parse().unwrap());
    let threads = std::thread::available_parallelism().unwrap().get();
    let (next, failure) = (AtomicU64::new(0), OnceLock::new());
    let search = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < schedules
            && failure.get().is_none()
        {
            if let Err(why) = World::new(seed, flaw, false).run() {
                _ = failure.set((seed, why));
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(search)));
    failure.into_inner()
}

#[test]
fn every_served_chain_is_trusted_and_the_system_settles() {
    if let Some((seed, why)) = first_failure(None) {
        panic!("{why}\nrepeat with EVENKEEL_SEED={seed}");
    }
}

#[test]
fn a_planner_that_does_not_wait_to_settle_is_caught() {
    let (_, why) = first_failure(Some(Flaw::NoSettling)).expect("no schedule caught it");
    assert!(why.contains("is not trusted"), "{why}");
}

#[test]
fn a_planner_that_does_not_cross_sign_is_caught() {
    let (_, why) = first_failure(Some(Flaw::NoCrossSignature)).expect("no schedule caught it");
    assert!(why.contains("is not trusted"), "{why}");
}
