//! A chart's hooks on real pods: its certgen Jobs with only the image changed, and the one that waits.

use anyhow::ensure;
use evenkeel_core::registration::ServiceRef;
use evenkeel_e2e::programs::mock::DENIAL;
use evenkeel_objects::{Inventory, Object, Source, Webhook, manifest};
use evenkeel_testkit::lab::{Node, until};
use serde_json::{Value, json};

use crate::PROGRAM;
use crate::injected::{IMAGE, node_with_image};

const MOCK: &str = "evenkeel.invalid/mock:1";
const WAIT_CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/evenkeel-wait");
const CONTAINER: &str = "/spec/template/spec/containers/0";

/// What Helm renders of a chart, and its first webhook.
struct Chart {
    objects: Vec<Object>,
    webhook: Webhook,
    service: ServiceRef,
}

impl Chart {
    fn read(yaml: &[u8]) -> Self {
        let objects = manifest::read("the chart", yaml).unwrap();
        let configurations =
            objects.iter().filter(|it| it.kind().ends_with("WebhookConfiguration"));
        let inventory = Inventory::new(configurations.cloned().map(Into::into), Source::Files);
        let webhook = inventory.unwrap().webhooks.remove(0);
        Self { objects, service: webhook.service().unwrap().clone(), webhook }
    }

    fn job(&self, command: &str) -> &Object {
        let is_it = |job: &&Object| {
            let container = job.at(CONTAINER);
            container["image"].to_string().contains("certgen") && container["args"][0] == command
        };
        self.objects.iter().find(is_it).unwrap()
    }

    /// All but the chart's workloads, whose images are not here.
    async fn install(&self, node: &Node) {
        let namespace = &self.service.namespace;
        // The Jobs ask for no CPU, and would starve beside the pods of other tests.
        let home = format!(
            "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}\n---\n\
             {{apiVersion: v1, kind: LimitRange, metadata: {{name: cpu, namespace: {namespace}}},
              spec: {{limits: [{{type: Container, defaultRequest: {{cpu: 50m}}}}]}}}}"
        );
        node.apply(format!("---\n{home}")).await.unwrap();
        let is_wanted = |object: &&Object| {
            let is_hook = !object.value["metadata"]["annotations"]["helm.sh/hook"].is_null();
            let is_access = object.kind() == "ServiceAccount" || object.kind().contains("Role");
            (is_hook && is_access) || object.kind().ends_with("WebhookConfiguration")
        };
        let items = Vec::from_iter(self.objects.iter().filter(is_wanted).map(|it| &it.value));
        self.apply(node, json!({"apiVersion": "v1", "kind": "List", "items": items})).await;
    }

    async fn run(&self, node: &Node, command: &str) {
        let mut job = self.job(command).value.clone();
        job.pointer_mut(CONTAINER).unwrap()["image"] = IMAGE.into();
        let path = format!("/apis/batch/v1/namespaces/{}/jobs", self.service.namespace);
        // It may be gone as soon as it is done, but for this.
        job["metadata"]["finalizers"] = json!(["example.com/seen"]);
        node.send("POST", &path, &job).await.unwrap();
        let path = format!("{path}/{}", self.job(command).name());
        let succeeded = || async {
            let status = node.get(&path).await?["status"].take();
            ensure!(status["succeeded"] == 1, "{status}");
            Ok(())
        };
        until(&format!("the {command} Job succeeds"), succeeded).await.unwrap();
    }

    /// Puts a server that denies everything behind the Service, with the Secret's certificate.
    async fn serve(&self, node: &Node) {
        let mut args = self.job("create").at(CONTAINER)["args"].as_array().unwrap().iter();
        let secret = args.find_map(|it| it.as_str()?.strip_prefix("--secret-name=")).unwrap();
        let container = json!({
            "name": "mock",
            "image": MOCK,
            "args": ["--listen=0.0.0.0:9443", "--pem=/tls/cert", "--key=/tls/key", "--only=/deny"],
            "readinessProbe": {"tcpSocket": {"port": 9443}, "periodSeconds": 1},
            "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
        });
        let volumes = json!([{"name": "tls", "secret": {"secretName": secret}}]);
        let metadata = json!({"name": self.service.name, "labels": {"app": "mock"}});
        let ports = json!([{"port": self.service.port(), "targetPort": 9443}]);
        for (kind, spec) in [
            ("Pod", json!({"containers": [container], "volumes": volumes})),
            ("Service", json!({"selector": {"app": "mock"}, "ports": ports})),
        ] {
            let object =
                json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec});
            self.apply(node, object).await;
        }
        node.await_route(&self.service.namespace, &self.service.name).await.unwrap();
    }

    /// Sends the webhook the ConfigMaps with its Service's name for a label. Its `clientConfig` stays.
    async fn redirect(&self, node: &Node) {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
        let set = |field: &str, value: Value| json!({"op": "add", "path": format!("/webhooks/0/{field}"), "value": value});
        let patch = json!([
            set("rules", json!([rule])),
            set("objectSelector", json!({"matchLabels": {"for": self.service.name}})),
            set("failurePolicy", "Fail".into()),
        ]);
        let target = self.webhook.target().to_string();
        node.kubectl(&["patch", &target, "--type=json", "-p", &patch.to_string()]).await.unwrap();
    }

    async fn await_refusal(&self, node: &Node, cause: &str) {
        let map = json!({"metadata": {"name": "a", "labels": {"for": self.service.name}}});
        let refused = || async {
            let answer =
                node.send("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", &map).await;
            ensure!(answer.as_ref().is_err_and(|it| it.to_string().contains(cause)), "{answer:?}");
            Ok(())
        };
        until(&format!("a write gets {cause:?}"), refused).await.unwrap();
    }

    async fn wait_in_helm(&self, node: &Node, timeout: &str) -> anyhow::Result<String> {
        let target = self.webhook.target();
        let values = json!({
            "image": IMAGE,
            "timeout": timeout,
            "targets": [format!("{}/{}", target.kind.row().short_name, target.name)],
            "dryRunRules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}],
        });
        let values = node.write_file("values.json", values.to_string())?;
        let (namespace, values) = (&self.service.namespace, values.to_str().unwrap());
        node.helm(&["upgrade", "--install", "shop", WAIT_CHART, "-n", namespace, "-f", values])
            .await
    }

    async fn apply(&self, node: &Node, object: Value) {
        let apply = ["apply", "-n", &self.service.namespace, "-f", "-"];
        node.kubectl_with(&apply, &object.to_string()).await.unwrap();
    }
}

/// `EVENKEEL_CHARTS` can name more rendered charts, as `PATH` names folders.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_charts_jobs_make_its_server_trusted_and_only_then_does_the_wait_end() {
    let node = node_with_image().await;
    node.load_image(MOCK, PROGRAM.as_ref(), &["mock"]).await.unwrap();
    let mut charts = vec![Chart::read(include_bytes!("certgen-chart.yaml"))];
    for file in std::env::var_os("EVENKEEL_CHARTS").iter().flat_map(std::env::split_paths) {
        charts.push(Chart::read(&std::fs::read(file).unwrap()));
    }
    for chart in charts {
        chart.install(&node).await;
        chart.redirect(&node).await;
        chart.run(&node, "create").await;
        chart.serve(&node).await;
        chart.await_refusal(&node, "unknown authority").await;
        let namespace = &chart.service.namespace;
        chart.wait_in_helm(&node, "1s").await.unwrap_err();
        let log = node
            .kubectl(&[
                "logs",
                "-n",
                namespace,
                "-lapp.kubernetes.io/name=evenkeel-wait",
                "--tail=-1",
            ])
            .await
            .unwrap();
        assert!(log.contains("(api-server) at tls") && log.contains("(direct) at tls"), "{log}");

        chart.run(&node, "patch").await;
        chart.await_refusal(&node, DENIAL).await;
        chart.wait_in_helm(&node, "60s").await.unwrap();
        let bindings = node.kubectl(&["get", "clusterrolebindings", "-o", "name"]).await.unwrap();
        assert!(!bindings.contains("webhook-wait"), "{bindings}");
        println!("{} trusts the server behind {}", chart.webhook.target(), chart.service);
    }
}
