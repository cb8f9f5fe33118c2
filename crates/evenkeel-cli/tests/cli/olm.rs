//! `lint` and `inject` on a ClusterServiceVersion, and on a bundle's folder.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{HEALTHY, Ran, evenkeel, lint, objects};

const CSV: &str = include_str!("shop.csv.yaml");
const CSV_FILE: &str = "manifests/shop.clusterserviceversion.yaml";
const CRD: &str = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: orders.shop.example
spec:
  group: shop.example
  scope: Namespaced
  names: {plural: orders, kind: Order}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
";

fn bundle(csv: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in [
        (CSV_FILE, csv),
        ("manifests/crd.yaml", CRD),
        ("metadata/annotations.yaml", "annotations: {}"),
    ] {
        let file = folder.path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    folder
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn report(folder: &Path) -> Value {
    serde_json::from_str(
        &evenkeel(&["lint", text(folder), "--installer=olm", "-o=json"], "").stdout,
    )
    .unwrap()
}

fn codes(report: &Value) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter();
    let mut codes = Vec::from_iter(
        findings.map(|it| format!("{} {}", it["severity"], it["code"]).replace('"', "")),
    );
    codes.sort();
    codes
}

fn inject(from: &Path, to: &Path, flags: &[&str]) -> Ran {
    evenkeel(
        &[
            &["inject", "--image=example.com/evenkeel:1", text(from), "--output-dir", text(to)],
            flags,
        ]
        .concat(),
        "",
    )
}

fn read(folder: &Path, path: &str) -> Value {
    objects(&fs::read_to_string(folder.join(path)).unwrap()).remove(0)
}

#[test]
fn lint_sees_what_olm_would_install_and_inject_cures_it() {
    let (original, out) = (bundle(CSV), tempfile::tempdir().unwrap());
    let before = report(original.path());
    let expected = [
        "error bundle-lacks-conversion",
        "error unsafe-order",
        "warning no-crd-guard",
        "warning no-disruption-budget",
        "warning no-drain",
    ];
    assert_eq!(codes(&before), expected);
    let mut findings = before["findings"].as_array().unwrap().iter();
    let late = findings.find(|it| it["code"] == "unsafe-order").unwrap();
    assert_eq!(
        (&late["file"], &late["line"]),
        (&json!(original.path().join(CSV_FILE)), &json!(41))
    );

    let ran = inject(original.path(), out.path(), &[]);
    assert!(ran.stderr.contains("brings the guard in can still lose calls"), "{}", ran.stderr);
    assert_eq!(codes(&report(out.path())), [""; 0]);
    assert_eq!(codes(&report(original.path())), expected);
    assert!(out.path().join("metadata/annotations.yaml").exists());
    assert!(
        fs::read_to_string(out.path().join(CSV_FILE)).unwrap().contains("# The operator itself.")
    );
    // In a CSV, a right to the Secret would hold in every namespace.
    let permissions = |csv: Value| csv["spec"]["install"]["spec"]["permissions"].clone();
    assert_eq!(permissions(read(out.path(), CSV_FILE)), permissions(objects(CSV).remove(0)));
}

#[test]
fn a_second_run_changes_nothing_but_the_name_of_the_csv_in_the_role() {
    let folder = bundle(CSV);
    let folder = folder.path();
    assert_eq!(inject(folder, folder, &[]).code, 0);
    assert!(inject(folder, folder, &[]).stderr.contains("nothing to change"));
    let next = fs::read_to_string(folder.join(CSV_FILE)).unwrap().replace("1.0.0", "1.1.0");
    fs::write(folder.join(CSV_FILE), &next).unwrap();
    assert_eq!(inject(folder, folder, &[]).code, 0);
    assert_eq!(fs::read_to_string(folder.join(CSV_FILE)).unwrap(), next);
    let role = read(folder, "manifests/shop-service-evenkeel.role.yaml").to_string();
    assert!(role.contains("shop.v1.1.0") && !role.contains("shop.v1.0.0"), "{role}");
}

#[test]
fn a_lone_csv_stays_one_object_and_both_commands_say_what_they_did_not_see() {
    let before = lint(CSV);
    assert_eq!(before["webhooks"].as_array().unwrap().len(), 2);
    assert!(codes(&before).contains(&"warning no-crd-guard".into()));
    let ran = evenkeel(&["inject", "--image=example.com/evenkeel:1", "-"], CSV);
    assert!(ran.stderr.contains("the input has no CRD"), "{}", ran.stderr);
    assert_eq!(objects(&ran.stdout).len(), 1);
    let after = lint(&ran.stdout);
    assert_eq!(codes(&after), ["warning no-disruption-budget"]);
    assert!(after.to_string().contains("the bundle's copy of the CRD"), "{after}");
}

#[test]
fn the_default_account_gives_way_to_one_with_its_permissions() {
    let csv = CSV
        .replace("              serviceAccountName: manager\n", "")
        .replace("Name: manager", "Name: default");
    let folder = bundle(&csv);
    assert_eq!(inject(folder.path(), folder.path(), &[]).code, 0);
    let permissions =
        read(folder.path(), CSV_FILE)["spec"]["install"]["spec"]["permissions"].take();
    assert_eq!(permissions[1]["serviceAccountName"], "shop-service-evenkeel");
    assert_eq!(permissions[1]["rules"], permissions[0]["rules"]);
}

#[test]
fn a_webhook_on_pods_is_judged_by_the_install_mode_and_gets_advice_that_a_csv_can_take() {
    let on_pods = CSV.replace("[shop.example]", "['']").replace("[orders]", "[pods]");
    let everywhere = report(bundle(&on_pods).path());
    assert!(codes(&everywhere).contains(&"error blocks-own-pods".into()), "{everywhere}");
    assert!(everywhere.to_string().contains("an objectSelector"), "{everywhere}");
    let elsewhere =
        codes(&report(bundle(&on_pods.replace("AllNamespaces", "SingleNamespace")).path()));
    assert!(!elsewhere.iter().any(|code| code.contains("blocks")), "{elsewhere:?}");
}

#[test]
fn what_cannot_be_done_is_refused_and_nothing_is_written() {
    let out = tempfile::tempdir().unwrap();
    let annotated = |annotation: &str| {
        CSV.replace("  namespace: placeholder", &format!("  annotations: {{{annotation}}}"))
    };
    for (csv, flags, says) in [
        (CSV.to_owned(), &["--mode=own"][..], "OLM issues the certificate"),
        (CSV.to_owned(), &["--steer"], "OLM cannot install"),
        (CSV.to_owned(), &["--emit=patches"], "edited whole"),
        (annotated("evenkeel.dev/steer: 'true'"), &[], "OLM cannot install"),
        (
            CSV.replace("deploymentName: shop", "deploymentName: shpo"),
            &[],
            "yaml:35: the webhook convert",
        ),
        (CSV.replace("type: ConversionWebhook", "type: Conversion"), &[], "unknown type"),
        (CSV.replace("targetPort: 9443", "containerPort: '443'"), &[], "with no quotes"),
        (
            CSV.replace("{labels: {app: shop}}", "{labels: {app: shop}, annotations: [a: b]}"),
            &[],
            "annotations must be a map",
        ),
        (
            CSV.replace("image: ex", "lifecycle: [a: b]\n                image: ex"),
            &[],
            "lifecycle must be a map",
        ),
        (format!("{CSV}---\n{CSV}"), &[], "second CSV"),
        (CSV.replace("AllNamespaces", "OwnNamespace"), &[], "support only AllNamespaces"),
        (HEALTHY.to_owned(), &[], "no ClusterServiceVersion"),
    ] {
        let ran = inject(bundle(&csv).path(), out.path(), flags);
        assert!(ran.code == 2 && ran.stderr.contains(says), "{says}: {}", ran.stderr);
        assert_eq!(fs::read_dir(&out).unwrap().count(), 0);
    }
    let taken = bundle(CSV);
    assert!(inject(bundle(CSV).path(), taken.path(), &[]).stderr.contains("is not empty"));
    assert_eq!(evenkeel(&["lint", "-", "--installer=olm"], HEALTHY).code, 2);
}

#[test]
fn a_webhook_that_olm_would_refuse_is_an_error() {
    for (old, new) in [
        ("AllNamespaces", "OwnNamespace"),
        ("owned: [{name: orders", "owned: [{name: carts"),
        ("conversionCRDs: [orders.shop.example]", ""),
        ("apiGroups: [shop.example]", "apiGroups: ['*']"),
        ("validate.shop.example", "convert.shop.example"),
    ] {
        let found = codes(&lint(CSV.replace(old, new)));
        assert!(found.contains(&"error invalid-csv".into()), "{new}: {found:?}");
    }
}

fn edit(file: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(old), "{old}");
    fs::write(file, text.replace(old, new)).unwrap();
}

#[test]
fn a_barrier_that_an_edit_has_broken_is_found_and_mended() {
    for (file, old, new, finding) in [
        (CSV_FILE, "validate.shop.example", "check.shop.example", "error stuck-barrier"),
        ("manifests/crd.yaml", "evenkeel.dev/awaits-webhooks", "other", "error stuck-barrier"),
        ("manifests/crd.yaml", "by: shop-service", "by: other", "error stuck-barrier"),
        ("manifests/crd.yaml", "evenkeel barrier:", "mine:", "error unsafe-order"),
    ] {
        let folder = bundle(CSV);
        let folder = folder.path();
        inject(folder, folder, &[]);
        edit(&folder.join(file), old, new);
        assert!(codes(&report(folder)).contains(&finding.into()), "{old}");
        inject(folder, folder, &[]);
        assert_eq!(codes(&report(folder)), [""; 0], "{old}");
    }
}

#[test]
fn a_csv_that_is_generated_again_is_injected_again_or_freed_of_its_barrier() {
    for (flags, says) in
        [(&[][..], "added the CRD guard"), (&["--mode=pod"], "an install stays open")]
    {
        let folder = bundle(CSV);
        let folder = folder.path();
        inject(folder, folder, &[]);
        fs::write(folder.join(CSV_FILE), CSV.replace("1.0.0", "1.1.0")).unwrap();
        assert!(codes(&report(folder)).contains(&"error stuck-barrier".into()));
        let ran = inject(folder, folder, flags);
        assert!(ran.code == 0 && ran.stderr.contains(says), "{}", ran.stderr);
        assert!(!codes(&report(folder)).contains(&"error stuck-barrier".into()));
        let role = read(folder, "manifests/shop-service-evenkeel.role.yaml").to_string();
        assert_eq!(role.contains("shop.v1.1.0"), flags.is_empty());
    }
}

#[test]
fn links_are_followed_to_read_and_never_to_write() {
    let (linked, elsewhere, out) = (bundle(CSV), bundle(CSV), tempfile::tempdir().unwrap());
    fs::remove_dir_all(linked.path().join("metadata")).unwrap();
    fs::remove_file(linked.path().join("manifests/crd.yaml")).unwrap();
    for path in ["metadata", "manifests/crd.yaml"] {
        std::os::unix::fs::symlink(elsewhere.path().join(path), linked.path().join(path)).unwrap();
    }
    inject(linked.path(), out.path(), &[]);
    assert!(out.path().join("metadata/annotations.yaml").exists());
    inject(linked.path(), linked.path(), &[]);
    assert_eq!(codes(&report(linked.path())), [""; 0]);
    assert_eq!(fs::read_to_string(elsewhere.path().join("manifests/crd.yaml")).unwrap(), CRD);
}

#[test]
fn a_rule_of_the_users_for_a_csvs_status_stays() {
    let rule = "{apiGroups: [operators.coreos.com], resources: [clusterserviceversions/status], \
                resourceNames: [mine.v1], verbs: [get]}";
    let csv = CSV.replace("verbs: [get]}]", &format!("verbs: [get]}}, {rule}]"));
    assert!(
        evenkeel(&["inject", "--image=example.com/evenkeel:1", "-"], csv)
            .stdout
            .contains("mine.v1")
    );
}

#[test]
fn a_bundle_that_is_printed_keeps_its_nulls() {
    let folder = bundle(CSV);
    let object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {unset: null}";
    std::fs::write(folder.path().join("manifests/a.yaml"), object).unwrap();
    let ran = evenkeel(&["inject", text(folder.path()), "--image", "example.com/evenkeel:1"], "");
    assert!(ran.stdout.contains(&format!("---\n{object}\n---\n")), "{}{}", ran.stdout, ran.stderr);
}
