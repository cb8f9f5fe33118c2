use std::fs;
use std::path::Path;

use evenkeel::k8s_openapi::api::core::v1::{ConfigMap, Pod};
use evenkeel::k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use evenkeel::{Hook, Install, Webhooks};
use serde_json::json;

use crate::manifests::custom_resource;

fn install(namespace: &str) -> Install {
    Install::in_cluster(namespace, "example.com/test:1")
}

fn labelled(key: &str, value: &str) -> LabelSelector {
    LabelSelector { match_labels: Some([(key.into(), value.into())].into()), ..Default::default() }
}

fn on_pods(edit: impl FnOnce(Hook) -> Hook) -> Webhooks {
    Webhooks::new("shop").validate(edit(Hook::new("pods.example.com")), async |_: Pod, _| Ok(()))
}

fn opting_in() -> Webhooks {
    on_pods(|hook| hook.object_selector(labelled("check", "me")))
}

#[test]
fn a_bundle_that_cannot_work_is_refused_with_the_way_out() {
    let refusal = |webhooks: Webhooks, version, install: fn(&str) -> Install| {
        webhooks.bundle(version, install).unwrap_err().to_string()
    };
    let of_hook = |webhooks| refusal(webhooks, "1.0.0", install);
    let of_install = |install| refusal(opting_in(), "1.0.0", install);
    let replacing = |csv| opting_in().bundle("1.0.0", install).unwrap().replaces(csv).unwrap_err();
    for (error, says) in [
        (refusal(opting_in(), "1.0", install), "use one such as 1.2.0"),
        (refusal(opting_in(), "1.0.0+build", install), "with no '+'"),
        (replacing("0.9.0").to_string(), "such as shop.v1.0.0"),
        (replacing("shop.v1.0.0").to_string(), "name an earlier CSV"),
        (of_install(|_| install("fixed")), "the namespace that the closure is given"),
        (of_install(|it| install(it).args([it])), "cannot know its namespace"),
        (of_install(|it| install(it).steer()), "no admission policy"),
        (of_install(|it| install(it).object(custom_resource())), "OLM cannot install the"),
        (of_hook(opting_in().without_crd_guard()), "needs the CRD guard"),
        (of_hook(on_pods(|hook| hook)), "opt in with"),
        (
            of_hook(on_pods(|it| it.object_selector(labelled("app.kubernetes.io/name", "shop")))),
            "opt in with",
        ),
        (
            of_hook(on_pods(|it| it.namespace_selector(labelled("a", "b")))),
            "without its namespaceSelector",
        ),
        (of_hook(on_pods(|it| it.match_condition("a", "true"))), "its matchConditions"),
    ] {
        assert!(error.contains(says), "{error}");
    }
}

fn files(folder: &Path) -> Vec<(String, String)> {
    let entries = fs::read_dir(folder.join("manifests")).unwrap().map(Result::unwrap);
    let mut files = Vec::from_iter(entries.map(|entry| {
        (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
    }));
    files.sort();
    files
}

#[test]
fn each_run_gives_the_same_bytes_and_takes_away_only_what_an_earlier_one_wrote() {
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let settings: ConfigMap =
        serde_json::from_value(json!({"metadata": {"name": "settings"}})).unwrap();
    opting_in()
        .bundle("1.0.0", |it| install(it).object(settings))
        .unwrap()
        .write_to(&first)
        .unwrap();
    assert!(first.path().join("manifests/settings.configmap.yaml").exists());
    fs::create_dir(second.path().join("manifests")).unwrap();
    let bundle = || opting_in().bundle("1.1.0", install).unwrap();
    let error = bundle().write_to(&second).unwrap_err().to_string();
    assert!(error.contains("name a new folder"), "{error}");

    let second = second.path().join("new");
    bundle().write_to(&second).unwrap();
    for folder in [first.path(), &second] {
        fs::write(folder.join("manifests/own.yaml"), "mine").unwrap();
    }
    bundle().write_to(&first).unwrap();
    assert_eq!(files(first.path()), files(&second));
}
