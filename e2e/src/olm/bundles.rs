//! The bundles of the example and of the peer. Each `release` replaces the one before it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use evenkeel::OlmBundle;
use evenkeel_objects::manifest;
use serde_json::{Value, json};

use super::manager::csv_name;
use crate::names::{IMAGE, NAME};
use crate::peer::{self, Issuer};
use crate::programs::variant::NEXT_WEBHOOK;
use crate::stage;

/// The image whose entrypoint is `evenkeel-e2e` alone.
pub const VARIANT_IMAGE: &str = "evenkeel.invalid/variant:1";

/// As `widget-operator bundle` writes it, in a new folder in `parent`. `program` is `evenkeel-e2e`.
pub fn example(program: &Path, parent: &Path, release: usize, replicas: u16) -> Result<PathBuf> {
    let folder = parent.join(csv_name(release));
    let mut command = Command::new(program);
    command.args(["widget-operator", "bundle"]).arg(&folder);
    command
        .args(format!("--image={IMAGE} --version=1.0.{release} --replicas={replicas}").split(' '));
    command.args(release.checked_sub(1).map(|before| format!("--replaces={}", csv_name(before))));
    run(&mut command).map(|()| folder)
}

/// Of the variant with these `flags`. It never registers the next release's webhook.
pub fn variant(flags: &[&str], release: usize) -> Result<OlmBundle> {
    let bundle =
        stage::variant(flags)?.webhooks().bundle(&format!("1.0.{release}"), |namespace| {
            let install = widget_operator::install(namespace, VARIANT_IMAGE);
            let install = install.args([&["variant"], flags].concat());
            if flags.contains(&"--next-release") { install.dormant(NEXT_WEBHOOK) } else { install }
        })?;
    match release.checked_sub(1) {
        Some(before) => Ok(bundle.replaces(&csv_name(before))?),
        None => Ok(bundle),
    }
}

/// What the CRD in the peer's bundle says of conversion. Public bundles have either.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CrdConversion {
    /// It names a Service that OLM does not make.
    Elsewhere,
    /// Nothing.
    Absent,
}

/// The peer's, in the shape that operator-sdk gives it, in a new folder in `parent`.
pub fn peer(
    parent: &Path,
    release: usize,
    replicas: u16,
    conversion: CrdConversion,
) -> Result<PathBuf> {
    let objects = manifest::read("the peer", peer::manifests(Issuer::CertManager)?.as_bytes())?;
    let find = |kind: &str| {
        let found = objects.iter().find(|object| object.kind() == kind);
        found.map(|object| object.value.clone()).with_context(|| format!("there is no {kind}"))
    };
    let mut deployment = find("Deployment")?["spec"].take();
    deployment["replicas"] = replicas.into();
    // OLM mounts the certificate.
    deployment["template"]["spec"]["volumes"] = json!([]);
    deployment["template"]["spec"]["containers"][0]["volumeMounts"] = json!([]);

    let mut crd = find("CustomResourceDefinition")?;
    crd["metadata"] = json!({"name": crd["metadata"]["name"]});
    let elsewhere = json!({"namespace": "system", "name": "webhook-service", "path": "/convert"});
    crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"] = elsewhere;
    if conversion == CrdConversion::Absent {
        crd["spec"].as_object_mut().map(|spec| spec.remove("conversion"));
    }

    let mut definitions = vec![json!({
        "type": "ConversionWebhook",
        "generateName": "convert.widgets.example.com",
        "webhookPath": "/convert",
        "conversionCRDs": [crd["metadata"]["name"]],
    })];
    for kind in ["Mutating", "Validating"] {
        let webhook = find(&format!("{kind}WebhookConfiguration"))?["webhooks"][0].take();
        definitions.push(json!({
            "type": format!("{kind}AdmissionWebhook"),
            "generateName": webhook["name"],
            "webhookPath": webhook["clientConfig"]["service"]["path"],
            "failurePolicy": "Fail",
            "rules": webhook["rules"],
        }));
    }
    let folder = parent.join(csv_name(release));
    fs::create_dir_all(folder.join("manifests"))?;
    let csv = peers_csv(release, deployment, definitions);
    for (name, object) in [("peer.clusterserviceversion.json", csv), ("widgets.json", crd)] {
        fs::write(folder.join("manifests").join(name), object.to_string())?;
    }
    Ok(folder)
}

/// Runs `evenkeel inject` on `bundle`, in place.
pub fn inject(evenkeel: &Path, bundle: &Path) -> Result<()> {
    let mut command = Command::new(evenkeel);
    command.args(["inject", "--image", evenkeel_image::NAME]).arg(bundle);
    run(command.arg("--output-dir").arg(bundle))
}

fn peers_csv(release: usize, deployment: Value, mut definitions: Vec<Value>) -> Value {
    for definition in &mut definitions {
        definition["deploymentName"] = NAME.into();
        definition["containerPort"] = 443.into();
        definition["targetPort"] = 9443.into();
        definition["sideEffects"] = "None".into();
        definition["admissionReviewVersions"] = json!(["v1"]);
    }
    let owned =
        |version| json!({"name": "widgets.example.com", "kind": "Widget", "version": version});
    let rule = json!({"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["list"]});
    json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": csv_name(release), "namespace": "placeholder"},
        "spec": {
            "displayName": NAME,
            "version": format!("1.0.{release}"),
            "replaces": release.checked_sub(1).map(csv_name),
            "installModes": [{"type": "AllNamespaces", "supported": true}],
            "customresourcedefinitions": {"owned": [owned("v1"), owned("v1alpha1")]},
            "install": {"strategy": "deployment", "spec": {
                "clusterPermissions": [{"serviceAccountName": "manager", "rules": [rule]}],
                "deployments": [{"name": NAME, "spec": deployment}],
            }},
            "webhookdefinitions": definitions,
        },
    })
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
