//! Round trips of many objects, and one finding for each thing that goes wrong on them.

mod edit;
mod edited;
mod fault;
mod owners;
mod shrink;
mod trip;

use std::collections::BTreeMap;
use std::fmt;

use evenkeel_core::text::one_line;
use serde::Serialize;
use serde_json::Value;

use self::fault::Fault;
pub use self::fault::{Kind, Unreachable};
use self::trip::Trip;
use crate::converter::Converter;
use crate::definition::{Definition, Version};
use crate::diff::is_waived;
use crate::generate::{Generator, Missed};

/// How many objects go in one call.
const BATCH: usize = 50;

/// How many objects are made small. That takes up to hundreds of calls for each.
const MOST_SHRUNK: usize = 100;

/// How many failures with different words are told apart on one trip. The words may hold any value.
const MOST_FAILURES: usize = 10;

/// How many real objects a finding names.
const NAMED: usize = 10;

/// Sends objects to every other version and back.
pub struct RoundTrips<'a> {
    definition: &'a Definition,
    converter: &'a dyn Converter,
    /// Paths whose faults are known.
    pub waived: Vec<String>,
    /// Whether a finding may hold a real object's values.
    pub shows_values: bool,
    /// In the order in which they were found.
    pub findings: Vec<Finding>,
    /// What could not be generated.
    pub missed: Vec<Missed>,
    /// How many objects have been sent.
    pub sent: usize,
    /// The index of the finding for each trip's faults, by their signs.
    seen: BTreeMap<[String; 2], BTreeMap<String, usize>>,
}

/// Where objects come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    /// The generator, with this seed.
    Seed(u64),
    /// A cluster, or the user.
    Real,
}

/// One thing that goes wrong on one trip.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// What sort of thing.
    pub kind: Kind,
    /// The objects' version.
    pub from: String,
    /// The version that they went through.
    pub via: String,
    /// The field. It is empty if no one field is to blame.
    pub path: String,
    /// In words.
    pub message: String,
    /// The smallest object that shows it.
    pub object: Option<Value>,
    /// The seed of that object, unless it is a real one.
    pub seed: Option<u64>,
    /// How many objects show it.
    pub count: usize,
    /// The first real ones among them, as `namespace/name`.
    pub real_objects: Vec<String>,
    /// Whether its path has been waived.
    pub waived: bool,
    /// Whether no value that a user would have written is lost: it is about what is added, an empty
    /// object, or made-up content of a field with no schema that the webhook does not take.
    pub minor: bool,
}

impl<'a> RoundTrips<'a> {
    /// With no object sent yet.
    pub fn new(definition: &'a Definition, converter: &'a dyn Converter) -> Self {
        Self {
            definition,
            converter,
            waived: Vec::new(),
            shows_values: false,
            findings: Vec::new(),
            missed: Vec::new(),
            sent: 0,
            seen: BTreeMap::new(),
        }
    }

    /// Sends `count` generated objects of each version in use.
    pub async fn generate(&mut self, seed: u64, count: usize) -> Result<(), Unreachable> {
        for version in self.definition.in_use() {
            let mut generator = Generator::new(self.definition, version, seed);
            for first in (0..count).step_by(BATCH) {
                let objects =
                    Vec::from_iter((first..count).take(BATCH).filter_map(|_| generator.object()));
                self.send(version, &objects, Origin::Seed(seed)).await?;
                if objects.is_empty() {
                    break;
                }
            }
            self.missed.extend(generator.missed());
        }
        Ok(())
    }

    /// Sends `objects`, which are in the version `from` and have its defaults.
    pub async fn send(
        &mut self,
        from: &'a Version,
        objects: &[Value],
        origin: Origin,
    ) -> Result<(), Unreachable> {
        for via in self.definition.in_use().filter(|via| via.name != from.name) {
            let trip = Trip { converter: self.converter, from, via };
            for batch in objects.chunks(BATCH) {
                for (object, mut faults) in batch.iter().zip(trip.faults(batch).await?) {
                    faults.sort_by_cached_key(Fault::sign);
                    faults.dedup_by(|one, other| one.is_like(other));
                    for fault in faults {
                        self.note(trip, object, fault, origin).await?;
                    }
                }
            }
        }
        self.sent += objects.len();
        Ok(())
    }

    /// Notes that the API server cannot list the real objects in `version`, and what it `said`.
    pub fn note_unreadable(&mut self, version: &Version, said: &str) {
        let said =
            if self.shows_values { one_line(said, 500) } else { "--show-values says why".into() };
        self.findings.push(Finding {
            kind: Kind::Failed,
            from: "the cluster's storage".into(),
            via: version.name.clone(),
            path: String::new(),
            message: format!("the API server cannot have it converted: {said}"),
            object: None,
            seed: None,
            count: 1,
            real_objects: Vec::new(),
            waived: false,
            minor: false,
        });
    }

    /// The findings that count.
    pub fn faults(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_fault())
    }

    async fn note(
        &mut self,
        trip: Trip<'_>,
        object: &Value,
        fault: Fault,
        origin: Origin,
    ) -> Result<(), Unreachable> {
        let is_empty = fault.is_empty;
        let (pair, sign) = ([trip.from.name.clone(), trip.via.name.clone()], fault.sign());
        let seen = self.seen.entry(pair.clone()).or_default();
        let failures =
            Vec::from_iter(seen.values().filter(|&&at| self.findings[at].kind == Kind::Failed));
        let overflow = failures.get(MOST_FAILURES).filter(|_| fault.kind == Kind::Failed);
        // It is not counted as waived for having come too late to be told apart.
        let overflow =
            overflow.and_then(|_| failures.iter().find(|&&&at| !self.findings[at].waived));
        let index = match seen.get(&sign).or(overflow.copied()) {
            Some(&index) => index,
            None => {
                let index = self.add(trip, object, fault, origin).await?;
                *self.seen.entry(pair).or_default().entry(sign).or_insert(index)
            }
        };
        let finding = &mut self.findings[index];
        finding.count += 1;
        finding.minor &= is_minor(finding.kind, is_empty) || origin != Origin::Real;
        if origin == Origin::Real && finding.real_objects.len() < NAMED {
            let place =
                ["namespace", "name"].map(|it| object["metadata"][it].as_str().unwrap_or_default());
            finding.real_objects.push(place.join("/").trim_start_matches('/').into());
        }
        Ok(())
    }

    /// Returns the index of the finding, which may turn out to be one that is there.
    async fn add(
        &mut self,
        trip: Trip<'_>,
        object: &Value,
        fault: Fault,
        origin: Origin,
    ) -> Result<usize, Unreachable> {
        let is_worth_it = fault.kind < Kind::Defaulted
            && fault.shows_alone()
            && !is_waived(&fault.path, &self.waived);
        let (object, mut fault) = match is_worth_it && self.findings.len() < MOST_SHRUNK {
            true => shrink::shrink(trip, object.clone(), fault).await?,
            false => (object.clone(), fault),
        };
        if fault.kind == Kind::Failed {
            fault.path = shrink::culprit(&trip.from.schema, &object, "").unwrap_or_default();
        }
        let may_show = origin != Origin::Real || self.shows_values;
        let values = fault.values.iter().filter(|_| may_show).map(|values| format!(": {values}"));
        let is_junk = origin != Origin::Real && trip.is_of_free_content(&object, &fault).await?;
        let finding = Finding {
            minor: is_minor(fault.kind, fault.is_empty) || is_junk,
            kind: fault.kind,
            from: trip.from.name.clone(),
            via: trip.via.name.clone(),
            waived: is_waived(&fault.path, &self.waived),
            path: fault.path,
            message: fault.what + &String::from_iter(values),
            object: (may_show && is_worth_it).then_some(object),
            seed: if let Origin::Seed(seed) = origin { Some(seed) } else { None },
            count: 0,
            real_objects: Vec::new(),
        };
        let key = |it: &Finding| (it.kind, it.from.clone(), it.via.clone(), it.path.clone());
        let is_same = |other: &Finding| finding.kind == Kind::Failed && key(other) == key(&finding);
        Ok(self.findings.iter().position(is_same).unwrap_or_else(|| {
            self.findings.push(finding);
            self.findings.len() - 1
        }))
    }
}

fn is_minor(kind: Kind, is_empty: bool) -> bool {
    kind >= Kind::Added || is_empty
}

impl Finding {
    /// Whether it is neither waived nor only worth knowing.
    pub fn is_fault(&self) -> bool {
        self.kind < Kind::Defaulted && !self.waived
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// On one line, without its object.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, from, via, message, .. } = self;
        let subject = if path.is_empty() { "an object" } else { path };
        write!(f, "{subject}, from {from} through {via}: {message}")
    }
}
