//! Seeded objects that a version's schema allows.
//!
//! Each node is made at random, checked, and made again if it does not fit. So CEL rules and `oneOf`
//! need no solver, and what is never got right is left out and reported.

mod number;

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::text::{is_dns_subdomain, one_line};
use fastrand::Rng;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::definition::{Definition, Version};
use crate::schema::{RESOURCE_FIELDS, Rule, Schema};
use crate::text;

/// How often one node is made before it is given up.
const ATTEMPTS: usize = 24;

/// About how many optional nodes one object has. Some schemas have tens of thousands.
const OPTIONAL_NODES: usize = 300;

/// How many nodes are made for one object, counting those that did not fit.
const ALL_NODES: usize = 20_000;

/// Makes objects of one version.
pub struct Generator<'a> {
    definition: &'a Definition,
    version: &'a Version,
    rng: Rng,
    /// The chance of each optional field in the present object.
    fullness: f64,
    optional_left: usize,
    all_left: usize,
    /// By path. One that has been made since is no miss.
    failures: BTreeMap<String, String>,
    made: BTreeSet<String>,
    doubts: BTreeMap<String, String>,
}

/// A field that no object has, or that the API server may not take as it was made.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Missed {
    /// The version.
    pub version: String,
    /// The field's path. It is empty for the whole object.
    pub path: String,
    /// Why.
    pub cause: String,
    /// Whether no object has it. Otherwise it was made, and could not be checked.
    pub is_left_out: bool,
}

impl<'a> Generator<'a> {
    /// The same `seed` gives the same objects.
    pub fn new(definition: &'a Definition, version: &'a Version, seed: u64) -> Self {
        Self {
            definition,
            version,
            rng: Rng::with_seed(seed),
            fullness: 0.0,
            optional_left: 0,
            all_left: 0,
            failures: BTreeMap::new(),
            made: BTreeSet::new(),
            doubts: BTreeMap::new(),
        }
    }

    /// The next object, with its defaults. Nothing, if none was found that fits.
    pub fn object(&mut self) -> Option<Value> {
        let fullness = [0.2, 0.5, 0.9][self.rng.usize(..3)];
        self.whole(fullness)
    }

    /// An object with a `spec`, and as little else as will do.
    pub fn smallest(&mut self) -> Option<Value> {
        self.whole(0.0)
    }

    /// What it could not make, in all its objects so far.
    pub fn missed(&self) -> Vec<Missed> {
        let failures = self.failures.iter().filter(|(path, _)| !self.made.contains(*path));
        let missed = |(path, cause): (&String, &String)| Missed {
            version: self.version.name.clone(),
            path: path.clone(),
            cause: cause.clone(),
            is_left_out: !self.made.contains(path),
        };
        failures.chain(&self.doubts).map(missed).collect()
    }

    fn whole(&mut self, fullness: f64) -> Option<Value> {
        (self.fullness, self.optional_left, self.all_left) = (fullness, OPTIONAL_NODES, ALL_NODES);
        self.node(&self.version.schema, "", &[])
    }

    /// `hints` are the texts that rules above it quote.
    fn node(&mut self, schema: &'a Schema, path: &str, hints: &[&'a str]) -> Option<Value> {
        let hints = Vec::from_iter(
            hints.iter().copied().chain(schema.rules.iter().flat_map(Rule::literals)),
        );
        let (fullness, mut cause, mut found) = (self.fullness, None, None);
        for _ in 0..ATTEMPTS {
            let optional_left = self.optional_left;
            self.all_left = self.all_left.saturating_sub(1);
            let Some(mut value) =
                (self.all_left > 0).then(|| self.attempt(schema, path, &hints)).flatten()
            else {
                break;
            };
            schema.default_all(&mut value);
            cause = schema.flaw(&value);
            if cause.is_none() {
                found = Some(value);
                break;
            }
            // Some rules want few fields, and some many.
            (self.fullness, self.optional_left) = (self.rng.f64(), optional_left.max(5));
        }
        self.fullness = fullness;
        self.record(schema, path, found, cause)
    }

    fn record(
        &mut self,
        schema: &Schema,
        path: &str,
        found: Option<Value>,
        cause: Option<String>,
    ) -> Option<Value> {
        let Some(value) = found else {
            let cause = cause.map(|cause| format!("no value was found, as it {cause}"));
            let cause = cause
                .or((self.all_left > 0).then(|| "a field that it needs could not be made".into()));
            self.failures.extend(cause.map(|cause| (path.into(), cause)));
            return None;
        };
        if let Some(question) = schema.open_question(&value) {
            self.doubts.insert(
                path.into(),
                format!("only the API server can check {}", one_line(question, 200)),
            );
        }
        self.made.extend((!self.made.contains(path)).then(|| path.into()));
        Some(value)
    }

    fn attempt(&mut self, schema: &'a Schema, path: &str, hints: &[&'a str]) -> Option<Value> {
        let is_plain = self.fullness == 0.0;
        if let Some(default) = schema.default.as_ref().filter(|_| is_plain) {
            return Some(default.clone());
        }
        let branches =
            Vec::from_iter(schema.one_of.iter().chain(&schema.any_of).chain(&schema.all_of));
        let branch = self.rng.choice(&branches).copied();
        let choices = if schema.choices.is_empty() {
            branch.map_or(&[][..], |it| &it.choices)
        } else {
            &schema.choices
        };
        if let Some(choice) = self.rng.choice(choices) {
            return Some(choice.clone());
        }
        let is_number = schema.is_int_or_string && !schema.is_quantity() && self.rng.bool();
        Some(match schema.kind.as_str() {
            "object" => self.members(schema, branch, path, hints)?.into(),
            "array" => self.items(schema, path, hints)?.into(),
            "boolean" => self.rng.bool().into(),
            "number" => number::fraction(schema, &mut self.rng),
            kind if kind == "integer" || is_number => {
                number::integer(schema, &mut self.rng, is_plain)
            }
            _ => self.text(schema, branch, hints).into(),
        })
    }

    fn text(&mut self, schema: &Schema, branch: Option<&Schema>, hints: &[&str]) -> String {
        let is_more_specific = |it: &&Schema| {
            schema.pattern.is_none() && (it.pattern.is_some() || !it.format.is_empty())
        };
        let shape = branch.filter(is_more_specific).unwrap_or(schema);
        let is_plain = self.fullness == 0.0 || schema.is_int_or_string;
        let made = text::text(shape, &mut self.rng, is_plain);
        match self.rng.choice(hints).filter(|_| shape.format.is_empty() && !shape.is_quantity()) {
            Some(hint) if self.rng.u8(..4) == 0 => (*hint).into(),
            Some(hint) if self.rng.u8(..4) == 0 => format!("{hint}{made}"),
            _ => made,
        }
    }

    fn members(
        &mut self,
        schema: &'a Schema,
        branch: Option<&Schema>,
        path: &str,
        hints: &[&'a str],
    ) -> Option<Map<String, Value>> {
        let mut members =
            if schema.is_resource { self.resource_fields(schema, path, hints) } else { Map::new() };
        let mut fields =
            Vec::from_iter(schema.properties.iter().filter(|(key, _)| !members.contains_key(*key)));
        self.rng.shuffle(&mut fields);
        let needs = |schema: &Schema, key| schema.required.contains(key);
        for (key, field) in fields {
            let is_needed = needs(schema, key) || branch.is_some_and(|it| needs(it, key));
            let is_excluded = schema.one_of.iter().any(|other| needs(other, key));
            let is_wanted =
                (path.is_empty() && key == "spec") || (!is_excluded && self.takes_another());
            if !is_needed && !is_wanted {
                continue;
            }
            match self.node(field, &schema.path_to(path, key), hints) {
                None if is_needed => return None,
                // A value that may not be storable must not get a webhook blamed.
                Some(leaf)
                    if !is_needed && !leaf.is_object() && field.open_question(&leaf).is_some() => {}
                made => members.extend(made.map(|value| (key.clone(), value))),
            }
        }
        let has_more = schema.values.is_some() || schema.is_open;
        let count =
            if has_more { self.count(schema.fewest.saturating_sub(members.len())) } else { 0 };
        let mut unlisted =
            Vec::from_iter(schema.required.iter().filter(|it| !members.contains_key(*it)).cloned());
        unlisted.extend((0..count).map(|_| text::word(&mut self.rng, 4)));
        for key in unlisted {
            let value = match &schema.values {
                Some(values) => self.node(values, &schema.path_to(path, &key), hints),
                None => Some(json!({"free": text::word(&mut self.rng, 4), "none": null})),
            };
            members.extend(value.map(|value| (key, value)));
        }
        Some(members)
    }

    fn items(&mut self, schema: &'a Schema, path: &str, hints: &[&'a str]) -> Option<Vec<Value>> {
        let (mut items, each) = (Vec::<Value>::new(), schema.items.as_deref()?);
        for _ in 0..self.count(schema.fewest).min(schema.most.unwrap_or(usize::MAX)) {
            let Some(item) = self.node(each, &format!("{path}[*]"), hints) else { break };
            let identity = schema.identity_of(&item);
            if identity.is_none()
                || !items.iter().any(|other| schema.identity_of(other) == identity)
            {
                items.push(item);
            }
        }
        Some(items)
    }

    /// `apiVersion`, `kind` and `metadata`, of the object or of one that is embedded in it.
    fn resource_fields(
        &mut self,
        schema: &'a Schema,
        path: &str,
        hints: &[&'a str],
    ) -> Map<String, Value> {
        let named = schema.properties.get("metadata").and_then(|it| it.properties.get("name"));
        let name = match (
            named.filter(|it| it.pattern.is_some() || !it.choices.is_empty()),
            self.rng.choice(hints),
        ) {
            (Some(named), _) => {
                self.node(named, "metadata.name", &[]).and_then(|it| it.as_str().map(Into::into))
            }
            (None, hint) => hint.filter(|_| self.rng.bool()).map(|hint| hint.to_string()),
        };
        let name =
            name.filter(|it| is_dns_subdomain(it)).unwrap_or_else(|| text::word(&mut self.rng, 6));
        let mut metadata = json!({"name": name});
        let mut kind = [json!("v1"), json!("ConfigMap")];
        if path.is_empty() {
            kind = [self.version.api_version.clone().into(), self.definition.kind.clone().into()];
            metadata["uid"] = format!("00000000-0000-4000-8000-{:012x}", self.rng.u32(..)).into();
            if self.definition.namespaced {
                metadata["namespace"] = "default".into();
            }
            for field in ["labels", "annotations"] {
                if self.takes_another() {
                    metadata[field] =
                        json!({"evenkeel.invalid/sample": text::word(&mut self.rng, 4)});
                }
            }
        }
        RESOURCE_FIELDS
            .map(String::from)
            .into_iter()
            .zip(kind.into_iter().chain([metadata]))
            .collect()
    }

    /// How many items or keys to make.
    fn count(&mut self, fewest: usize) -> usize {
        (0..3).filter(|_| self.takes_another()).count().max(fewest.min(text::LONGEST))
    }

    fn takes_another(&mut self) -> bool {
        let takes = self.optional_left > 0 && self.rng.f64() < self.fullness;
        self.optional_left -= usize::from(takes);
        takes
    }
}
