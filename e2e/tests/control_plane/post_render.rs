//! The post-renderer under both Helms, with no cluster.

use evenkeel_e2e::charts::{Helm, Printed};
use evenkeel_e2e::peer::{self, Issuer};
use evenkeel_testkit::lab::Tool;

use crate::{PROGRAM, objects};

const IMAGE: &str = "--post-renderer-args=--image=example.com/evenkeel:1";

async fn each_helm(test: impl AsyncFn(&Helm, &str)) {
    for tool in [Tool::Helm, Tool::Helm3] {
        let mut helm = Helm::offline(tool).unwrap();
        let flag = helm.post_renderer(PROGRAM.as_ref()).await.unwrap();
        test(&helm, &format!("template any chart {flag}")).await;
    }
}

fn theirs() -> String {
    peer::manifests(Issuer::CertManager).unwrap()
}

#[tokio::test]
async fn it_follows_unless_it_is_told_to_own() {
    each_helm(async |helm, template| {
        helm.write("chart", "templates/all.yaml", &theirs()).unwrap();
        let Printed { stdout, stderr } = helm.run(&format!("{template} {IMAGE}")).await.unwrap();
        assert!(stdout.contains("--tls-secret=theirs"), "{stdout}{stderr}");
        // Helm 4 logs it, and Helm 3 keeps it in the manifest.
        let told = stdout + &stderr;
        assert!(told.contains("calls move from port 9443 to 10250"), "{stderr}");
        assert!(
            told.contains("deployment/widget-operator: mode follow, Secret theirs on port 10250"),
            "{told}"
        );
        let owning = helm.run(&format!("{template} {IMAGE} --post-renderer-args=--mode=own")).await;
        assert!(owning.unwrap().stdout.contains("--adopt=theirs"));
    })
    .await;
}

#[tokio::test]
async fn a_chart_with_nothing_to_protect_passes_through() {
    let no_pods = objects(&theirs()).into_iter().filter(|it| it["metadata"]["namespace"].is_null());
    let no_pods = String::from_iter(no_pods.map(|object| format!("---\n{object}\n")));
    let no_webhook = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  b: |\n    c\n";
    each_helm(async |helm, template| {
        let assert_unchanged = async || {
            let plain = helm.run("template any chart").await.unwrap().stdout;
            let Printed { stdout, stderr } =
                helm.run(&format!("{template} {IMAGE}")).await.unwrap();
            assert_eq!(objects(&stdout), objects(&plain));
            assert!(!stderr.contains("evenkeel"), "{stderr}");
        };
        helm.generate("chart", &[]).unwrap();
        assert_unchanged().await;
        std::fs::remove_dir_all(helm.path("chart")).unwrap();
        for templates in [no_webhook, &no_pods, ""] {
            helm.write("chart", "templates/all.yaml", templates).unwrap();
            assert_unchanged().await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_refusal_and_a_warning_reach_the_user() {
    each_helm(async |helm, template| {
        let recreating =
            theirs().replace("  replicas: 2\n", "  replicas: 2\n  strategy: {type: Recreate}\n");
        helm.write("chart", "templates/all.yaml", &recreating).unwrap();
        for (flags, says) in [
            (
                format!("{IMAGE} --post-renderer-args=--port=9443"),
                "it uses the port 9443: give the sidecar another",
            ),
            (
                format!("{IMAGE} --post-renderer-args=--mode=\r---\u{2028}a:"),
                "[possible values: auto,",
            ),
            ("--post-renderer-args=--openshift".into(), "--image <IMAGE>"),
        ] {
            let refusal = helm.run(&format!("{template} {flags}")).await.unwrap_err().to_string();
            assert!(refusal.contains(says), "{refusal}");
        }
        let Printed { stdout, stderr } = helm.run(&format!("{template} {IMAGE}")).await.unwrap();
        let told = if template.ends_with("=evenkeel") { &stderr } else { &stdout };
        assert!(
            told.contains(
                "evenkeel: warning: deployment/widget-operator: its strategy is Recreate"
            ),
            "{told}"
        );
        assert!(objects(&stdout).iter().all(|object| object["metadata"]["name"].is_string()));
    })
    .await;
}

#[tokio::test]
async fn the_plugin_of_a_release_brings_its_own_program() {
    let helm = Helm::offline(Tool::Helm).unwrap();
    let flag = helm.post_renderer_of_a_release(PROGRAM.as_ref()).await.unwrap();
    helm.write("chart", "templates/all.yaml", &theirs()).unwrap();
    let printed = helm.run(&format!("template any chart {flag} {IMAGE}")).await.unwrap();
    assert!(printed.stdout.contains("--tls-secret=theirs"), "{printed:?}");
}
