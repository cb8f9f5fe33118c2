//! Trips on which a client edits the object in the other version, while something of it is kept.

use evenkeel_core::text::one_line;
use serde_json::Value;

use super::edit::Edit;
use super::fault::{Fault, Kind};
use super::owners::{Fate, Kept, values_of};
use crate::converter::{Converter, Failure, convert};
use crate::definition::Version;
use crate::diff::{Change, Difference, differences};

/// How many edited objects go in one call.
const BATCH: usize = 50;

/// The way back from another version, and there again.
pub(super) struct EditedTrip<'a> {
    pub converter: &'a dyn Converter,
    pub from: &'a Version,
    pub via: &'a Version,
}

/// One object, half way through a trip.
pub(super) struct Visit<'a> {
    pub sent: &'a Value,
    /// It in the other version.
    pub there: &'a Value,
}

impl EditedTrip<'_> {
    /// An edit must read back as it was made, and what was kept must stay with its item. Each fault
    /// comes with the index of its visit.
    pub async fn faults(&self, visits: &[Visit<'_>]) -> Result<Vec<(usize, Fault)>, Failure> {
        let (mut edits, mut objects) = (Vec::new(), Vec::new());
        // With nothing kept, an edited object is only one more object of that version.
        for (at, visit) in
            visits.iter().enumerate().filter(|(_, it)| it.there["metadata"] != it.sent["metadata"])
        {
            for edit in Edit::ALL {
                if let Some(edited) = edit.of(visit.there, &self.via.schema) {
                    edits.push((at, edit));
                    objects.push(edited);
                }
            }
        }
        let mut outcomes = Vec::new();
        for batch in objects.chunks(BATCH) {
            if let Ok(all) = self.write_and_read(batch).await? {
                outcomes.extend(all.into_iter().map(Ok));
                continue;
            }
            for one in batch.chunks(1) {
                outcomes.push(self.write_and_read(one).await?.map(|mut all| all.remove(0)));
            }
        }
        let mut faults = Vec::new();
        for (((at, edit), edited), outcome) in edits.into_iter().zip(&objects).zip(outcomes) {
            let found = self.judge(&visits[at], edit, edited, outcome).await?;
            faults.extend(found.into_iter().map(|fault| (at, fault)));
        }
        Ok(faults)
    }

    async fn judge(
        &self,
        visit: &Visit<'_>,
        edit: Edit,
        edited: &Value,
        outcome: Result<Written, String>,
    ) -> Result<Vec<Fault>, Failure> {
        let after = format!("after a client has {} in {}", edit.words(), self.via.name);
        let found = match &outcome {
            Ok(written) => self.changes(edited, &written.read),
            Err(_) => Vec::new(),
        };
        let mut faults = Vec::new();
        if outcome.is_err() || !found.is_empty() {
            // What goes wrong with nothing kept too is found on the trip from the other version.
            let mut bare = edited.clone();
            bare["metadata"] = visit.sent["metadata"].clone();
            let Ok(control) = self.write_and_read(std::slice::from_ref(&bare)).await? else {
                return Ok(faults);
            };
            let expected = self.changes(&bare, &control[0].read);
            for it in found.iter().filter(|it| !expected.iter().any(|other| other.path == it.path))
            {
                let what = format!("{after}, it does not read back as it was written");
                faults.push(Fault {
                    kind: Kind::Undone,
                    what,
                    is_empty: false,
                    ..Fault::of_difference(it, false)
                });
            }
        }
        match outcome {
            Err(said) => {
                let what = format!("{after}, the conversion fails");
                faults.push(Fault {
                    kind: Kind::Undone,
                    path: String::new(),
                    what,
                    values: Some(one_line(&said, 500)),
                    is_empty: false,
                });
            }
            Ok(written) if edit.keeps_items() => {
                faults.extend(self.strays(visit, &after, edited, &written.stored))
            }
            Ok(_) => {}
        }
        Ok(faults)
    }

    fn changes(&self, written: &Value, read: &Value) -> Vec<Difference> {
        let mut found = differences(&self.via.schema, written, read);
        found.retain(|it| it.change != Change::Emptied && !it.path.starts_with("metadata."));
        found
    }

    fn strays(&self, visit: &Visit<'_>, after: &str, edited: &Value, stored: &Value) -> Vec<Fault> {
        let shown = &values_of(visit.there) | &values_of(edited);
        let [before, now] = [visit.sent, stored].map(|it| Kept::of(&self.from.schema, it, &shown));
        let fault = |(path, fate)| {
            let words = match fate {
                Fate::Moved => "it is on another item",
                Fate::Lost => "it has gone from an item that has stayed",
            };
            Fault {
                kind: Kind::Moved,
                path,
                what: format!("{after}, {words}"),
                values: None,
                is_empty: false,
            }
        };
        before.fates(&now, &values_of(stored)).into_iter().map(fault).collect()
    }

    /// Stores `edited` in the first version and reads it again, or gives the webhook's refusal.
    async fn write_and_read(
        &self,
        edited: &[Value],
    ) -> Result<Result<Vec<Written>, String>, Failure> {
        let both = async {
            let mut stored = convert(self.converter, 0, edited, self.from).await?;
            stored.iter_mut().for_each(|object| self.from.schema.default_all(object));
            let mut read = convert(self.converter, 0, &stored, self.via).await?;
            read.iter_mut().for_each(|object| self.via.schema.default_all(object));
            Ok(stored
                .into_iter()
                .zip(read)
                .map(|(stored, read)| Written { stored, read })
                .collect())
        };
        match both.await {
            Err(Failure::Refused(said) | Failure::Breach(said)) => Ok(Err(said)),
            other => other.map(Ok),
        }
    }
}

/// An edited object, after its write.
struct Written {
    stored: Value,
    /// As the client that has edited it reads it.
    read: Value,
}
