//! A bundle with the changes so far.

use std::sync::Arc;

use evenkeel_core::install::olm_bundle::unplace;
use evenkeel_objects::manifest::Edits;
use evenkeel_objects::{Object, items};
use serde_json::{Value, json};

use crate::draft::{Injection, maps, push};

pub(super) struct Revision<'a> {
    pub originals: &'a [Arc<Object>],
    /// One for each of the originals, and then those that are added.
    pub values: Vec<Value>,
    /// The CSV's place among them.
    place: usize,
    /// The one that was planned for.
    pub namespace: &'a str,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// Where a CSV's rules hold.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// In the namespaces that the operator is installed for, which may be all.
    Namespaces,
    Cluster,
}

impl Reach {
    /// The CSV's list of such rules.
    pub fn field(self) -> &'static str {
        match self {
            Self::Namespaces => "permissions",
            Self::Cluster => "clusterPermissions",
        }
    }
}

impl<'a> Revision<'a> {
    pub fn new(
        originals: &'a [Arc<Object>],
        place: usize,
        namespace: &'a str,
        notes: Vec<String>,
        warnings: Vec<String>,
    ) -> Self {
        let values = originals.iter().map(|object| object.value.clone()).collect();
        Self { originals, values, place, namespace, notes, warnings }
    }

    pub fn csv(&mut self) -> &mut Value {
        &mut self.values[self.place]
    }

    /// Whether the input is just the CSV. Its output must then fit in that one file.
    pub fn is_a_lone_csv(&self) -> bool {
        self.originals.len() == 1
    }

    /// It takes the place of a namesake, which an earlier run has left.
    pub fn add(&mut self, mut object: Value) {
        unplace(&mut object, self.namespace);
        let id = |it: &Value| (it["kind"].clone(), it["metadata"]["name"].clone());
        match self.values.iter().position(|old| id(old) == id(&object)) {
            Some(at) => self.values[at] = object,
            None => self.values.push(object),
        }
    }

    /// Has the CSV give `account` those of the `rules` that it lacks.
    pub fn grant(&mut self, reach: Reach, account: &str, rules: &[Value]) {
        let spec = self.csv().pointer_mut("/spec/install/spec").filter(|_| !rules.is_empty());
        let Some(spec) = spec else { return };
        let list = &format!("/{}", reach.field());
        let is_theirs = |permission: &&mut Value| permission["serviceAccountName"] == account;
        if maps(spec, list).find(is_theirs).is_none() {
            push(spec, reach.field(), json!({"serviceAccountName": account}));
        }
        if let Some(permission) = maps(spec, list).find(is_theirs) {
            add_rules(permission, rules);
        }
    }

    pub fn finish(mut self) -> Injection {
        let mut edits = Edits::default();
        let added = self.values.split_off(self.originals.len());
        edits.before.extend((!added.is_empty()).then_some((self.place, added)));
        let changed = self.values.into_iter().enumerate();
        edits.changed.extend(changed.filter(|(at, value)| self.originals[*at].value != *value));
        Injection { edits, notes: self.notes, summaries: Vec::new(), warnings: self.warnings }
    }
}

/// Gives `role` those of the `rules` that it lacks.
pub(super) fn add_rules(role: &mut Value, rules: &[Value]) {
    for rule in rules {
        if !items(&role["rules"]).contains(rule) {
            push(role, "rules", rule.clone());
        }
    }
}
