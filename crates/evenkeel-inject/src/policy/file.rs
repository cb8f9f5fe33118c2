//! A policy as it is written. The comments here are the descriptions in its schema.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Number;

use crate::mode::Mode;

/// What `evenkeel inject --config` reads.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "evenkeel's policy"))]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    /// For editors. evenkeel ignores it.
    #[serde(rename = "$schema")]
    pub _schema: Option<String>,
    /// The sidecar's image, unless --image names one.
    pub image: Option<String>,
    /// For every workload. A flag overrules these.
    pub defaults: Settings,
    /// For some workloads. These overrule the flags, and a later entry an earlier one.
    pub workloads: Vec<Entry>,
}

/// Settings for some workloads.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub r#match: Match,
    pub set: Settings,
}

/// Which workloads. All that is given must fit. In a name or a namespace, * stands for any text.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(super) struct Match {
    /// Such as Deployment.
    pub kind: Option<String>,
    pub name: Option<String>,
    /// That of the webhook's Service, since many charts name none in their workloads.
    pub namespace: Option<String>,
    /// The workload's own labels, and not its pods'.
    pub labels: BTreeMap<String, String>,
}

/// Each is as the flag of that name.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Settings {
    /// How to protect it. With none it is left as it is.
    pub mode: Option<Mode>,
    /// Another image for its sidecar, as when a new release is tried. Not for the defaults.
    pub image: Option<String>,
    /// The Secrets in which it keeps its certificate or CA. Not for the defaults.
    pub secrets: Vec<String>,
    /// The sidecar's requests of cpu, memory and ephemeral-storage.
    pub requests: BTreeMap<String, Amount>,
    /// The sidecar's limits.
    pub limits: BTreeMap<String, Amount>,
    /// The sidecar's variables. A number goes in quotes.
    pub env: BTreeMap<String, String>,
    /// Secrets for pulling the sidecar's image.
    pub pull_secrets: Vec<String>,
    /// For an API server that picks endpoints itself.
    pub steer: Option<bool>,
    /// Hold a new pod until the API server has reached the sidecar's port.
    pub check_route: Option<bool>,
    /// With false, add no disruption budget.
    pub budget: Option<bool>,
}

/// Such as 200m, 64Mi or 0.5.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected an amount, such as 200m")]
pub(super) enum Amount {
    Text(String),
    Number(Number),
}

#[test]
fn the_schema_is_that_of_these_types() {
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(File)).unwrap();
    expect_test::expect_file!["../../../../schemas/policy.json"].assert_eq(&(schema + "\n"));
}
