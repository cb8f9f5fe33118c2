//! Dry runs of the rewrite.
//!
//! An object that is read in the version in which it is stored meets no conversion. A dry run of an
//! empty patch in that version takes it through admission, to the storage version and back, with the
//! API server's own pruning. What differs then is what the real rewrite would lose.

use std::collections::BTreeSet;

use evenkeel_core::text::listed;
use evenkeel_versions::ownership::entries_in;
use evenkeel_versions::{Change, Version, differences, is_waived};
use futures::StreamExt;
use serde_json::{Value, json};

use super::objects::{AT_ONCE, Objects, code_of, field, name_of, objection};
use super::report::{Checked, MigrationError, Phase, Progress, note_writers};

/// Over every object, in one version.
pub(super) struct Pass<'a> {
    pub objects: &'a Objects,
    pub version: &'a Version,
    pub dropped: Option<&'a Version>,
    pub waived: &'a [String],
    pub makes_dry_runs: bool,
}

enum Forecast {
    Sound,
    Damaged(String),
    Refused(String),
}

impl Pass<'_> {
    pub async fn run(
        &self,
        checked: &mut Checked,
        progress: Progress<'_>,
    ) -> Result<(), MigrationError> {
        let mut pages = self.objects.pages();
        checked.objects = 0;
        while let Some(page) = pages.next().await? {
            let forecasts = futures::stream::iter(page)
                .map(|object| async move { (self.forecast(&object).await, object) });
            let mut forecasts = forecasts.buffered(AT_ONCE);
            while let Some((forecast, object)) = forecasts.next().await {
                match forecast? {
                    Forecast::Damaged(cause) => checked.losses.add(name_of(&object), cause),
                    Forecast::Refused(cause)
                        if checked.refused_uids.insert(field(&object, "uid").into()) =>
                    {
                        checked.refused.add(name_of(&object), cause);
                    }
                    Forecast::Refused(_) | Forecast::Sound => {}
                }
                let entries =
                    self.dropped.into_iter().flat_map(|version| entries_in(&object, version));
                note_writers(&mut checked.writers, entries);
                checked.objects += 1;
                progress(Phase::Checking, checked.objects);
            }
        }
        Ok(())
    }

    async fn forecast(&self, object: &Value) -> Result<Forecast, MigrationError> {
        if !self.makes_dry_runs {
            return Ok(Forecast::Sound);
        }
        let unchanged = json!({"resourceVersion": field(object, "resourceVersion")});
        let back = match self.objects.patch(object, unchanged, true).await {
            Ok(back) => back,
            // It has been deleted, or written in the storage version, since it was listed.
            Err(error) if [404, 409].contains(&code_of(&error)) && !is_from_a_webhook(&error) => {
                return Ok(Forecast::Sound);
            }
            Err(error) => {
                let cause = objection(&error, object)?;
                let is_unconverted = cause.contains("conversion webhook");
                return Ok(if is_unconverted {
                    Forecast::Damaged(cause)
                } else {
                    Forecast::Refused(cause)
                });
            }
        };
        let harmful = differences(&self.version.schema, object, &back).into_iter().filter(|it| {
            [Change::Lost, Change::Changed].contains(&it.change)
                && !is_waived(&it.path, self.waived)
        });
        let paths = BTreeSet::from_iter(harmful.map(|difference| difference.path));
        Ok(match paths.is_empty() {
            true => Forecast::Sound,
            false => Forecast::Damaged(format!(
                "it would lose or change {} of {}",
                listed(paths, 5),
                self.version.name
            )),
        })
    }
}

/// A webhook can deny with any code.
pub(super) fn is_from_a_webhook(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.message.contains("denied the request"))
}
