//! Lets server-side apply remove a kept field.
//!
//! To remove what a manager no longer applies, the API server takes the object and a copy without those
//! fields to each version that has a manager. There it drops from the object whatever the copy lacks, and
//! goes on with the object. One annotation for all kept fields is in both, so it would bring them all
//! back. A copy for it therefore also has an empty annotation for each kept part, which can be dropped.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;

use super::notes::PART;
use super::record::is_same;
use crate::definition::Version;
use crate::fields::Path;
use crate::members::members;

/// The parts of one version's record that are still wanted.
pub(super) struct Parts {
    prefix: String,
    keys: BTreeSet<String>,
}

/// What a record has put back although it is no longer wanted, as JSON pointers, the last one first.
#[derive(Default)]
pub(super) struct Unwanted {
    /// Nothing was there before.
    pub added: Vec<String>,
    /// It has replaced a value, which the client may or may not have seen.
    pub replaced: Vec<String>,
}

impl Parts {
    /// The annotations for all that `whole` has and `left` does not, and one that says that there are such.
    pub fn keys(version: &Version, whole: &Value, left: &Value) -> Vec<String> {
        let prefix = prefix_of(version);
        let left_members = members(&version.schema, left);
        let mut keys = vec![prefix.clone()];
        for (path, member) in members(&version.schema, whole) {
            let theirs = left_members.get(&path).and_then(|it| left.pointer(&it.pointer));
            let values = theirs.zip(whole.pointer(&member.pointer));
            if values.is_none_or(|(theirs, ours)| member.is_leaf && !is_same(theirs, ours)) {
                keys.push(key_of(&prefix, &path));
            }
        }
        keys
    }

    /// Takes those of `version` out of `all`. Nothing, if its record came without any.
    pub fn take(all: &mut BTreeSet<String>, version: &Version) -> Option<Self> {
        if all.is_empty() {
            return None;
        }
        let prefix = prefix_of(version);
        let keys = BTreeSet::from_iter(all.extract_if(.., |key| key.starts_with(&prefix)));
        keys.contains(&prefix).then_some(Self { prefix, keys })
    }

    /// Compares the object as it was converted, `plain`, with the one that has been `restored`.
    pub fn unwanted(&self, version: &Version, plain: &Value, restored: &Value) -> Unwanted {
        let (plain_members, mut unwanted) = (members(&version.schema, plain), Unwanted::default());
        for (path, member) in members(&version.schema, restored) {
            let before = plain_members.get(&path).and_then(|it| plain.pointer(&it.pointer));
            let found = match before.zip(restored.pointer(&member.pointer)) {
                None => &mut unwanted.added,
                Some((before, now)) if member.is_leaf && !is_same(before, now) => {
                    &mut unwanted.replaced
                }
                Some(_) => continue,
            };
            if !self.keys.contains(&key_of(&self.prefix, &path)) {
                found.push(member.pointer);
            }
        }
        // Taking out an item moves those behind it.
        unwanted.added.sort_by_cached_key(|pointer| {
            std::cmp::Reverse(Vec::from_iter(
                pointer.split('/').map(|step| (step.len(), step.to_owned())),
            ))
        });
        unwanted
    }
}

fn prefix_of(version: &Version) -> String {
    format!("{PART}{}", short_digest(&version.name))
}

fn key_of(prefix: &str, path: &Path) -> String {
    format!("{prefix}.{}", short_digest(&path.join("\n")))
}

pub(super) fn short_digest(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..6])
}
