//! The writes. Each is tried in a dry run first, and is conditional on the revision that was tried.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::text::listed;
use evenkeel_versions::ownership::{entries_in, moved, relabelled};
use evenkeel_versions::{Converter, Failure, Version};
use futures::StreamExt;
use serde_json::Value;

use super::forecast::{Forecast, Judge, of_error, unchanged};
use super::objects::{AT_ONCE, Objects, field, name_of};
use super::report::{Checked, MigrationError, Outcome, Phase, Progress, note_writers};

/// How often `managedFields` are worked out afresh for an object that others keep writing.
const ATTEMPTS: usize = 10;

/// The rewrite of every object.
pub(super) struct Rewrite<'a> {
    pub objects: &'a Objects,
    pub judge: Judge<'a>,
    pub checked: &'a Checked,
    /// The version off which to move `managedFields`.
    pub dropped: Option<&'a Version>,
    /// Without one, each field keeps its path.
    pub converter: Option<&'a dyn Converter>,
}

enum Written {
    Rewritten,
    Moved,
    Deleted,
    Blocked(String),
}

impl Rewrite<'_> {
    pub async fn run(&self, progress: Progress<'_>) -> Result<Outcome, MigrationError> {
        let (mut pages, mut count) = (self.objects.pages(), 0);
        let mut outcome = Outcome { blocked: self.checked.refused.clone(), ..Outcome::default() };
        while let Some(mut page) = pages.next().await? {
            // What their rewrite would lose is not known.
            page.retain(|object| !self.checked.held_back.contains(field(object, "uid")));
            let writes = futures::stream::iter(page)
                .map(|object| async move { (name_of(&object), self.write(object).await) });
            let mut writes = writes.buffered(AT_ONCE);
            while let Some((name, written)) = writes.next().await {
                match written? {
                    Written::Rewritten => outcome.rewritten += 1,
                    Written::Moved => {
                        outcome.rewritten += 1;
                        outcome.moved += 1;
                    }
                    Written::Deleted => {}
                    Written::Blocked(cause) => outcome.blocked.add(name, cause),
                }
                count += 1;
                progress(Phase::Rewriting, count);
            }
        }
        Ok(outcome)
    }

    async fn write(&self, mut object: Value) -> Result<Written, MigrationError> {
        for attempt in 0..ATTEMPTS {
            self.objects.wait_for_turns(2).await;
            if attempt > 0 {
                object = match self.objects.get_in(&object, self.judge.storage).await {
                    Ok(newer) => newer,
                    Err(error) => return Ok(of_error(error, &object)?.into()),
                };
            }
            let mut patch = unchanged(&object);
            let entries = match self.moved_entries(&object).await {
                // Whoever has overtaken us has stored it in the storage version.
                Ok(None) if attempt > 0 => return Ok(Written::Rewritten),
                Ok(entries) => entries,
                Err(Failure::Unreachable(cause)) => return Err(MigrationError::Unfit(cause)),
                Err(failure) => {
                    let cause = format!("its managedFields cannot be converted: {failure}");
                    return Ok(Written::Blocked(cause));
                }
            };
            let is_moved = entries.is_some();
            if let Some(entries) = entries {
                patch["managedFields"] = entries.into();
            }
            match self.try_and_write(&object, &patch).await? {
                Forecast::Overtaken => {}
                Forecast::Sound(_) if is_moved => return Ok(Written::Moved),
                forecast => return Ok(forecast.into()),
            }
        }
        Ok(Written::Blocked("others keep writing it".into()))
    }

    async fn try_and_write(
        &self,
        object: &Value,
        patch: &Value,
    ) -> Result<Forecast, MigrationError> {
        let forecast = self.as_announced(self.judge.rewrite(self.objects, object, patch).await?);
        if !matches!(forecast, Forecast::Sound(_)) {
            return Ok(forecast);
        }
        let written = match self.objects.patch(object, patch, false).await {
            Ok(written) => written,
            Err(error) => return of_error(error, object),
        };
        match self.as_announced(self.judge.compare(object, &written)) {
            Forecast::Damaged(cause) => Err(MigrationError::Unfit(format!(
                "{} has been changed by its rewrite, though not in the dry run ({cause}), so no more were \
                 begun: a mutating webhook treats dry runs differently",
                name_of(object)
            ))),
            forecast => Ok(forecast),
        }
    }

    /// Only the alterations that the check has shown are accepted.
    fn as_announced(&self, forecast: Forecast) -> Forecast {
        let Forecast::Sound(altered) = &forecast else { return forecast };
        let new = BTreeSet::from_iter(
            altered.iter().filter(|it| !self.checked.altered.contains_key(*it)),
        );
        if new.is_empty() {
            return forecast;
        }
        Forecast::Damaged(format!("it would alter {}, unlike in the check", listed(new, 5)))
    }

    /// The `managedFields` of `object` with none in the version to drop. Nothing, if it has none there.
    async fn moved_entries(&self, object: &Value) -> Result<Option<Vec<Value>>, Failure> {
        let dropped = self.dropped.filter(|version| entries_in(object, version).next().is_some());
        let (Some(from), to) = (dropped, self.judge.storage) else { return Ok(None) };
        Ok(Some(match self.converter {
            Some(converter) => moved(converter, object, from, to).await?,
            None => relabelled(object, from, to),
        }))
    }
}

impl From<Forecast> for Written {
    fn from(forecast: Forecast) -> Self {
        match forecast {
            Forecast::Sound(_) | Forecast::Overtaken => Self::Rewritten,
            Forecast::Deleted => Self::Deleted,
            Forecast::Damaged(cause) | Forecast::Refused(cause) => Self::Blocked(cause),
        }
    }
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
