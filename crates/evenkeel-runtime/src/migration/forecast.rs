//! What a write would do to one object, as a dry run shows it.

use std::collections::BTreeSet;

use evenkeel_core::text::listed;
use evenkeel_versions::kept::{is_bookkeeping, unrestored};
use evenkeel_versions::{Change, Difference, Version, differences, every_difference, is_waived};
use serde_json::{Value, json};

use super::objects::{Objects, code_of, field, is_from_a_webhook, objection};
use super::report::MigrationError;

pub(super) enum Forecast {
    /// With the fields that it would gain, or whose zero it would lose.
    Sound(BTreeSet<String>),
    Damaged(String),
    Refused(String),
    /// It has been written since it was read, and so in the storage version.
    Overtaken,
    Deleted,
}

/// Judges writes in the storage version.
#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub storage: &'a Version,
    pub waived: &'a [String],
}

impl Judge<'_> {
    /// Tries the very `patch` of the metadata by which `object` is to be rewritten.
    pub async fn rewrite(
        &self,
        objects: &Objects,
        object: &Value,
        patch: &Value,
    ) -> Result<Forecast, MigrationError> {
        // With a wrong type, a write makes the API server forget who owns what.
        if let Some(path) = self.storage.schema.misfit(object, "") {
            let name = &self.storage.name;
            return Ok(Forecast::Refused(format!("its {path} has the wrong type for {name}")));
        }
        match objects.patch(object, patch, true).await {
            Ok(written) => Ok(self.compare(object, &written)),
            Err(error) => of_error(error, object),
        }
    }

    /// Compares `object` with what a rewrite has made of it. The schema's defaults are no change, since
    /// the next read would fill them in.
    pub fn compare(&self, object: &Value, written: &Value) -> Forecast {
        let mut object = object.clone();
        self.storage.schema.default_all(&mut object);
        self.weigh(every_difference(&self.storage.schema, &object, written), self.storage)
    }

    /// Tries the conversion of `object`, which has been read in the `old` version.
    ///
    /// Read in the version in which it is stored, it meets no conversion. A dry run there takes it to the
    /// storage version and back, with the API server's own pruning. What differs is what it would lose.
    pub async fn conversion(
        &self,
        objects: &Objects,
        object: &Value,
        old: &Version,
    ) -> Result<Forecast, MigrationError> {
        let back = match objects.patch(object, &unchanged(object), true).await {
            Ok(back) => back,
            Err(error) => return of_error(error, object),
        };
        let mut found = differences(&old.schema, object, &back);
        found
            .retain(|it| it.change != Change::Added || !self.storage.schema.has_default(&it.after));
        // The annotations are written afresh, so a loss of what they keep does not show in that version.
        let mut annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        if annotations.any(|(key, _)| is_bookkeeping(key)) {
            let converted = match objects.get_in(object, self.storage).await {
                Ok(converted) if unchanged(&converted) == unchanged(object) => converted,
                Ok(_) => return Ok(Forecast::Overtaken),
                Err(error) => return of_error(error, object),
            };
            let lost = |path| Difference {
                change: Change::Lost,
                path,
                before: Value::Null,
                after: Value::Null,
            };
            found.extend(unrestored(object, &converted, self.storage).into_iter().map(lost));
        }
        Ok(self.weigh(found, old))
    }

    fn weigh(&self, found: Vec<Difference>, version: &Version) -> Forecast {
        let (mut lost, mut altered) = (BTreeSet::new(), BTreeSet::new());
        for Difference { change, path, .. } in found {
            match change {
                _ if is_waived(&path, self.waived) => false,
                Change::Lost | Change::Changed => lost.insert(path),
                // A webhook's default cannot be told from a fault.
                Change::Added | Change::Emptied => altered.insert(path),
            };
        }
        if lost.is_empty() {
            return Forecast::Sound(altered);
        }
        Forecast::Damaged(format!(
            "it would lose or change {} of {}",
            listed(lost, 5),
            version.name
        ))
    }
}

/// The patch of the metadata that changes nothing, and fails if anyone has written `object` since.
pub(super) fn unchanged(object: &Value) -> Value {
    json!({"resourceVersion": field(object, "resourceVersion")})
}

pub(super) fn of_error(error: kube::Error, object: &Value) -> Result<Forecast, MigrationError> {
    match code_of(&error) {
        404 if !is_from_a_webhook(&error) => return Ok(Forecast::Deleted),
        409 if !is_from_a_webhook(&error) => return Ok(Forecast::Overtaken),
        _ => {}
    }
    let cause = objection(error, object)?;
    match MigrationError::Unfit(cause) {
        error if error.is_of_no_answer() => {
            Err(MigrationError::Unfit(format!("{error}: run evenkeel doctor")))
        }
        error if error.is_of_conversion() => Ok(Forecast::Damaged(error.to_string())),
        error => Ok(Forecast::Refused(error.to_string())),
    }
}
