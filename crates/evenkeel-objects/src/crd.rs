//! The versions of a CRD.

use evenkeel_versions::Definition;
use serde_json::Value;

use crate::object::{Object, items, text};

// The members that take the place of a version's schema, each with a list of fields.
const NOT_STORED: &str = "fieldsNotStored";
const NOT_SHOWN: &str = "fieldsNotShown";
const SETS_OF_OBJECTS: &str = "setsOfObjects";

/// What [`Object::note_schemas`] adds to a version.
pub const SCHEMA_NOTES: [&str; 3] = [NOT_STORED, NOT_SHOWN, SETS_OF_OBJECTS];

/// One version of a CRD.
#[derive(Debug, Clone, Copy)]
pub struct CrdVersion<'a> {
    /// Its place among the CRD's versions.
    pub index: usize,
    /// Its name.
    pub name: &'a str,
    /// Whether clients can use it.
    pub is_served: bool,
    /// Whether objects are written to etcd in it.
    pub is_storage: bool,
    /// Whether its clients are told to move.
    pub is_deprecated: bool,
    value: &'a Value,
}

impl<'a> CrdVersion<'a> {
    /// Its fields that the storage version cannot hold.
    pub fn fields_not_stored(&self) -> Vec<&'a str> {
        self.noted(NOT_STORED)
    }

    /// The storage version's fields that it cannot hold.
    pub fn fields_not_shown(&self) -> Vec<&'a str> {
        self.noted(NOT_SHOWN)
    }

    /// Its lists of type `set` whose items are no scalars.
    pub fn sets_of_objects(&self) -> Vec<&'a str> {
        self.noted(SETS_OF_OBJECTS)
    }

    fn noted(&self, member: &str) -> Vec<&'a str> {
        items(&self.value[member]).iter().map(text).collect()
    }
}

impl Object {
    /// For a CRD, its versions.
    pub fn versions(&self) -> impl Iterator<Item = CrdVersion<'_>> {
        self.items("/spec/versions").iter().enumerate().map(|(index, value)| CrdVersion {
            index,
            name: text(&value["name"]),
            is_served: value["served"] != false,
            is_storage: value["storage"] == true,
            is_deprecated: value["deprecated"] == true,
            value,
        })
    }

    /// For a CRD, its version with this name.
    pub fn version(&self, name: &str) -> Option<CrdVersion<'_>> {
        self.versions().find(|version| version.name == name)
    }

    /// For a CRD, the version in which it stores objects.
    pub fn storage_version(&self) -> Option<&str> {
        self.versions().find(|version| version.is_storage).map(|version| version.name)
    }

    /// For a CRD, the versions in which its status says that objects may be stored.
    pub fn stored_versions(&self) -> Vec<&str> {
        self.items("/status/storedVersions").iter().map(text).collect()
    }

    /// For a CRD, the version that kubectl and the garbage collector ask for.
    pub fn preferred_version(&self) -> Option<&str> {
        let served = self.versions().filter(|version| version.is_served);
        served.map(|version| version.name).max_by_key(|name| maturity(name))
    }

    /// For a CRD, whether a webhook converts its objects.
    pub fn converts_by_webhook(&self) -> bool {
        self.text("/spec/conversion/strategy") == "Webhook"
    }

    /// For a CRD, notes in each version what the rules ask of its schema, so that this can be dropped.
    /// How the versions differ matters only with no conversion webhook.
    pub fn note_schemas(&mut self) {
        let is_worth_it = !self.converts_by_webhook() && self.versions().count() > 1;
        let definition = is_worth_it.then(|| Definition::read(&self.value).ok()).flatten();
        let listed = self.value.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
        for (index, listed) in listed.into_iter().flatten().enumerate() {
            let Some(listed) = listed.as_object_mut() else { continue };
            listed.retain(|key, _| !SCHEMA_NOTES.contains(&key.as_str()));
            let mut sets = Vec::new();
            if let Some(schema) = listed.get("schema") {
                find_sets_of_objects(&schema["openAPIV3Schema"], &mut Vec::new(), &mut sets);
            }
            listed.insert(SETS_OF_OBJECTS.into(), sets.into());
            let Some(definition) = &definition else { continue };
            let own = &definition.versions[index].schema;
            let stored = &definition.storage().schema;
            listed.insert(NOT_STORED.into(), own.fields_lost_in(stored).into());
            listed.insert(NOT_SHOWN.into(), stored.fields_lost_in(own).into());
        }
    }
}

fn find_sets_of_objects<'a>(schema: &'a Value, path: &mut Vec<&'a str>, found: &mut Vec<String>) {
    let has_scalars = !["object", "array"].contains(&text(&schema["items"]["type"]));
    if schema["x-kubernetes-list-type"] == "set" && !has_scalars {
        found.push(path.join("."));
    }
    let named =
        schema["properties"].as_object().into_iter().flatten().map(|(key, it)| (key.as_str(), it));
    let unnamed = ["items", "additionalProperties"]
        .into_iter()
        .filter_map(|key| Some(("*", schema.get(key)?)));
    for (step, part) in named.chain(unnamed) {
        path.push(step);
        find_sets_of_objects(part, path, found);
        path.pop();
    }
}

/// Orders versions as Kubernetes does: any other name, then the alphas, the betas and the stable ones.
pub fn maturity(version: &str) -> Option<(u8, u32, u32)> {
    let numbers = version.strip_prefix('v')?;
    for (stage, word) in [(0, "alpha"), (1, "beta")] {
        if let Some((major, minor)) = numbers.split_once(word) {
            return Some((stage, major.parse().ok()?, minor.parse().ok()?));
        }
    }
    Some((2, numbers.parse().ok()?, 0))
}

#[test]
fn versions_are_in_the_order_of_kubernetes() {
    let names = ["foo", "v1alpha2", "v11alpha1", "v1beta1", "v3beta1", "v1", "v2", "v10"];
    assert!(names.is_sorted_by(|earlier, later| maturity(earlier) < maturity(later)));
}
