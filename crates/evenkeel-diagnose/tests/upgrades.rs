//! What `preflight` makes of an edit to a release that is installed. The tests on real pods show that
//! these upgrades do break calls.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_diagnose::{Code, Release, Upgrade, preflight};
use evenkeel_objects::{Inventory, Listed, Object, Source, manifest};

const INSTALL: &str = "---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: shop},
 webhooks: [{name: shop.example, clientConfig: {service: {namespace: shop, name: shop, path: /old}},
   rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}]}
---
{apiVersion: v1, kind: Service, metadata: {name: shop, namespace: shop},
 spec: {selector: {app: shop}, ports: [{port: 443, targetPort: 9443}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, namespace: shop},
 spec: {replicas: 2, template: {metadata: {labels: {app: shop}}, spec: {
   initContainers: [{name: evenkeel, args: [sidecar]}],
   containers: [{name: app, image: 'shop:1', ports: [{containerPort: 9443, name: https}]}]}}}}";

const SIDECAR: &str = "{name: evenkeel, args: [sidecar]}";
const NEW_IMAGE: (&str, &str) = ("shop:1", "shop:2");

fn read(text: &str) -> Vec<Object> {
    manifest::read("release", text.as_bytes()).unwrap()
}

/// The findings and the open questions on `release`, in a cluster that has `installed`.
fn compare(installed: &str, release: &str) -> (Vec<Code>, Vec<Code>) {
    let objects =
        Vec::from_iter(read(installed).into_iter().map(|it| Arc::new(Object::live(it.value))));
    let listed = BTreeSet::from([Listed { kind: "Service".into(), namespace: String::new() }]);
    let live = Inventory::new(objects.iter().cloned(), Source::Cluster { listed }).unwrap();
    let release = Release::new(read(release).into_iter().map(Arc::new));
    let report =
        preflight(&Upgrade::new(live, &objects, &release, jiff::Timestamp::UNIX_EPOCH).unwrap());
    (
        report.findings.iter().map(|it| it.code).collect(),
        report.undecided.iter().map(|it| it.code).collect(),
    )
}

fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(INSTALL.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    })
}

#[test]
fn each_edit_has_its_finding() {
    for (edits, codes) in [
        (&[NEW_IMAGE][..], &[][..]),
        (&[("/old", "/new")], &[]),
        (&[("/old", "/new"), NEW_IMAGE], &[Code::AddedInOneStep]),
        // A sidecar that becomes an ordinary container is neither gone nor another program.
        (&[("/old", "/new"), (SIDECAR, ""), ("https}]}", &format!("https}}]}}, {SIDECAR}"))], &[]),
        (&[("rules: [", "rules: [], gone: [")], &[Code::RulesWiped]),
        (&[("replicas: 2", "replicas: 0")], &[Code::NoPodsLeft]),
        (&[("containerPort: 9443", "containerPort: 8443")], &[Code::PortMoves]),
        (&[("app: shop", "app: store")], &[Code::SelectorMoves]),
        (&[("9443", "8443")], &[Code::PortMoves]),
        (&[("{containerPort: 9443, name: https}", "")], &[Code::PortMoves]),
        (&[(SIDECAR, "")], &[Code::SidecarRemoved]),
        (&[("replicas: 2", "strategy: {type: Recreate}")], &[Code::UnsafeRollout]),
        (
            &[("{namespace: shop, name: shop, path", "{namespace: system, name: shop, path")],
            &[Code::NoService],
        ),
    ] {
        assert_eq!(compare(INSTALL, &edited(edits)).0, codes, "{edits:?}");
    }
}

#[test]
fn a_port_that_could_not_be_dialled_is_undecided_and_so_is_a_new_path_on_the_same_pods() {
    assert_eq!(compare(INSTALL, &edited(&[("/old", "/new")])).1, [Code::AddedInOneStep]);
    let moved = edited(&[("targetPort: 9443", "targetPort: https"), ("9443", "8443")]);
    assert_eq!(compare(INSTALL, &moved), (vec![], vec![Code::PortOutOfReach]));
}

#[test]
fn neither_a_first_install_nor_an_old_fault_is_held_against_a_release() {
    assert_eq!(compare("", INSTALL), (vec![], vec![]));
    let recreating = edited(&[("replicas: 2", "strategy: {type: Recreate}")]);
    assert_eq!(compare(&recreating, &recreating).0, []);
}
