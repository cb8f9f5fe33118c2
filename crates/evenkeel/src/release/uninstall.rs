//! Leaves the CRDs so that they work without the operator.
//!
//! A chart keeps its CRDs, and with them the users' objects. One that is stored in an old version
//! could then be neither changed nor deleted, and would hold up its namespace for ever.

use evenkeel_core::install::barrier;
use evenkeel_core::registration::{Entry, TargetId, TargetKind};
use evenkeel_runtime::api::{Address, is_refusal};
use evenkeel_runtime::migration::{Blocked, Checked, Migration, MigrationError};
use kube::Client;
use serde_json::{Value, json};

use super::role::VARIABLE;
use crate::error::Error;
use crate::store;

/// The most writes in a second. Helm waits five minutes for the Job.
const RATE: u32 = 1000;

/// The name of the Job that the chart of `operator` runs before an uninstall.
pub(crate) fn job_name(operator: &str) -> String {
    // It becomes a label, which has at most 63 characters.
    format!("{operator:.53}-uninstall")
}

/// Changes nothing unless `job` is running, which only Helm's uninstall brings about. It can be run
/// again after a failure at any step.
pub(crate) async fn run(
    client: &Client,
    job: &Address,
    targets: &[TargetId],
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    require_running(client, job).await?;
    let freed = tokio::select! {
        freed = free(client, targets) => freed,
        () = shutdown => return Err(Error::Uninstall("the Job was stopped before it had finished".into())),
    };
    freed.map_err(|failure| match failure {
        MigrationError::Request(failed) => Error::of_request(failed, "uninstall"),
        MigrationError::Unfit(problem) => Error::Uninstall(problem),
    })
}

async fn require_running(client: &Client, job: &Address) -> Result<(), Error> {
    // Each condition of a Job says that it has ended, is ending or is suspended.
    let is_running = |job: &Value| {
        job["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .all(|it| it["status"] != "True")
    };
    let doubt = match store::get_at(client, job).await {
        Ok(Some(found)) if is_running(&found) => return Ok(()),
        Ok(_) => format!("{job} is not running"),
        Err(failed) if is_refusal(&failed.cause) => format!("this account may not get {job}"),
        Err(failed) => return Err(Error::of_request(failed, "uninstall")),
    };
    Err(Error::Setting(format!(
        "{VARIABLE} asks for an uninstall, but {doubt}, so nothing was changed: unset the variable, \
         or if Helm is uninstalling, first upgrade to a chart that this program has generated"
    )))
}

async fn free(client: &Client, targets: &[TargetId]) -> Result<(), MigrationError> {
    let targets = targets.iter().filter(|target| target.kind.has_webhooks());
    let (crds, configurations): (Vec<_>, Vec<_>) =
        targets.partition(|target| target.kind == TargetKind::Crd);
    let barriers = crds.iter().map(|crd| barrier::id(&crd.name));
    let configurations = Vec::from_iter(configurations.into_iter().cloned().chain(barriers));
    let own = OwnWebhooks::read(client, &configurations).await?;
    // A first check comes before any change, since a Job that stops later leaves writes unchecked.
    let mut converting = Vec::new();
    for &id in &crds {
        let crd = store::get(client, id).await?.unwrap_or_default();
        if crd["spec"]["conversion"]["strategy"] != "Webhook" {
            continue;
        }
        let mut migration = Migration::of(client, &id.name, None).await?;
        migration.rate = RATE;
        if migration.is_needed() {
            let checked = migration.check(&|_, _| {}).await?;
            own.require_to_explain(&migration, &checked)?;
        }
        converting.push((id, migration));
    }
    // Helm would delete them next. Until then they could deny or change an object that is rewritten.
    for configuration in &configurations {
        store::delete(client, configuration).await?;
    }
    for (id, migration) in converting {
        if migration.is_needed() {
            let checked = migration.check(&|_, _| {}).await?;
            require_sound(&migration, &checked)?;
            let outcome = migration.run(&checked, None, &|_, _| {}).await?;
            if let Some(problem) = outcome.problem() {
                return Err(MigrationError::Unfit(format!("{}: {problem}", id.name)));
            }
        }
        let Some(crd) = store::get(client, id).await? else { continue };
        store::patch(client, &Address::of_target(id), unconverted(&crd)).await?;
        tracing::info!("{id} now serves only its storage version, and needs no webhook");
    }
    Ok(())
}

/// The admission webhooks that go with the release, each with its kind.
struct OwnWebhooks(Vec<(TargetKind, Entry)>);

impl OwnWebhooks {
    async fn read(client: &Client, configurations: &[TargetId]) -> Result<Self, MigrationError> {
        let mut webhooks = Vec::new();
        for id in configurations {
            let configuration = store::get(client, id).await?.unwrap_or_default();
            let entries = Entry::all_in(id.kind, &configuration).unwrap_or_default();
            webhooks.extend(entries.into_iter().map(|placed| (id.kind, placed.entry)));
        }
        Ok(Self(webhooks))
    }

    /// Fails on whatever `checked` found that would still be there without them.
    fn require_to_explain(
        &self,
        migration: &Migration,
        checked: &Checked,
    ) -> Result<(), MigrationError> {
        let crd = &migration.definition;
        let may_alter = |(kind, entry): &(TargetKind, Entry)| {
            *kind == TargetKind::Mutating
                && entry.rules.iter().any(|rule| rule.lists("UPDATE", &crd.group, &crd.plural))
        };
        if checked.has_lossy_conversion || !self.0.iter().any(may_alter) {
            require_sound(migration, checked)?;
        }
        let is_ours =
            |cause: &str| self.0.iter().any(|(_, it)| cause.contains(&format!("\"{}\"", it.name)));
        match checked.refused.first.iter().find(|refused| !is_ours(&refused.cause)) {
            Some(Blocked { object, cause }) => {
                Err(MigrationError::Unfit(format!("{}: cannot write {object} ({cause})", crd.name)))
            }
            None => Ok(()),
        }
    }
}

/// The Job has nobody to ask, and takes no waiver.
fn require_sound(migration: &Migration, checked: &Checked) -> Result<(), MigrationError> {
    migration.require_sound(checked).map_err(|problem| {
        let name = &migration.definition.name;
        MigrationError::Unfit(format!("{problem}. To accept that, run evenkeel migrate crd/{name}"))
    })
}

/// The patch that turns conversion off. Another version would then show objects under the wrong
/// schema, and a write through it would drop their fields.
fn unconverted(crd: &Value) -> Value {
    let mut versions = crd["spec"]["versions"].as_array().cloned().unwrap_or_default();
    versions.iter_mut().for_each(|version| version["served"] = version["storage"].clone());
    json!({
        "metadata": {"resourceVersion": crd["metadata"]["resourceVersion"]},
        "spec": {"conversion": {"strategy": "None", "webhook": null}, "versions": versions},
    })
}
