//! The steps of a migration, and its reads and writes of the CRD.

use std::time::Duration;

use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_versions::{Converter, Definition, Schema, Version};
use jiff::Timestamp;
use kube::api::{DynamicObject, Patch};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::check::Method;
use super::objects::{Objects, code_of, patiently};
use super::report::{Checked, MigrationError, Outcome, Progress};
use super::rewrite::Moving;
use super::{check, controller, rewrite};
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
    /// Whether to go on although an old version is not served, and so cannot be checked.
    pub goes_unchecked: bool,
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

    /// Finds out with dry runs what a rewrite would do to each object.
    pub async fn check(&self, progress: Progress<'_>) -> Result<Checked, MigrationError> {
        let mut checked = Checked::default();
        let old = self.old_versions.iter().filter_map(|name| self.definition.version(name));
        let (served, unserved): (Vec<_>, Vec<_>) = old.partition(|version| version.served);
        checked.unchecked_versions = unserved.iter().map(|version| version.name.clone()).collect();
        if let Some(version) = unserved.first().filter(|_| !self.goes_unchecked) {
            return Err(MigrationError::Unfit(format!(
                "{} may have objects stored in {}, which is not served, so nothing shows what they would lose: serve it again first",
                self.definition.name, version.name
            )));
        }
        let mut passes =
            Vec::from_iter(served.into_iter().map(|version| (version, Method::DryRun)));
        let storage = self.definition.storage();
        // It still finds the objects that a webhook denies.
        passes.extend((!unserved.is_empty()).then_some((storage, Method::DryRun)));
        passes.push((storage, Method::Types));
        for (version, method) in passes {
            let pass = check::Pass {
                objects: &self.objects(version),
                version,
                dropped: self.dropped(),
                waived: &self.waived,
                method,
            };
            pass.run(&mut checked, progress).await?;
            if checked.losses.count > 0 {
                return Ok(checked);
            }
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

    /// Makes the writes, unless `checked` has found a loss. `converter` stands for the CRD's webhook,
    /// and is called only to move `managedFields`.
    pub async fn run(
        &self,
        checked: &Checked,
        converter: Option<&dyn Converter>,
        progress: Progress<'_>,
    ) -> Result<Outcome, MigrationError> {
        if let Some(loss) = checked.losses.first.first() {
            let (count, object, cause) = (checked.losses.count, &loss.object, &loss.cause);
            return Err(MigrationError::Unfit(format!(
                "nothing was changed, since {count} objects would be damaged, such as {object}: {cause}"
            )));
        }
        let (objects, mut outcome) = (self.objects(self.definition.storage()), Outcome::default());
        let mut must_rewrite = !self.old_versions.is_empty();
        if must_rewrite {
            sleep(self.time_to_settle()).await;
            // The controller cannot leave an object out, and stops at the first that is refused.
            if checked.refused.count == 0
                && controller::migrate(&self.client, &self.crd, progress).await
            {
                (outcome.by_the_cluster, outcome.rewritten, must_rewrite) =
                    (true, checked.objects, false);
            }
        }
        let moving = self.dropped().map(|from| Moving {
            converter: converter.filter(|_| self.calls_the_webhook()),
            from,
            to: self.definition.storage(),
        });
        if must_rewrite || moving.is_some() {
            rewrite::all(&objects, checked, must_rewrite, moving, &mut outcome, progress).await?;
        }
        if !self.old_versions.is_empty() {
            outcome.not_trimmed = match outcome.blocked.count {
                0 => self.trim().await?,
                _ => Some("not every object could be rewritten".into()),
            };
        }
        if let Some(dropped) = self.dropped().filter(|_| outcome.blocked.count == 0) {
            sleep(SETTLING_TIME).await;
            outcome.active_writers = rewrite::writers_of(&objects, dropped, progress).await?;
        }
        Ok(outcome)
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
