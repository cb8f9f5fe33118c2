//! Moves a CRD's objects to its storage version.

use evenkeel_core::text::listed;
use evenkeel_runtime::migration;
use evenkeel_runtime::migration::Blocked;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Client;

use crate::error::Error;
use crate::handlers::{Conversion, InProcess};

/// What `evenkeel migrate` does, as one call. It rewrites every object in the storage version, and
/// only then trims `storedVersions`. It can be stopped at any point, and run again or by several
/// replicas at once.
///
/// Run it once the conversion webhook serves, and not before the server: it needs that webhook.
///
/// ```no_run
/// # async fn example(versions: evenkeel::Conversion, install: evenkeel::Install, client: kube::Client)
/// # -> Result<(), evenkeel::Error> {
/// let migration = evenkeel::Migration::of(versions).dropping("v1alpha1");
/// // At build time:
/// let install = migration.rules().into_iter().fold(install, evenkeel::Install::cluster_rule);
/// // In the pod:
/// migration.run(client).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Migration {
    conversion: Conversion,
    dropped: Option<String>,
    rate: Option<u32>,
    waived: Vec<String>,
}

impl Migration {
    /// Of the CRD that `conversion` is for. The storage version is the one that the cluster has.
    pub fn of(conversion: impl Into<Conversion>) -> Self {
        Self { conversion: conversion.into(), dropped: None, rate: None, waived: Vec::new() }
    }

    /// Also moves `managedFields` off `version`, keeping who owns what, so that it can go.
    pub fn dropping(self, version: impl Into<String>) -> Self {
        Self { dropped: Some(version.into()), ..self }
    }

    /// Makes at most this many writes a second, in place of 50.
    pub fn rate(self, writes: u32) -> Self {
        Self { rate: Some(writes), ..self }
    }

    /// Goes on although the field at `path` in an old version, such as `spec.legacy`, is lost.
    pub fn waive(mut self, path: impl Into<String>) -> Self {
        self.waived.push(path.into());
        self
    }

    /// The cluster-wide RBAC that it needs.
    pub fn rules(&self) -> Vec<PolicyRule> {
        let rule =
            |group: &str, resource: &str, verbs: &[&str], name: Option<&String>| PolicyRule {
                api_groups: Some(vec![group.into()]),
                resources: Some(vec![resource.into()]),
                verbs: verbs.iter().map(|&verb| verb.into()).collect(),
                resource_names: name.map(|name| vec![name.clone()]),
                ..PolicyRule::default()
            };
        let (spec, name) = (&self.conversion.crd.spec, Some(&self.conversion.crd_name));
        let crds = "apiextensions.k8s.io";
        vec![
            rule(&spec.group, &spec.names.plural, &["get", "list", "patch"], None),
            rule(crds, "customresourcedefinitions", &["get"], name),
            rule(crds, "customresourcedefinitions/status", &["patch"], name),
            rule(
                "storagemigration.k8s.io",
                "storageversionmigrations",
                &["create", "delete", "get"],
                None,
            ),
        ]
    }

    /// Returns once no object is stored in an old version, and the one to drop can go.
    ///
    /// # Errors
    ///
    /// [`Error::Migration`] names the objects that would be damaged, in which case nothing has been
    /// written, or those that are denied. [`Error::StillWritten`] names the clients of the version to
    /// drop, and [`Error::Request`] a request that failed.
    pub async fn run(&self, client: Client) -> Result<(), Error> {
        let (name, converter) = (&self.conversion.crd_name, InProcess(self.conversion.clone()));
        let fail = |error| match error {
            migration::MigrationError::Unfit(problem) => Error::Migration(problem),
            migration::MigrationError::Request(failed) => Error::of_request(failed, "migrate"),
        };
        let mut plan =
            migration::Migration::of(&client, name, self.dropped.as_deref()).await.map_err(fail)?;
        (plan.rate, plan.waived) = (self.rate.unwrap_or(plan.rate), self.waived.clone());
        if !plan.is_needed() {
            return Ok(());
        }
        let checked = plan.check(&|_, _| {}).await.map_err(fail)?;
        let outcome = plan.run(&checked, Some(&converter), &|_, _| {}).await.map_err(fail)?;
        tracing::info!(crd = name, outcome.rewritten, outcome.moved, "a migration has ended");
        let blocked = outcome
            .blocked
            .first
            .iter()
            .map(|Blocked { object, cause }| format!("{object} ({cause})"));
        let problem = match outcome.not_trimmed {
            _ if outcome.blocked.count > 0 => format!("cannot write {}", listed(blocked, 3)),
            Some(cause) => cause,
            None if outcome.active_writers.is_empty() => return Ok(()),
            None => {
                let writers = outcome.active_writers.into_iter().collect();
                return Err(Error::StillWritten { crd: name.clone(), writers });
            }
        };
        Err(Error::Migration(format!("{name}: {problem}")))
    }
}
