//! Moves a CRD's objects to its storage version.

use evenkeel_core::text::listed;
use evenkeel_runtime::migration;
use evenkeel_runtime::migration::{ADMISSION_GROUP, MigrationError};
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
    is_unchecked: bool,
}

impl Migration {
    /// Of the CRD that `conversion` is for. The storage version is the one that the cluster has.
    pub fn of(conversion: impl Into<Conversion>) -> Self {
        Self {
            conversion: conversion.into(),
            dropped: None,
            rate: None,
            waived: Vec::new(),
            is_unchecked: false,
        }
    }

    /// Also moves `managedFields` off `version`, keeping who owns what, so that it can go.
    pub fn dropping(self, version: impl Into<String>) -> Self {
        Self { dropped: Some(version.into()), ..self }
    }

    /// Makes at most this many writes a second, in place of 50.
    pub fn rate(self, writes: u32) -> Self {
        Self { rate: Some(writes), ..self }
    }

    /// Goes on although the field at `path`, such as `spec.legacy`, is lost, changed or filled in.
    pub fn waive(mut self, path: impl Into<String>) -> Self {
        self.waived.push(path.into());
        self
    }

    /// Goes on although an old version is not served, so that nothing shows what its objects lose.
    pub fn unchecked(self) -> Self {
        Self { is_unchecked: true, ..self }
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
        let mut rules = vec![
            rule(&spec.group, &spec.names.plural, &["get", "list", "patch"], None),
            rule(crds, "customresourcedefinitions", &["get"], name),
            rule(crds, "customresourcedefinitions/status", &["patch"], name),
        ];
        if self.dropped.is_some() {
            rules.push(rule(ADMISSION_GROUP, "*", &["list"], None));
        }
        rules
    }

    /// Returns once no object is stored in an old version, and nothing that it has seen names the one to
    /// drop. It looks for `ownerReferences` only in the kinds that `client` may list, and logs the others.
    ///
    /// # Errors
    ///
    /// [`Error::Migration`] names the objects that would be damaged or altered, in which case nothing has
    /// been written, or those that are denied, or that name the version to drop. [`Error::StillWritten`]
    /// names the clients of that version, and [`Error::Request`] a request that failed.
    pub async fn run(&self, client: Client) -> Result<(), Error> {
        let (name, converter) = (&self.conversion.crd_name, InProcess(self.conversion.clone()));
        let fail = |error| match error {
            MigrationError::Unfit(problem) => Error::Migration(problem),
            MigrationError::Request(failed) => Error::of_request(failed, "migrate"),
        };
        let mut plan =
            migration::Migration::of(&client, name, self.dropped.as_deref()).await.map_err(fail)?;
        (plan.rate, plan.waived) = (self.rate.unwrap_or(plan.rate), self.waived.clone());
        plan.goes_unchecked = self.is_unchecked;
        if !plan.is_needed() {
            return Ok(());
        }
        let checked = plan.check(&|_, _| {}).await.map_err(fail)?;
        let outcome = plan.run(&checked, Some(&converter), &|_, _| {}).await.map_err(fail)?;
        tracing::info!(crd = name, outcome.rewritten, outcome.moved, "a migration has ended");
        if !outcome.not_seen.is_empty() {
            let kinds = listed(&outcome.not_seen, 5);
            tracing::warn!(
                crd = name,
                kinds,
                "these may still name the version to drop: run evenkeel migrate"
            );
        }
        match outcome.problem() {
            Some(problem) => Err(Error::Migration(format!("{name}: {problem}"))),
            None if outcome.active_writers.is_empty() => Ok(()),
            None => Err(Error::StillWritten { crd: name.clone(), writers: outcome.active_writers }),
        }
    }
}
