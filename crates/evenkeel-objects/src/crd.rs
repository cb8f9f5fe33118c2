//! The versions of a CRD.

use evenkeel_versions::Definition;
use serde_json::Value;

use crate::object::{Object, items, text};

/// The member of a version that lists its fields which the storage version lacks, and the one that
/// lists those of the storage version which it lacks. They outlast the schemas.
pub const GAPS: [&str; 2] = ["fieldsNotStored", "fieldsNotShown"];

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
        items(&self.value[GAPS[0]]).iter().map(text).collect()
    }

    /// The storage version's fields that it cannot hold.
    pub fn fields_not_shown(&self) -> Vec<&'a str> {
        items(&self.value[GAPS[1]]).iter().map(text).collect()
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

    /// For a CRD with no conversion webhook, notes how each version differs from the storage version.
    pub fn note_gaps(&mut self) {
        let is_worth_it = !self.converts_by_webhook() && self.versions().count() > 1;
        let definition = is_worth_it.then(|| Definition::read(&self.value).ok()).flatten();
        let listed = self.value.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
        for (index, listed) in listed.into_iter().flatten().enumerate() {
            let Some(listed) = listed.as_object_mut() else { continue };
            listed.retain(|key, _| !GAPS.contains(&key.as_str()));
            let Some(definition) = &definition else { continue };
            let own = &definition.versions[index].schema;
            let stored = &definition.storage().schema;
            listed.insert(GAPS[0].into(), own.fields_lost_in(stored).into());
            listed.insert(GAPS[1].into(), stored.fields_lost_in(own).into());
        }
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
