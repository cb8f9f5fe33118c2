//! The sequences, in memory. `EVENKEEL_SEED=N` repeats one.

use evenkeel_model::{InMemory, Version};

/// For each storage version. `.ci/release` runs over a hundred thousand in all.
fn run(storage: Version) {
    let count = if std::env::var_os("EVENKEEL_THOROUGH").is_some() { 34_000 } else { 2_000 };
    let first = storage as u64 * count;
    let seeds = match std::env::var("EVENKEEL_SEED") {
        Ok(seed) => seed.parse().unwrap()..seed.parse::<u64>().unwrap() + 1,
        Err(_) => first..first + count,
    };
    InMemory::new(storage).unwrap().run(seeds).unwrap();
}

#[test]
fn nothing_is_lost_moved_or_forged_while_the_hub_is_stored() {
    run(Version::V1);
}

#[test]
fn nothing_is_lost_moved_or_forged_while_the_oldest_version_is_stored() {
    run(Version::Alpha);
}

#[test]
fn nothing_is_lost_moved_or_forged_while_the_middle_version_is_stored() {
    run(Version::Beta);
}
