//! Objects that are made from a CRD's schemas, and their round trips.

use evenkeel_versions::{Definition, Generator};
use kube::CustomResourceExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::json::to_json;
use crate::handlers::{Conversion, InProcess};

/// What `evenkeel roundtrip` does, with no cluster: it makes objects from each version's schema, and
/// sends each to every other version and back, with the API server's pruning and defaults between.
/// Where something is kept, it also edits the object there: the edit must read back as it was made, and
/// no kept value may leave its list item.
///
/// ```no_run
/// # async fn example(versions: evenkeel::Conversion) {
/// evenkeel::testing::RoundTrips::of(versions).waive("status.conditions").assert().await;
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct RoundTrips {
    conversion: Conversion,
    seed: u64,
    count: usize,
    waived: Vec<String>,
}

impl RoundTrips {
    /// With 200 objects of each version, from the seed 0.
    pub fn of(conversion: impl Into<Conversion>) -> Self {
        Self { conversion: conversion.into(), seed: 0, count: 200, waived: Vec::new() }
    }

    /// Makes other objects.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Makes this many objects of each version.
    pub fn count(self, count: usize) -> Self {
        Self { count, ..self }
    }

    /// Accepts whatever happens to the field at `path`, and to those within it.
    pub fn waive(mut self, path: impl Into<String>) -> Self {
        self.waived.push(path.into());
        self
    }

    /// Asserts that nothing is lost, changed, refused or rejected.
    ///
    /// # Panics
    ///
    /// With each fault's path and the smallest object that shows it, or if no object fits a version.
    pub async fn assert(self) {
        let definition = definition_of(&*self.conversion.crd);
        let converter = InProcess(self.conversion);
        let mut trips = evenkeel_versions::RoundTrips::new(&definition, &converter);
        trips.waived = self.waived;
        let sent = trips.generate(self.seed, self.count).await;
        sent.unwrap_or_else(|error| panic!("{error}"));
        trips.findings.sort_by_key(|finding| finding.minor);
        let mut lines =
            Vec::from_iter(trips.faults().map(|it| format!("{it}\n  on {}", json!(it.object))));
        let barren =
            trips.missed.iter().filter(|missed| missed.path.is_empty() && missed.is_left_out);
        lines.extend(barren.map(|missed| {
            format!("no object of {} could be made: {}", missed.version, missed.cause)
        }));
        assert!(
            lines.is_empty(),
            "round trips with the seed {} failed:\n{}",
            self.seed,
            lines.join("\n")
        );
    }
}

/// An object that the schema of `K` allows. The same `seed` gives the same one.
///
/// # Panics
///
/// If no object was found that fits, or it does not fit `K`.
pub fn generate<K: CustomResourceExt + DeserializeOwned>(seed: u64) -> K {
    let (mut crd, name) = (K::crd(), K::api_resource().version);
    crd.spec.versions.iter_mut().for_each(|version| version.storage = version.name == name);
    let definition = definition_of(&crd);
    let mut generator = Generator::new(&definition, definition.storage(), seed);
    let object =
        generator.object().unwrap_or_else(|| panic!("no object fits: {:?}", generator.missed()));
    K::deserialize(&object)
        .unwrap_or_else(|error| panic!("{object} does not fit its type: {error}"))
}

fn definition_of(crd: &impl Serialize) -> Definition {
    Definition::read(&to_json(crd)).unwrap_or_else(|error| panic!("{error}"))
}
