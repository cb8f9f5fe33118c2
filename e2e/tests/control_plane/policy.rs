//! One policy under Helm, kustomize and the plugin for Argo CD, and the GitHub Action. There is no cluster.

use std::path::Path;

use anyhow::Result;
use evenkeel_e2e::charts::{Helm, Printed, finish};
use evenkeel_e2e::peer::{self, Issuer};
use evenkeel_objects::{helm, manifest, text};
use evenkeel_testkit::lab::Tool;
use serde_json::Value;
use tokio::process::Command;

use crate::{PROGRAM, objects};

const PLUGINS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../plugins");
const POLICY: &str = include_str!("../../../examples/policy.yaml");

/// A program in `folder`, with nothing but `evenkeel`, Helm, kustomize and the system's tools.
async fn run(
    program: impl AsRef<Path>,
    args: &[&str],
    folder: &Path,
    env: &[(&str, &str)],
) -> Result<Printed> {
    let programs = [PROGRAM.into(), Tool::Helm.path().await?, Tool::Kustomize.path().await?];
    let folders = programs
        .map(|it| it.with_file_name(""))
        .into_iter()
        .chain(["/usr/bin".into(), "/bin".into()]);
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", std::env::join_paths(folders)?).env("HOME", folder);
    finish(command.args(args).envs(env.iter().copied()).current_dir(folder)).await
}

/// Without Helm's hooks, which Helm 3 hides and Argo CD runs in its own way.
fn sorted(yaml: &str) -> Vec<Value> {
    let mut all = manifest::read("rendered", yaml.as_bytes()).unwrap();
    all.retain(|object| helm::hook_events(object).next().is_none());
    all.sort_by_key(|object| (object.reference(), object.namespace().to_owned()));
    for object in &mut all {
        // For any post-renderer, Helm 4 takes the line feed off a block of text that ends a document.
        let data = object.value.get_mut("data").and_then(Value::as_object_mut);
        for value in data.into_iter().flat_map(|data| data.values_mut()) {
            *value = text(value).trim_end_matches('\n').into();
        }
        // kustomize takes out an empty map of annotations, and Helm 4 puts one in.
        let metadata = object.value["metadata"].as_object_mut().unwrap();
        metadata.retain(|_, it| it.as_object().is_none_or(|map| !map.is_empty()));
    }
    all.into_iter().map(|object| object.value).collect()
}

/// `EVENKEEL_CHARTS` can name more rendered charts, as `PATH` names folders.
#[tokio::test]
async fn one_policy_gives_the_same_under_helm_kustomize_and_the_plugin_for_argo_cd() {
    let mut charts = vec![("ours".to_owned(), peer::manifests(Issuer::CertManager).unwrap())];
    for file in std::env::var_os("EVENKEEL_CHARTS").iter().flat_map(std::env::split_paths) {
        charts.push((file.display().to_string(), std::fs::read_to_string(file).unwrap()));
    }
    let mut tool = Helm::offline(Tool::Helm).unwrap();
    let post_renderer = tool.post_renderer(PROGRAM.as_ref()).await.unwrap();
    let mut differing = Vec::new();
    for (name, rendered) in &charts {
        let services = manifest::read(name, rendered.as_bytes())
            .unwrap()
            .into_iter()
            .filter(|it| it.kind() == "Service");
        let namespace = services
            .map(|it| it.namespace().to_owned())
            .find(|it| !it.is_empty() && it != "kube-system");
        let namespace =
            namespace.unwrap_or_else(|| Path::new(name).file_stem().unwrap().display().to_string());
        // As a file, since a rendered chart may hold what looks like a template.
        tool.write("chart", "templates/all.yaml", "{{ .Files.Get \"all.yaml\" }}").unwrap();
        tool.write("chart", "all.yaml", rendered).unwrap();
        tool.write("chart", "policy.yaml", POLICY).unwrap();
        let flags = format!(
            "--post-renderer-args=--config=chart/policy.yaml --post-renderer-args=--namespace={namespace}"
        );
        let by_helm =
            tool.run(&format!("template any chart {post_renderer} {flags}")).await.unwrap().stdout;

        let env = [
            ("ARGOCD_APP_NAME", "any"),
            ("ARGOCD_APP_NAMESPACE", &namespace),
            ("PARAM_POLICY", "policy.yaml"),
        ];
        let by_argo = run(format!("{PLUGINS}/argocd/generate"), &[], &tool.path("chart"), &env)
            .await
            .unwrap()
            .stdout;

        let function = crate::recipe("transformers:").replace("../base", "all.yaml");
        let function = function
            .replace("--image=IMAGE", &format!("--config=policy.yaml, --namespace={namespace}"));
        tool.write("chart", "kustomization.yaml", &function).unwrap();
        let build = ["build", "--enable-alpha-plugins", "--enable-exec"];
        let by_kustomize = run("kustomize", &build, &tool.path("chart"), &[]).await.unwrap().stdout;

        let [by_helm, by_argo, by_kustomize] =
            [by_helm, by_argo, by_kustomize].map(|it| sorted(&it));
        let is_changed = by_helm != sorted(rendered);
        println!(
            "{name}: {} objects, {}",
            by_helm.len(),
            if is_changed { "changed" } else { "left alone" }
        );
        assert_eq!(is_changed, !name.contains("gatekeeper"), "{name}");
        for (tool, other) in [("Argo CD", by_argo), ("kustomize", by_kustomize)] {
            if other != by_helm {
                let difference =
                    json_patch::diff(&by_helm.clone().into(), &other.into()).to_string();
                differing.push(format!("{name} under {tool}: {difference:.1000}"));
            }
        }
    }
    assert!(differing.is_empty(), "{}", differing.join("\n"));
}

#[tokio::test]
async fn the_plugin_for_argo_cd_prints_all_or_nothing_and_reads_only_the_repository() {
    let tool = Helm::offline(Tool::Helm).unwrap();
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {{ toJson .Values }} }";
    tool.write("repo/chart", "templates/a.yaml", &format!("---\n{template}")).unwrap();
    for (file, text) in [
        ("repo/policy.yaml", POLICY),
        ("repo/a, b.yaml", "{a: file, b: file}"),
        ("secret.yaml", "a: b"),
    ] {
        std::fs::write(tool.path(file), text).unwrap();
    }
    let generate = async |more: &[(&str, &str)]| {
        let env = [
            ("ARGOCD_APP_NAME", "team_shop"),
            ("ARGOCD_APP_SOURCE_PATH", "./chart/"),
            ("PARAM_POLICY", "../policy.yaml"),
        ];
        run(
            format!("{PLUGINS}/argocd/generate"),
            &[],
            &tool.path("repo/chart"),
            &[&env, more].concat(),
        )
        .await
    };
    let printed =
        generate(&[("PARAM_VALUES_FILES_0", "../a, b.yaml"), ("PARAM_VALUES", "b: $(inline)")])
            .await;
    let made = objects(&printed.unwrap().stdout).remove(0);
    assert_eq!(
        [&made["metadata"]["name"], &made["data"]["a"], &made["data"]["b"]],
        ["shop", "file", "$(inline)"]
    );
    for (parameter, says) in [
        (("PARAM_VALUES_FILES_0", "../../secret.yaml"), "not in the application's repository"),
        (("PARAM_POLICY", "../../secret.yaml"), "not in the application's repository"),
        (("PARAM_FLAGS_0", "--config=../../secret.yaml"), "cannot be used multiple times"),
        (("PARAM_VALUES", "a: ["), "failed to parse"),
    ] {
        let refusal = generate(&[parameter]).await.unwrap_err().to_string();
        assert!(refusal.contains(says), "{refusal}");
    }

    // Helm tells of its downloads on stdout.
    tool.write(
        "repo/part",
        "templates/a.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: a}}",
    )
    .unwrap();
    let dependency =
        "dependencies: [{name: widgets, version: 1.0.0, repository: 'file://../part'}]";
    tool.write(
        "repo/chart",
        "Chart.yaml",
        &format!("apiVersion: v2\nname: whole\nversion: 1.0.0\n{dependency}"),
    )
    .unwrap();
    let printed = generate(&[]).await.unwrap().stdout;
    assert!(printed.starts_with("---") && objects(&printed).len() == 2, "{printed}");
    std::fs::remove_file(tool.path("repo/chart/Chart.yaml")).unwrap();
    assert!(generate(&[]).await.unwrap_err().to_string().contains("no kustomization.yaml"));
}

#[tokio::test]
async fn the_action_fails_on_a_stale_component_and_on_a_finding() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let theirs = peer::manifests(Issuer::CertManager).unwrap();
    write("all of it.yaml", &theirs);
    write("policy.yaml", POLICY);
    let emit = ["inject", "all of it.yaml", "--config=policy.yaml", "--emit=patches"];
    write("component.yaml", &run("evenkeel", &emit, folder.path(), &[]).await.unwrap().stdout);
    let action = async |more: &[(&str, &str)]| {
        let env = [
            ("MANIFESTS", "all of it.yaml"),
            ("COMPONENT", "component.yaml"),
            ("CONFIG", "policy.yaml"),
        ];
        run(format!("{PLUGINS}/github/run"), &[], folder.path(), &[&env, more].concat()).await
    };
    action(&[]).await.unwrap();
    assert!(action(&[("IMAGE", "another")]).await.unwrap_err().to_string().contains("is stale"));
    write("all of it.yaml", &theirs.replace("replicas: 2", "replicas: 1"));
    action(&[("COMPONENT", "")]).await.unwrap();
    action(&[("COMPONENT", ""), ("FAIL_ON", "warning")]).await.unwrap_err();
}
