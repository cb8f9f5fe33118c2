//! The files of a chart.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use evenkeel_core::install::{barrier, bundle_guard};
use serde_json::{Value, json};

use super::template::{HAS_CLUSTER, NAMESPACE, Slots, crd_exists};
use super::{hooks, phasing, values};
use crate::declaration::Operator;
use crate::error::{Error, require};
use crate::manifests::edit::Common;
use crate::manifests::folder::{self, NOTICE};
use crate::manifests::install::Install;
use crate::manifests::object::unprintable;
use crate::manifests::set::Parts;
use crate::release::role::Role;

/// kube-proxy routes to a pod a moment after it is Ready, and `helm install --wait` must cover that.
const MIN_READY_SECONDS: u32 = 5;

/// A Helm chart that installs an operator. It has the same bytes on every run.
#[derive(Debug, Clone)]
pub struct Chart {
    /// By their paths in the chart. Every chart has the same ones, so no run leaves a stale one.
    files: BTreeMap<&'static str, String>,
}

impl Chart {
    pub(crate) fn new(
        operator: &Operator,
        version: &str,
        install: impl FnOnce(&str) -> Install,
    ) -> Result<Self, Error> {
        require(semver::Version::parse(version).is_ok(), || {
            format!("a chart cannot have the version {version:?}: use one such as 1.2.0")
        })?;
        let install = install(NAMESPACE);
        let mut parts = Parts::new(operator, &install)?;
        check(&install, &parts)?;
        let values = values::defaults(&mut parts.pods[0], &install.values)?;
        require(!values.to_string().contains(NAMESPACE), || {
            "a chart's values cannot name the release's namespace: take it out of edit_pod".into()
        })?;
        let chart = json!({
            "apiVersion": "v2",
            "name": operator.spec.name(),
            "version": version,
            "appVersion": values["image"]["tag"],
        });
        let schema = values::schema(&mut parts.pods[0], &install.values)?;
        let mut files = templates(operator, parts, &install)?;
        for (path, content) in [("Chart.yaml", chart), ("values.yaml", values)] {
            let yaml = serde_saphyr::to_string(&content).map_err(unprintable)?;
            files.insert(path, format!("# {NOTICE}\n{yaml}"));
        }
        files.insert("values.schema.json", schema);
        Ok(Self { files })
    }

    /// Writes the chart into `folder`, which must be new, empty, or written by an earlier run.
    /// Files of your own beside the generated ones stay.
    pub fn write_to(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        let files = self.files.iter().map(|(path, text)| (*path, text.as_str()));
        folder::write(folder.as_ref(), "chart", "Chart.yaml", files)
    }
}

fn check(install: &Install, parts: &Parts) -> Result<(), Error> {
    require(install.namespace == NAMESPACE && !parts.pods.is_empty(), || {
        "a chart needs Install::in_cluster, with the namespace that the closure is given".into()
    })?;
    require(parts.custom_resources.is_empty(), || {
        let object = &parts.custom_resources[0];
        format!(
            "Helm cannot install the {} {} in one release with its CRD: put it in another chart",
            object["kind"], object["metadata"]["name"]
        )
    })
}

fn templates(
    operator: &Operator,
    parts: Parts,
    install: &Install,
) -> Result<BTreeMap<&'static str, String>, Error> {
    let Parts { mut access, bundle_guard, mut configurations, mut crds, mut pods, own, .. } = parts;
    let common = &install.common;
    let (mut slots, name) = (Slots::default(), operator.spec.name());
    let barriers = barriers(&mut slots, &mut crds, &configurations, common)?;
    let choices = phasing::fill(&mut slots, &mut configurations, &install.phased_in, &crds, name);
    for crd in &mut crds {
        // Deleting a CRD deletes every object of its kind.
        crd["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
    }
    let cluster_role = access.iter_mut().find(|object| object["kind"] == "ClusterRole");
    if let Some(rules) = cluster_role.and_then(|role| role["rules"].as_array_mut()) {
        rules.extend(hooks::lifting_rule(operator));
    }
    let deployment = &mut pods[0];
    let mut uninstall = hooks::uninstall(operator, deployment)?;
    uninstall.iter_mut().for_each(|object| common.apply(object));
    let pod = &mut deployment["spec"]["template"]["spec"];
    hooks::set_role(values::container(pod, &name.into())?, Role::Replica);
    deployment["spec"]["minReadySeconds"] = MIN_READY_SECONDS.into();
    slots.scalar(&mut deployment["spec"], "replicas", "int .Values.replicaCount");
    for workload in [deployment].into_iter().chain(uninstall.last_mut()) {
        values::fill_pod(&mut slots, workload, name, &install.values)?;
    }
    let can_guard = format!(".Capabilities.APIVersions.Has {:?}", bundle_guard::NEEDS);
    let files = [
        (
            "templates/registration.yaml",
            choices + &print(&mut slots, [access, configurations].concat())?,
        ),
        ("templates/bundle-guard.yaml", only_if(&can_guard, &print(&mut slots, bundle_guard)?)),
        ("templates/crds.yaml", print(&mut slots, crds)?),
        ("templates/workload.yaml", print(&mut slots, pods)?),
        ("templates/objects.yaml", print(&mut slots, own)?),
        ("templates/barriers.yaml", only_if(HAS_CLUSTER, &barriers)),
        ("templates/uninstall.yaml", only_if(HAS_CLUSTER, &print(&mut slots, uninstall)?)),
    ];
    Ok(files.map(|(path, text)| (path, format!("{{{{- /* {NOTICE} */}}}}\n{text}"))).into())
}

/// A barrier for each CRD that the cluster does not have yet. One that it has is checked already,
/// and a barrier would fail its calls.
fn barriers(
    slots: &mut Slots,
    crds: &mut [Value],
    configurations: &[Value],
    common: &Common,
) -> Result<String, Error> {
    let mut text = String::new();
    for crd in crds {
        let name = crd["metadata"]["name"].clone();
        let Some(mut barrier) = hooks::barrier(name.as_str().unwrap_or_default(), configurations)
        else {
            continue;
        };
        common.apply(&mut barrier);
        crd["metadata"]["annotations"][barrier::ANNOTATION] = barrier["metadata"]["name"].clone();
        let exists = crd_exists(&name);
        text += &only_if(&format!("not ({exists})"), &print(slots, vec![barrier])?);
    }
    Ok(text)
}

fn print(slots: &mut Slots, mut objects: Vec<Value>) -> Result<String, Error> {
    objects.iter_mut().for_each(|object| values::fill_metadata(slots, object));
    slots.print(&objects)
}

fn only_if(condition: &str, text: &str) -> String {
    match text.is_empty() {
        true => String::new(),
        false => format!("{{{{- if {condition} }}}}\n{text}{{{{- end }}}}\n"),
    }
}
