//! The writes.

use std::collections::BTreeMap;

use evenkeel_versions::ownership::{entries_in, moved, relabelled};
use evenkeel_versions::{Converter, Failure, Version};
use futures::StreamExt;
use serde_json::{Value, json};

use super::check::is_from_a_webhook;
use super::objects::{AT_ONCE, Objects, code_of, field, name_of, objection};
use super::report::{Checked, MigrationError, Outcome, Phase, Progress, note_writers};

/// How often `managedFields` are worked out afresh for an object that others keep writing.
const ATTEMPTS: usize = 10;

/// How `managedFields` are to be moved.
#[derive(Clone, Copy)]
pub(super) struct Moving<'a> {
    pub converter: Option<&'a dyn Converter>,
    pub from: &'a Version,
    pub to: &'a Version,
}

enum Written {
    Rewritten,
    Moved,
    Untouched,
    Blocked(String),
}

/// With `must_rewrite` every object is written, and otherwise only those that have something to move.
pub(super) async fn all(
    objects: &Objects,
    checked: &Checked,
    must_rewrite: bool,
    moving: Option<Moving<'_>>,
    outcome: &mut Outcome,
    progress: Progress<'_>,
) -> Result<(), MigrationError> {
    let (mut pages, mut count) = (objects.pages(), 0);
    outcome.blocked = checked.refused.clone();
    while let Some(mut page) = pages.next().await? {
        // What their rewrite would lose is not known.
        page.retain(|object| !checked.refused_uids.contains(field(object, "uid")));
        let writes = futures::stream::iter(page).map(|object| async move {
            (name_of(&object), write(objects, object, must_rewrite, moving).await)
        });
        let mut writes = writes.buffered(AT_ONCE);
        while let Some((name, written)) = writes.next().await {
            match written? {
                Written::Rewritten => outcome.rewritten += 1,
                Written::Moved => {
                    outcome.rewritten += u64::from(must_rewrite);
                    outcome.moved += 1;
                }
                Written::Untouched => {}
                Written::Blocked(cause) => outcome.blocked.add(name, cause),
            }
            count += 1;
            progress(Phase::Rewriting, count);
        }
    }
    Ok(())
}

/// The field managers that have an entry in `version`.
pub(super) async fn writers_of(
    objects: &Objects,
    version: &Version,
    progress: Progress<'_>,
) -> Result<Vec<String>, MigrationError> {
    let (mut pages, mut writers, mut count) = (objects.pages(), BTreeMap::new(), 0);
    while let Some(page) = pages.next().await? {
        note_writers(&mut writers, page.iter().flat_map(|object| entries_in(object, version)));
        count += page.len() as u64;
        progress(Phase::Confirming, count);
    }
    Ok(writers.into_keys().collect())
}

async fn write(
    objects: &Objects,
    mut object: Value,
    must_rewrite: bool,
    moving: Option<Moving<'_>>,
) -> Result<Written, MigrationError> {
    for _ in 0..ATTEMPTS {
        let (patch, done) = match moving.filter(|it| entries_in(&object, it.from).next().is_some())
        {
            Some(Moving { converter: None, from, to }) => {
                (replacing_managers(&object, relabelled(&object, from, to)), Written::Moved)
            }
            Some(Moving { converter: Some(converter), from, to }) => {
                match moved(converter, &object, from, to).await {
                    Ok(entries) => (replacing_managers(&object, entries), Written::Moved),
                    Err(Failure::Unreachable(cause)) => return Err(MigrationError::Unfit(cause)),
                    Err(failure) => {
                        return Ok(Written::Blocked(format!(
                            "its managedFields cannot be converted: {failure}"
                        )));
                    }
                }
            }
            // The API server applies it to the object as that is by then, and stores the result anew.
            None if must_rewrite => (json!({}), Written::Rewritten),
            None => return Ok(Written::Untouched),
        };
        let error = match objects.patch(&object, patch, false).await {
            Ok(_) => return Ok(done),
            Err(error) if code_of(&error) == 409 && !is_from_a_webhook(&error) => {
                match objects.get(&object).await {
                    Ok(newer) => {
                        object = newer;
                        continue;
                    }
                    Err(error) => error,
                }
            }
            Err(error) => error,
        };
        return match code_of(&error) == 404 && !is_from_a_webhook(&error) {
            true => Ok(Written::Untouched),
            false => objection(error, &object).map(Written::Blocked),
        };
    }
    Ok(Written::Blocked("others keep writing it".into()))
}

/// It fails if anyone has written the object since it was read.
fn replacing_managers(object: &Value, entries: Vec<Value>) -> Value {
    json!({"resourceVersion": field(object, "resourceVersion"), "managedFields": entries})
}
