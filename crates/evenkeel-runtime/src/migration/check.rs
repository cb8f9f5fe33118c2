//! The dry runs of every object, which come before the first write.

use evenkeel_versions::Version;
use evenkeel_versions::ownership::entries_in;
use futures::StreamExt;
use serde_json::Value;

use super::forecast::{Forecast, Judge, unchanged};
use super::objects::{AT_ONCE, Objects, field, name_of};
use super::report::{Checked, MigrationError, Phase, Progress, note_writers};

/// Over every object, in one version.
pub(super) struct Pass<'a> {
    pub objects: &'a Objects,
    pub judge: Judge<'a>,
    pub dropped: Option<&'a Version>,
    pub method: Method<'a>,
}

/// What a pass tries on each object.
#[derive(Clone, Copy)]
pub(super) enum Method<'a> {
    /// Nothing, as there is nothing to write. It only counts.
    Survey,
    /// Its rewrite.
    Rewrite,
    /// Its conversion from the `old` version, unless it is held back already.
    Conversion { old: &'a Version, goes_unchecked: bool },
}

impl Pass<'_> {
    pub async fn run(
        &self,
        checked: &mut Checked,
        progress: Progress<'_>,
    ) -> Result<(), MigrationError> {
        let (mut pages, mut count) = (self.objects.pages(), 0);
        while let Some(mut page) = pages.next().await? {
            page.retain(|object| !checked.held_back.contains(field(object, "uid")));
            let forecasts = futures::stream::iter(page)
                .map(|object| async move { (self.forecast(&object).await, object) });
            let mut forecasts = forecasts.buffered(AT_ONCE);
            while let Some((forecast, object)) = forecasts.next().await {
                self.note(checked, &object, forecast?);
                count += 1;
                progress(Phase::Checking, count);
            }
        }
        Ok(())
    }

    async fn forecast(&self, object: &Value) -> Result<Forecast, MigrationError> {
        match self.method {
            Method::Survey => Ok(Forecast::Sound(Default::default())),
            Method::Rewrite => {
                self.objects.wait_for_turns(1).await;
                self.judge.rewrite(self.objects, object, &unchanged(object)).await
            }
            Method::Conversion { old, .. } => {
                self.objects.wait_for_turns(1).await;
                self.judge.conversion(self.objects, object, old).await
            }
        }
    }

    fn note(&self, checked: &mut Checked, object: &Value, forecast: Forecast) {
        let is_of_conversion = matches!(self.method, Method::Conversion { .. });
        match forecast {
            Forecast::Damaged(cause) => {
                checked.has_lossy_conversion |= is_of_conversion;
                checked.held_back.insert(field(object, "uid").into());
                checked.losses.add(name_of(object), cause);
            }
            Forecast::Refused(_)
                if matches!(self.method, Method::Conversion { goes_unchecked: true, .. }) => {}
            Forecast::Refused(cause) => {
                checked.held_back.insert(field(object, "uid").into());
                checked.refused.add(name_of(object), cause);
            }
            Forecast::Sound(paths) => {
                paths.into_iter().for_each(|it| checked.note_alteration(it, object))
            }
            Forecast::Overtaken | Forecast::Deleted => {}
        }
        if !is_of_conversion {
            checked.objects += 1;
            checked.note_versions(object, self.judge.storage);
            let entries = self.dropped.into_iter().flat_map(|version| entries_in(object, version));
            note_writers(&mut checked.writers, entries);
        }
    }
}
