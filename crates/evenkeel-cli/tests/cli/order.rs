//! Lint's finding on the order of an install, for each installer.

use serde_json::{Value, json};

use crate::{HEALTHY, evenkeel, objects};

const WAVE: &str = "argocd.argoproj.io/sync-wave";
const HOOK: &str = "helm.sh/hook";

fn configuration() -> Value {
    let mut configuration = objects(HEALTHY).remove(0);
    let rule = &mut configuration["webhooks"][0]["rules"][0];
    (rule["apiGroups"], rule["resources"]) = (json!(["example.com"]), json!(["*"]));
    configuration
}

fn crd() -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "orders.example.com"},
        "spec": {"group": "example.com", "names": {"kind": "Order", "plural": "orders"}},
    })
}

fn with(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = value.into();
    object
}

/// The severity and the message of the finding, if there is one.
fn found(objects: &[Value], flags: &[&str]) -> Option<String> {
    let ran = evenkeel(&[&["lint", "-", "-o", "json"], flags].concat(), json!(objects).to_string());
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let finding = report["findings"].as_array()?.iter().find(|it| it["code"] == "unsafe-order")?;
    Some(format!("{} {}", finding["severity"].as_str()?, finding["message"].as_str()?))
}

fn open_under(objects: &[Value]) -> String {
    let installers = ["kubectl", "helm", "flux", "argocd"].into_iter();
    Vec::from_iter(installers.filter(|it| found(objects, &["--installer", it]).is_some())).join(" ")
}

#[test]
fn each_installer_is_judged_by_its_own_order() {
    let order = json!({"apiVersion": "example.com/v1", "kind": "Order", "metadata": {"name": "a"}});
    let mut failing_open = configuration();
    failing_open["webhooks"][0]["failurePolicy"] = "Ignore".into();
    for (objects, open) in [
        (vec![crd(), configuration()], "kubectl helm flux argocd"),
        (vec![configuration(), crd()], "helm flux argocd"),
        (vec![with(configuration(), WAVE, "-1"), crd()], "helm flux"),
        (
            vec![with(configuration(), WAVE, "-1"), crd(), with(order, WAVE, "-2")],
            "helm flux argocd",
        ),
        (vec![configuration(), with(crd(), WAVE, "1")], "helm flux"),
        (vec![crd(), with(configuration(), HOOK, "pre-upgrade, pre-install")], "kubectl flux"),
        (vec![with(configuration(), HOOK, "post-install"), crd()], "helm flux argocd"),
        (vec![configuration(), with(crd(), "evenkeel.dev/barrier", "a")], "flux argocd"),
        (vec![crd(), with(configuration(), "evenkeel.dev/waive", "unsafe-order")], ""),
        (vec![crd(), failing_open], ""),
        (vec![crd(), objects(HEALTHY).remove(0)], ""),
        (vec![configuration()], ""),
    ] {
        assert_eq!(open_under(&objects), open, "{objects:#?}");
    }
}

#[test]
fn with_no_flag_the_installer_is_guessed_and_it_is_a_warning() {
    let says = |objects: &[Value], flags: &[&str], start: &str| {
        let finding = found(objects, flags).unwrap();
        assert!(finding.starts_with(start) && finding.contains("orders.example.com"), "{finding}");
    };
    says(&[crd(), configuration()], &[], "warning kubectl");
    says(&[crd(), configuration()], &["--installer=argocd"], "error Argo CD");
    let mut of_chart = configuration();
    of_chart["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "Helm"});
    says(&[of_chart, crd()], &[], "warning Helm");
    assert_eq!(found(&[configuration(), crd()], &[]), None);
}

#[test]
fn folders_that_may_be_stages_and_a_crd_that_may_be_in_crds_are_undecided() {
    let root = tempfile::tempdir().unwrap();
    let hook = with(configuration(), HOOK, "pre-install");
    for (folder, object) in [("operator", crd()), ("registration", hook)] {
        std::fs::create_dir(root.path().join(folder)).unwrap();
        std::fs::write(root.path().join(folder).join("all.json"), object.to_string()).unwrap();
    }
    for (installer, says) in [
        ("flux", "whether its folder is applied before"),
        ("helm", "whether the CRDs are in crds/"),
        ("kubectl", "error unsafe-order"),
    ] {
        let ran = evenkeel(&["lint", root.path().to_str().unwrap(), "--installer", installer], "");
        assert!(ran.stdout.contains(says), "{}", ran.stdout);
        assert_eq!(ran.code, i32::from(installer == "kubectl"));
    }
}
