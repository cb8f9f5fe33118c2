//! `inject` on what Helm has rendered.

use serde_json::json;

use crate::injecting::{INSTALL, assert_refused, assert_says, edited, inject, run, with};

#[test]
fn hooks_that_an_install_would_not_run_get_a_warning_unless_helm_installs() {
    let hook = |events| {
        let metadata = json!({"name": "wipe", "annotations": {"helm.sh/hook": events}});
        with(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}))
    };
    for events in ["pre-delete", "test", "post-upgrade, post-delete"] {
        assert_says(&inject(&hook(events), &[]), "They are job/wipe");
        assert!(!inject(&hook(events), &["--post-render"]).stderr.contains("job/wipe"));
    }
    assert!(!inject(&hook("pre-upgrade, pre-install"), &[]).stderr.contains("job/wipe"));
}

#[test]
fn a_chart_gets_a_warning_about_a_live_release() {
    let start = "apiVersion: apps/v1\nmetadata:\n";
    let chart = edited(start, &format!("{start}  labels: {{helm.sh/chart: shop-1}}\n"));
    assert_says(&inject(&chart, &[]), "over a live release kubectl apply fails");
    for (input, flags) in [(INSTALL, &[][..]), (&chart, &["--post-render"])] {
        assert!(!inject(input, flags).stderr.contains("live release"));
    }
    assert!(!run(&chart, &["--emit=patches"]).stderr.contains("live release"));
}

#[test]
fn a_post_renderer_that_falls_back_to_no_sidecar_warns() {
    let grpc = edited("    targetPort: 9443\n", "    targetPort: 9443\n    appProtocol: grpc\n");
    assert_says(&inject(&grpc, &["--post-render"]), "warning: deployment/hook: mode pod, since");
}

#[test]
fn a_post_renderer_warns_of_a_service_that_may_be_misspelt() {
    let typo = edited("name: hook, path", "name: hoook, path");
    assert_says(&inject(&typo, &["--post-render"]), "warning: validatingwebhookconfiguration/shop");
}

#[test]
fn a_helm_release_needs_patches_a_name_and_an_input() {
    assert_refused(INSTALL, &["--helm-release=shop"], "needs --emit patches");
    assert_refused(INSTALL, &["--emit=patches", "--helm-release=a/b"], "give its name alone");
    assert_refused("", &["--emit=patches", "--helm-release=shop"], "holds no Kubernetes object");
}
