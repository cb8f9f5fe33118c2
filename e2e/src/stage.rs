//! A control plane with the widget operator installed, and what can be done to it from outside.

use std::path::{Path, PathBuf};
use std::process::Output;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use clap::Parser;
use evenkeel::Manifests;
use evenkeel_core::pki::Bundle;
use evenkeel_core::trust::{Record, secret};
use evenkeel_testkit::lab::{Cluster, ControlPlane, Pod, StandIn, Template, until};
use serde_json::{Value, json};

pub use crate::names::*;
use crate::programs::variant::Variant;
use crate::traffic;

/// The manifests of the variant with these flags. With none, they are the example's.
pub fn manifests(flags: &[&str]) -> Result<Manifests> {
    Ok(variant(flags)?.webhooks().manifests(widget_operator::install(NAMESPACE, IMAGE))?)
}

/// The variant with these flags.
pub fn variant(flags: &[&str]) -> Result<Variant> {
    Ok(Variant::try_parse_from([&["variant"], flags].concat())?)
}

/// An installed operator. It derefs to the [`Cluster`].
pub struct Stage {
    /// Runs the operator's pods. None is started for you.
    pub pods: StandIn,
    /// The cluster.
    pub plane: ControlPlane,
    program: PathBuf,
}

impl Stage {
    /// Starts a control plane and applies `manifests`. `program` is the `evenkeel-e2e` binary.
    pub async fn new(program: &Path, manifests: impl ToString) -> Result<Self> {
        Self::on(ControlPlane::start().await?, program, manifests).await
    }

    /// As [`new`](Self::new), on a control plane that runs.
    pub async fn on(plane: ControlPlane, program: &Path, manifests: impl ToString) -> Result<Self> {
        create_namespace(&plane).await?;
        plane.apply(manifests).await?;
        let pods = StandIn::new(&plane, NAMESPACE, NAME).await?;
        Ok(Self { pods, plane, program: program.to_owned() })
    }

    /// Starts `count` pods, and waits until calls succeed.
    pub async fn serve(&self, template: &Template, count: usize) -> Result<Vec<Pod>> {
        let pods = self.pods.start_ready(template, count).await?;
        traffic::await_serving(self).await?;
        Ok(pods)
    }

    /// The example as it ships.
    pub fn example(&self) -> Template {
        self.template(&["widget-operator", "run"])
    }

    /// The variant with these flags.
    pub fn variant(&self, flags: &[&str]) -> Template {
        self.template(&["variant"]).args(flags)
    }

    /// A sidecar for these targets, as in `crd/NAME`. It needs an `--upstream`.
    pub fn sidecar(&self, targets: &[&str]) -> Template {
        let template = self.template(&["evenkeel", "sidecar", "--service=widget-operator"]);
        template.args(targets.iter().map(|target| format!("--target={target}")))
    }

    /// The naive server.
    pub fn naive(&self) -> Template {
        self.template(&["naive"])
    }

    /// Runs the `evenkeel` command.
    pub async fn evenkeel(&self, args: &[&str]) -> Result<Output> {
        Ok(self.command(&self.program).arg("evenkeel").args(args).output().await?)
    }

    /// Runs `evenkeel rotate --wait` with more `flags`.
    pub async fn rotate(&self, flags: &[&str]) -> Result<()> {
        rotate(self, &self.program, flags).await
    }

    /// What the root Secret holds.
    pub async fn record(&self) -> Result<Record> {
        secret::decode(&secret::data(&self.get(SECRET).await?))?.context("the Secret is empty")
    }

    /// Waits until the root has settled, and is in every bundle.
    pub async fn settled(&self) -> Result<Record> {
        let settled = || async {
            let record = self.record().await?;
            ensure!(record.is_settled(), "it has not");
            let holds = |bundle: &Bundle| bundle.contains(record.root.certificate());
            ensure!(self.bundles().await?.iter().all(holds), "a bundle lacks it");
            Ok(record)
        };
        until("the root has settled", settled).await
    }

    /// The bundle of every entry in every target.
    pub async fn bundles(&self) -> Result<Vec<Bundle>> {
        let mut bundles = Vec::new();
        for target in TARGETS {
            bundles.extend(bundles_in(&self.get(target).await?)?);
        }
        Ok(bundles)
    }

    /// A [pod](template) that runs `evenkeel-e2e` with `args`.
    pub fn template(&self, args: &[&str]) -> Template {
        template(&self.program, args)
    }
}

/// A pod that runs `program` with `args`.
///
/// The stand-in's proxy lags by 100 ms and one API server hardly at all, so the waits that guard
/// against those can be shorter than in production. The node tests use the defaults.
pub fn template(program: &Path, args: &[&str]) -> Template {
    template_as(NAME, program, args)
}

/// As [`template`], with another operator's `account`.
pub fn template_as(account: &str, program: &Path, args: &[&str]) -> Template {
    Template::new(program, account)
        .args(args)
        .env("EVENKEEL_SETTLING_TIME", "1s")
        .env("EVENKEEL_DRAIN_MINIMUM", "1s")
        .env("EVENKEEL_DRAIN_QUIET", "300ms")
        .env("EVENKEEL_DRAIN_DEADLINE", "6s")
}

impl std::ops::Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.plane
    }
}

/// Creates the operator's namespace, in which only `restricted` pods may run.
pub async fn create_namespace(cluster: &Cluster) -> Result<Value> {
    let metadata =
        json!({"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    cluster.send("POST", "/api/v1/namespaces", &json!({"metadata": metadata})).await
}

/// Overwrites every bundle in `target` as the field manager `writer`. An empty `pem` wipes
/// them.
pub async fn set_bundles(
    cluster: &Cluster,
    target: &str,
    pem: &str,
    writer: &str,
) -> Result<Value> {
    let add = |place: String| {
        json!({
            "op": "add",
            "path": place,
            "value": BASE64_STANDARD.encode(pem),
        })
    };
    let patch = bundle_places(&cluster.get(target).await?).into_iter().map(add).collect();
    cluster.send("PATCH", &format!("{target}?fieldManager={writer}"), &patch).await
}

/// Creates or replaces a Secret in the operator's namespace.
pub async fn put_secret(cluster: &Cluster, name: &str, data: &[(&str, String)]) -> Result<Value> {
    let data: serde_json::Map<_, _> =
        data.iter().map(|(key, text)| ((*key).into(), text.clone().into())).collect();
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "stringData": data,
    });
    let secrets = format!("/api/v1/namespaces/{NAMESPACE}/secrets");
    match cluster.send("PUT", &format!("{secrets}/{name}"), &secret).await {
        Ok(replaced) => Ok(replaced),
        Err(_) => cluster.send("POST", &secrets, &secret).await,
    }
}

/// Runs `evenkeel rotate --wait` with more `flags`. `program` is `evenkeel` or `evenkeel-e2e`.
pub async fn rotate(cluster: &Cluster, program: &Path, flags: &[&str]) -> Result<()> {
    let mut rotate = cluster.command(program);
    rotate.args((!program.ends_with("evenkeel")).then_some("evenkeel"));
    rotate.args(["rotate", "-n", NAMESPACE, "widget-operator-root", "--wait"]).args(flags);
    let output = rotate.output().await?;
    let said = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&said));
    Ok(())
}

/// Uninstalls the example in the steps that the docs give.
pub async fn uninstall(cluster: &Cluster) -> Result<()> {
    cluster.kubectl(&["delete", "crd", "widgets.example.com"]).await?;
    cluster
        .kubectl_with(&["delete", "--ignore-not-found", "-f", "-"], &manifests(&[])?.to_string())
        .await?;
    cluster.kubectl(&["delete", "secret", "-n", NAMESPACE, "widget-operator-root"]).await.map(drop)
}

/// The bundle of every entry in a target.
pub fn bundles_in(target: &Value) -> Result<Vec<Bundle>> {
    let read = |place: &String| {
        Ok(Bundle::from_pem(&decode(target.pointer(place).unwrap_or(&Value::Null))?))
    };
    bundle_places(target).iter().map(read).collect()
}

fn bundle_places(target: &Value) -> Vec<String> {
    match target["webhooks"].as_array() {
        Some(webhooks) => {
            (0..webhooks.len()).map(|at| format!("/webhooks/{at}/clientConfig/caBundle")).collect()
        }
        None => vec!["/spec/conversion/webhook/clientConfig/caBundle".into()],
    }
}

fn decode(base64: &Value) -> Result<Vec<u8>> {
    Ok(BASE64_STANDARD.decode(base64.as_str().unwrap_or_default())?)
}
