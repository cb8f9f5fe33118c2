//! The commands for the admin, where they need real pods or a sealed network.

use anyhow::ensure;
use evenkeel_e2e::traffic;
use evenkeel_testkit::until;
use serde_json::{Value, json};

use crate::{PROGRAM, install, kubectl};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn from_outside_pods_are_probed_by_port_forward_and_the_doctors_fix_brings_them_back() {
    let node = install(2).await;
    let evenkeel = async |command: &str| {
        let output = node
            .command(PROGRAM)
            .args(["evenkeel", command, "--review", "-o", "json"])
            .output()
            .await
            .unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    let each = async |field: &str| {
        let results = evenkeel("probe").await["results"].take();
        results
            .as_array()
            .unwrap()
            .iter()
            .map(|result| json!([result["route"], result[field]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(each("ok").await, vec![json!(["port-forward", true]); 8]);
    assert_eq!(evenkeel("doctor").await["findings"], json!([]));

    let retarget =
        |port: Value| json!([{"op": "replace", "path": "/spec/ports/0/targetPort", "value": port}]);
    let service = "/api/v1/namespaces/widgets/services/widget-operator";
    node.send("PATCH", service, &retarget(9.into())).await.unwrap();
    let refused = || async {
        let layers = each("failedLayer").await;
        ensure!(layers == vec![json!(["port-forward", "tcp"]); 8], "{layers:?}");
        Ok(())
    };
    until("the probe finds a closed port", refused).await.unwrap();
    node.send("PATCH", service, &retarget("webhook".into())).await.unwrap();

    kubectl(&node, "scale deployment/widget-operator --replicas=0").await.unwrap();
    crate::await_count(&node, 0).await.unwrap();
    let finding = evenkeel("doctor").await["findings"][0].take();
    assert_eq!(finding["code"], "no-endpoints", "{finding}");
    node.paste(finding["fix"]["command"].as_str().unwrap()).await.unwrap();
    traffic::await_serving(&node).await.unwrap();
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_name_that_does_not_resolve_fails_at_dns() {
    // With no network and no /run, no resolver can be reached, by address or by socket.
    let mut sealed = tokio::process::Command::new("unshare");
    sealed.args([
        "--net",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs run /run && exec "$@""#,
        "sh",
        PROGRAM,
    ]);
    sealed
        .args(["evenkeel", "probe", "--url", "https://hook.invalid/", "-o", "json"])
        .env("NO_PROXY", "*");
    let printed: Value = serde_json::from_slice(&sealed.output().await.unwrap().stdout).unwrap();
    assert_eq!(printed["results"][0]["failedLayer"], "dns", "{printed}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_chart_installs_a_monitor_that_probes_pods_from_inside() {
    let node = install(2).await;
    node.load_image("evenkeel.invalid/cli:1", PROGRAM.as_ref(), &["evenkeel"]).await.unwrap();
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/evenkeel-monitor");
    node.helm(&[
        "install",
        "monitor",
        chart,
        "-n",
        "widgets",
        "--set=image=evenkeel.invalid/cli:1,interval=1s",
    ])
    .await
    .unwrap();
    let all_up = || async {
        let pod = kubectl(
            &node,
            "get pods -l app.kubernetes.io/instance=monitor -o jsonpath={.items[0].metadata.name}",
        )
        .await?;
        let metrics = node
            .kubectl(&[
                "get",
                "--raw",
                &format!("/api/v1/namespaces/widgets/pods/{pod}:8081/proxy/metrics"),
            ])
            .await?;
        let up = metrics
            .lines()
            .filter(|line| line.starts_with("evenkeel_webhook_up") && line.ends_with(" 1.0"));
        ensure!(up.count() == 4 && metrics.contains("evenkeel_monitor_blind_spots 0"), "{metrics}");
        Ok(())
    };
    until("the monitor finds every webhook up", all_up).await.unwrap();
}
