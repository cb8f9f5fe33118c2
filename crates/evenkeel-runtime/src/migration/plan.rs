//! The steps of a migration, and its reads and writes of the CRD.

use std::time::Duration;

use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_core::text::listed;
use evenkeel_versions::removal::Removal;
use evenkeel_versions::{Converter, Definition, Schema, Version};
use jiff::Timestamp;
use kube::api::{DynamicObject, Patch};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::check::{Method, Pass};
use super::forecast::Judge;
use super::objects::{Objects, code_of, patiently};
use super::references;
use super::report::{Blocked, Checked, MigrationError, Outcome, Progress};
use super::rewrite::{Rewrite, writers_of};
use crate::api::Address;

/// How long an API server may go on with a CRD's old storage version. It is also how long clients are
/// given to show that they still write the version to drop.
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// How often the trim is tried while others write the CRD's status.
const TRIM_ATTEMPTS: usize = 5;

/// A migration of one CRD. [`check`](Self::check) comes first, and then [`run`](Self::run).
pub struct Migration {
    client: Client,
    /// The CRD as it was at the start.
    pub crd: Value,
    /// Its versions.
    pub definition: Definition,
    /// The stored versions other than the storage version.
    pub old_versions: Vec<String>,
    /// The most writes in a second, dry runs included.
    pub rate: u32,
    /// Paths whose loss is known.
    pub waived: Vec<String>,
    /// Whether to go on although an old version is not served or refuses writes, and so cannot be checked.
    pub goes_unchecked: bool,
    /// Whether a user has seen the alterations that the check has found, and accepts them.
    pub accepts_alterations: bool,
    dropped: Option<Version>,
}

impl Migration {
    /// Reads the CRD called `name`. `drop` is a version that nothing is to depend on any more.
    pub async fn of(
        client: &Client,
        name: &str,
        drop: Option<&str>,
    ) -> Result<Self, MigrationError> {
        let crd = get(client, name).await?;
        let definition =
            Definition::read(&crd).map_err(|bad| MigrationError::Unfit(bad.to_string()))?;
        let storage = definition.storage();
        let refuse = |problem: String| Err(MigrationError::Unfit(format!("{name}: {problem}")));
        if !storage.served {
            return refuse(format!(
                "its storage version {} is not served: serve it first",
                storage.name
            ));
        }
        if drop == Some(&storage.name) {
            return refuse(format!(
                "{} is its storage version: store another one first",
                storage.name
            ));
        }
        let old_versions = definition.stored_versions.iter().filter(|it| **it != storage.name);
        // managedFields can name a version that the CRD has already lost.
        let dropped = drop.map(|name| Version::new(&definition.group, name, Schema::open(), false));
        Ok(Self {
            client: client.clone(),
            old_versions: old_versions.cloned().collect(),
            rate: 50,
            waived: Vec::new(),
            goes_unchecked: false,
            accepts_alterations: false,
            crd,
            definition,
            dropped,
        })
    }

    /// Whether there is anything to do.
    pub fn is_needed(&self) -> bool {
        !self.old_versions.is_empty() || self.dropped.is_some()
    }

    /// Whether [`run`](Self::run) needs its converter. From a version that the CRD has lost, managers
    /// keep only the fields whose paths are the same.
    pub fn calls_the_webhook(&self) -> bool {
        self.crd["spec"]["conversion"]["strategy"] == "Webhook"
            && self.dropped.as_ref().is_some_and(|it| self.definition.version(&it.name).is_some())
    }

    /// Finds out with dry runs what a rewrite would do to each object. If none is needed, it only reads.
    pub async fn check(&self, progress: Progress<'_>) -> Result<Checked, MigrationError> {
        let (mut checked, storage) = (Checked::default(), self.definition.storage());
        // Objects may be stored in the version to drop, whatever storedVersions says.
        let is_old = |version: &&Version| {
            self.old_versions.contains(&version.name)
                || self.dropped().is_some_and(|it| it.name == version.name)
        };
        let old = self.definition.versions.iter().filter(is_old);
        let (served, unserved): (Vec<_>, Vec<_>) = old.partition(|version| version.served);
        checked.unchecked_versions = unserved.iter().map(|version| version.name.clone()).collect();
        if let Some(version) = unserved.first().filter(|_| !self.goes_unchecked) {
            return Err(MigrationError::Unfit(format!(
                "{} may have objects stored in {}, which is not served, so nothing shows what they would lose: serve it again first",
                self.definition.name, version.name
            )));
        }
        let mut passes = vec![(storage, Method::Survey)];
        if self.is_needed() {
            sleep(self.time_to_settle()).await;
            let goes_unchecked = self.goes_unchecked;
            passes = vec![(storage, Method::Rewrite)];
            passes.extend(
                served.into_iter().map(|old| (old, Method::Conversion { old, goes_unchecked })),
            );
        }
        let mut unlisted = None;
        for (version, method) in passes {
            let (objects, judge, dropped) = (&self.objects(version), self.judge(), self.dropped());
            match (Pass { objects, judge, dropped, method }).run(&mut checked, progress).await {
                Err(error @ MigrationError::Request(_)) if error.is_of_no_answer() => {
                    return Err(MigrationError::Unfit(format!("{error}: run evenkeel doctor")));
                }
                // The pass in their old version can name the objects that do not convert.
                Err(error) if error.is_of_conversion() && !error.is_of_no_answer() => {
                    unlisted = Some(error)
                }
                ended => ended?,
            }
        }
        if let Some(error) = unlisted.filter(|_| checked.losses.count == 0) {
            return Err(error);
        }
        if let Some(unknown) =
            self.dropped().filter(|it| self.definition.version(&it.name).is_none())
            && checked.writers.is_empty()
        {
            let (name, version) = (&self.definition.name, &unknown.name);
            return Err(MigrationError::Unfit(format!(
                "there is nothing to drop: neither {name} nor any of its objects names a version {version}"
            )));
        }
        Ok(checked)
    }

    /// Fails if `checked` has found a loss, or an alteration that nobody has accepted.
    pub fn require_sound(&self, checked: &Checked) -> Result<(), MigrationError> {
        let name = &self.definition.name;
        if let Some(Blocked { object, cause }) = checked.losses.first.first() {
            return Err(MigrationError::Unfit(format!(
                "no object of {name} was rewritten, since {} would be damaged, such as {object}: {cause}",
                checked.losses.count
            )));
        }
        if !checked.altered.is_empty() && !self.accepts_alterations {
            return Err(MigrationError::Unfit(format!(
                "no object of {name} was rewritten, since {} would gain a value or lose a zero: waive \
                 each that is a default",
                listed(checked.altered.keys(), 5)
            )));
        }
        Ok(())
    }

    /// Makes the writes, if `checked` is [sound](Self::require_sound). `converter` stands for the CRD's
    /// webhook, and is called only to move `managedFields`.
    pub async fn run(
        &self,
        checked: &Checked,
        converter: Option<&dyn Converter>,
        progress: Progress<'_>,
    ) -> Result<Outcome, MigrationError> {
        self.require_sound(checked)?;
        let (objects, dropped) = (&self.objects(self.definition.storage()), self.dropped());
        let converter = converter.filter(|_| self.calls_the_webhook());
        let rewrite = Rewrite { objects, judge: self.judge(), checked, dropped, converter };
        let mut outcome = rewrite.run(progress).await?;
        if !self.old_versions.is_empty() {
            outcome.not_trimmed = match outcome.blocked.count {
                0 => self.trim().await?,
                _ => Some("not every object could be rewritten".into()),
            };
        }
        if let Some(removal) = self.removal() {
            let has_waited = Instant::now() + SETTLING_TIME;
            references::find(&self.client, &removal, &mut outcome, progress).await;
            if outcome.blocked.count == 0 {
                sleep_until(has_waited).await;
                outcome.active_writers = writers_of(objects, removal.version, progress).await?;
            }
        }
        Ok(outcome)
    }

    /// That of the version to drop, if there is one.
    pub fn removal(&self) -> Option<Removal<'_>> {
        self.dropped().map(|version| Removal { definition: &self.definition, version })
    }

    fn judge(&self) -> Judge<'_> {
        Judge { storage: self.definition.storage(), waived: &self.waived }
    }

    fn dropped(&self) -> Option<&Version> {
        self.dropped.as_ref().map(|named| self.definition.version(&named.name).unwrap_or(named))
    }

    fn objects(&self, version: &Version) -> Objects {
        Objects::new(&self.client, &self.definition, version, self.rate)
    }

    fn time_to_settle(&self) -> Duration {
        let entries = self.crd["metadata"]["managedFields"].as_array().into_iter().flatten();
        let changed =
            entries.filter_map(|entry| entry["time"].as_str()?.parse::<Timestamp>().ok()).max();
        let since =
            changed.and_then(|at| Duration::try_from(Timestamp::now().duration_since(at)).ok());
        SETTLING_TIME.saturating_sub(since.unwrap_or_default())
    }

    /// Says why not, if it does not. The storage version may have been changed and changed back, so
    /// any change to the spec counts.
    async fn trim(&self) -> Result<Option<String>, MigrationError> {
        let (name, storage) = (&self.definition.name, &self.definition.storage().name);
        let api = crds(&self.client, name);
        for _ in 0..TRIM_ATTEMPTS {
            let now = get(&self.client, name).await?["metadata"].take();
            if ["uid", "generation"].iter().any(|key| now[key] != self.crd["metadata"][key]) {
                return Ok(Some(
                    "the CRD has changed meanwhile, perhaps in its storage version".into(),
                ));
            }
            let patch = Patch::Merge(json!({
                "metadata": {"resourceVersion": now["resourceVersion"]},
                "status": {"storedVersions": [storage]},
            }));
            let params = Default::default();
            match patiently(|| api.patch_status(name, &params, &patch)).await {
                Ok(_) => return Ok(None),
                Err(error) if code_of(&error) == 409 => {}
                Err(error) => {
                    return Err(MigrationError::of_request(
                        format!("trim storedVersions of {name}"),
                        error,
                    ));
                }
            }
        }
        Ok(Some("the CRD keeps being written".into()))
    }
}

fn crds(client: &Client, name: &str) -> Api<DynamicObject> {
    Address::of_target(&TargetId { kind: TargetKind::Crd, name: name.into() }).api(client)
}

async fn get(client: &Client, name: &str) -> Result<Value, MigrationError> {
    let api = crds(client, name);
    let crd = patiently(|| api.get(name)).await.map(|crd| json!(crd));
    crd.map_err(|error| MigrationError::of_request(format!("get the CRD {name}"), error))
}
