//! `inject` as a component and as a function, under the real kustomize and with no cluster.

use std::path::Path;

use anyhow::Result;
use evenkeel_e2e::charts::finish;
use evenkeel_e2e::peer::{self, Issuer};
use evenkeel_e2e::{kopf, stage};
use evenkeel_testkit::lab::Tool;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{PROGRAM, objects, recipe};

const BASE: &str = "resources: [all.yaml]\n";
/// As kubebuilder's `config/default` has it.
const RENAMING: &str = "resources: [all.yaml]\nnamePrefix: shop-\nnamespace: shop\n";

/// A folder with `base`, which holds some manifests.
struct Project(TempDir);

impl Project {
    fn new(manifests: &str, kustomization: &str) -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        this.write("base/all.yaml", manifests);
        this.write("base/kustomization.yaml", kustomization);
        this
    }

    fn write(&self, file: &str, text: &str) {
        let file = self.0.path().join(file);
        std::fs::create_dir_all(file.with_file_name("")).unwrap();
        std::fs::write(file, text).unwrap();
    }

    async fn run(&self, program: &Path, args: &[&str]) -> Result<String> {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", Path::new(PROGRAM).with_file_name(""));
        Ok(finish(command.current_dir(&self.0).args(args)).await?.stdout)
    }

    async fn build(&self, folder: &str) -> Result<String> {
        let args = ["build", "--enable-alpha-plugins", "--enable-exec", folder];
        self.run(&Tool::Kustomize.path().await?, &args).await
    }

    async fn evenkeel(&self, manifests: &str, args: &[&str]) -> Result<String> {
        self.write("input.yaml", manifests);
        self.run(Path::new(PROGRAM), &[&["evenkeel"], args, &["input.yaml"]].concat()).await
    }

    async fn inject(&self, manifests: &str, flags: &[&str]) -> String {
        self.evenkeel(manifests, &[&["inject", "--image=IMAGE"], flags].concat()).await.unwrap()
    }

    /// `base` with the component of the docs on top.
    async fn with_component(&self, component: &str) -> Result<String> {
        self.write("overlay/evenkeel/kustomization.yaml", component);
        self.write("overlay/kustomization.yaml", recipe("components: [evenkeel]"));
        self.build("overlay").await
    }
}

fn sorted(yaml: &str) -> Vec<Value> {
    let mut objects = objects(yaml);
    objects.sort_by_key(|it| (it["kind"].to_string(), it["metadata"]["name"].to_string()));
    objects
}

/// Between them they have every mode, an init container, a hook and the default account.
fn installs() -> Vec<(String, &'static str)> {
    let of = |issuer| peer::manifests(issuer).unwrap();
    let unusual = of(Issuer::CertManager).replace(
        "      serviceAccountName: manager\n",
        "      initContainers: [{name: a, image: a}]\n",
    );
    vec![
        (of(Issuer::CertManager), "--mode=own"),
        (unusual, "--mode=own"),
        (of(Issuer::CertManager), "--mode=pod"),
        (of(Issuer::CertController), "--mode=follow"),
        (of(Issuer::InMemory), "--mode=follow"),
        (kopf::manifests().unwrap(), "--mode=follow"),
    ]
}

#[tokio::test]
async fn the_component_gives_the_same_objects_as_inject() {
    for (manifests, mode) in installs() {
        let project = Project::new(&manifests, BASE);
        let component = project.inject(&manifests, &[mode, "--emit=patches"]).await;
        let built = project.with_component(&component).await.unwrap();
        assert_eq!(
            sorted(&built),
            sorted(&project.inject(&manifests, &[mode]).await),
            "{component}"
        );
    }
}

#[tokio::test]
async fn the_component_fails_on_manifests_that_have_changed_under_it_and_not_on_a_new_image() {
    let manifests = peer::manifests(Issuer::InMemory).unwrap();
    let project = Project::new(&manifests, BASE);
    let component = project.inject(&manifests, &["--emit=patches"]).await;
    for (old, new, fits) in [
        ("peer:1", "peer:2", true),
        ("      containers:\n", "      containers:\n      - {name: first, image: a}\n", false),
        ("targetPort: 9443", "targetPort: 8443", false),
        ("name: webhook-server\n", "name: https\n", false),
        ("name: webhook-server\n", "name: webhook-server\n        - containerPort: 10250\n", false),
        ("path: /quit}}}\n", "path: /quit}}}\n      - {name: last, image: a}\n", false),
        (
            "kind: Deployment\nmetadata:\n  name: ",
            "kind: Deployment\nmetadata:\n  name: new-",
            false,
        ),
    ] {
        project.write("base/all.yaml", &manifests.replace(old, new));
        match project.with_component(&component).await {
            Ok(built) => assert!(fits && built.contains(new), "{new}"),
            Err(error) => {
                let is_ours = ["testing value", "nothing selected"]
                    .iter()
                    .any(|it| error.to_string().contains(it));
                assert!(!fits && is_ours, "{error}");
            }
        }
    }
}

#[tokio::test]
async fn a_native_sidecar_does_not_take_the_place_of_a_new_init_container() {
    let manifests = peer::manifests(Issuer::CertManager).unwrap();
    let project = Project::new(&manifests, BASE);
    let component = project.inject(&manifests, &["--mode=own", "--emit=patches"]).await;
    let new = "      initContainers: [{name: new}]\n      containers:\n";
    project.write("base/all.yaml", &manifests.replace("      containers:\n", new));
    let error = project.with_component(&component).await.unwrap_err().to_string();
    assert!(error.contains("testing value"), "{error}");
}

#[tokio::test]
async fn a_helm_release_gets_the_patches_and_the_new_objects_stand_beside_it() {
    let manifests = peer::manifests(Issuer::CertManager).unwrap();
    let project = Project::new(recipe("kind: HelmRelease"), BASE);
    let component = project.inject(&manifests, &["--emit=patches", "--helm-release=shop"]).await;
    let mut beside = sorted(&project.with_component(&component).await.unwrap());
    let release = beside.extract_if(.., |object| object["kind"] == "HelmRelease").next().unwrap();

    // What helm-controller does with them.
    let patches = &release["spec"]["postRenderers"][0]["kustomize"]["patches"];
    let chart = Project::new(
        &manifests,
        &json!({"resources": ["all.yaml"], "patches": patches}).to_string(),
    );
    let beside = String::from_iter(beside.iter().map(|object| format!("---\n{object}\n")));
    let installed = chart.build("base").await.unwrap() + &beside;
    assert_eq!(sorted(&installed), sorted(&project.inject(&manifests, &["--mode=follow"]).await));

    chart.write("base/all.yaml", &manifests.replace("name: widget-operator\n", "name: other\n"));
    chart.build("base").await.expect_err("the chart's objects have other names");
    let misnamed = project.inject(&manifests, &["--emit=patches", "--helm-release=other"]).await;
    project.with_component(&misnamed).await.expect_err("there is no such HelmRelease");
}

#[tokio::test]
async fn the_function_and_the_component_go_by_the_names_after_a_prefix() {
    let without_crd = objects(&peer::manifests(Issuer::CertManager).unwrap());
    let without_crd =
        without_crd.iter().filter(|object| object["kind"] != "CustomResourceDefinition");
    let manifests = String::from_iter(without_crd.map(|object| format!("---\n{object}\n")));
    for base in [BASE, RENAMING] {
        let project = Project::new(&manifests, base);
        let renamed = project.build("base").await.unwrap();
        let expected = sorted(&project.inject(&renamed, &[]).await);
        project.write("function/kustomization.yaml", recipe("transformers:"));
        let built = project.build("function").await.unwrap();
        assert_eq!(sorted(&built), expected);
        project.evenkeel(&built, &["lint"]).await.unwrap();
        let component = project.inject(&renamed, &["--emit=patches"]).await;
        assert_eq!(sorted(&project.with_component(&component).await.unwrap()), expected);
    }
}

#[tokio::test]
async fn lint_reports_a_prefix_over_injected_or_generated_manifests() {
    let theirs = peer::manifests(Issuer::CertManager).unwrap();
    let injected = Project::new("", BASE).inject(&theirs, &["--mode=own"]).await;
    for manifests in [injected, stage::manifests(&[]).unwrap().to_string()] {
        for (kustomization, is_renamed) in [(BASE, false), (RENAMING, true)] {
            let project = Project::new(&manifests, kustomization);
            let built = project.build("base").await.unwrap();
            let report = project.evenkeel(&built, &["lint", "--fail-on=never"]).await.unwrap();
            assert_eq!(report.contains("error renamed-objects"), is_renamed, "{report}");
        }
    }
}

#[tokio::test]
async fn the_function_refuses_a_secret_whose_name_has_yet_to_get_its_hash() {
    for (options, is_taken) in [("{}", false), ("{disableNameSuffixHash: true}", true)] {
        let generator =
            format!("{{name: theirs, namespace: widgets, literals: [a=b], options: {options}}}");
        let base = format!("{BASE}secretGenerator: [{generator}]\n");
        let project = Project::new(&peer::manifests(Issuer::CertManager).unwrap(), &base);
        project.write("function/kustomization.yaml", recipe("transformers:"));
        match project.build("function").await {
            Ok(built) => assert!(is_taken && built.contains("=theirs\n"), "{built}"),
            Err(error) => {
                assert!(!is_taken && error.to_string().contains("disableNameSuffixHash"), "{error}")
            }
        }
    }
}
