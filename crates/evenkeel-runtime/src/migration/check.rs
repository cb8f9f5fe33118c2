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
    pub method: Method,
}

/// How a pass judges an object.
#[derive(Clone, Copy)]
pub(super) enum Method {
    DryRun,
    /// By its fields' types. With a wrong one, a write makes the API server forget who owns what.
    Types,
}

enum Forecast {
    /// With the fields that it would gain, or whose zero it would lose.
    Sound(BTreeSet<String>),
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
                    Forecast::Refused(_) => {}
                    Forecast::Sound(paths) => {
                        paths.into_iter().for_each(|it| checked.note_alteration(it))
                    }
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
        match self.method {
            Method::DryRun => self.dry_run(object).await,
            Method::Types => Ok(match self.version.schema.misfit(object, "") {
                Some(path) => Forecast::Refused(format!(
                    "its {path} has the wrong type for {}",
                    self.version.name
                )),
                None => Forecast::Sound(BTreeSet::new()),
            }),
        }
    }

    async fn dry_run(&self, object: &Value) -> Result<Forecast, MigrationError> {
        let unchanged = json!({"resourceVersion": field(object, "resourceVersion")});
        let back = match self.objects.patch(object, unchanged, true).await {
            Ok(back) => back,
            // It has been deleted, or written in the storage version, since it was listed.
            Err(error) if [404, 409].contains(&code_of(&error)) && !is_from_a_webhook(&error) => {
                return Ok(Forecast::Sound(BTreeSet::new()));
            }
            Err(error) => {
                let cause = objection(error, object)?;
                return match cause.split_once("conversion webhook") {
                    // Go's HTTP client words a call that was not answered so.
                    Some((_, rest)) if rest.contains("failed: Post \"") => {
                        Err(MigrationError::Unfit(format!("{cause}: run evenkeel doctor")))
                    }
                    Some(_) => Ok(Forecast::Damaged(cause)),
                    None => Ok(Forecast::Refused(cause)),
                };
            }
        };
        let (mut paths, mut altered) = (BTreeSet::new(), BTreeSet::new());
        for found in differences(&self.version.schema, object, &back) {
            match found.change {
                _ if is_waived(&found.path, self.waived) => false,
                Change::Lost | Change::Changed => paths.insert(found.path),
                // A default, of the schema or of a mutating webhook, cannot be told from a fault.
                Change::Added | Change::Emptied => altered.insert(found.path),
            };
        }
        Ok(match paths.is_empty() {
            true => Forecast::Sound(altered),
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
