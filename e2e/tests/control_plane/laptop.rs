//! A process outside the cluster takes its webhooks over, and gives them back.

use std::process::{ExitStatus, Stdio};

use anyhow::{Result, ensure};
use evenkeel_e2e::charts::{Helm, finish};
use evenkeel_e2e::stage::{CRD, NAME, NAMESPACE, create_namespace};
use evenkeel_e2e::traffic::{await_passing, await_serving, widget, widgets};
use evenkeel_e2e::{policies, traffic};
use evenkeel_testkit::lab::{Cluster, ControlPlane, StandIn, Tool, until};
use serde_json::json;
use tokio::process::{Child, Command};

use crate::policy_engine::Engine;
use crate::{PROGRAM, chart_replica, evenkeel};

struct Laptop(Child);

impl Laptop {
    /// The `laptop` command of `program`, on the API server's own address, which no other test has.
    fn command(cluster: &Cluster, program: &str, namespace: &str) -> (Command, String) {
        let ip = cluster.address().ip();
        let port = std::net::TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap().port();
        let mut command = cluster.command(PROGRAM);
        command.args([program, "laptop", "-n", namespace, &format!("--url=https://{ip}:{port}")]);
        command.env("EVENKEEL_LISTEN", format!("{ip}:{port}"));
        command.env("EVENKEEL_HEALTH_LISTEN", format!("{ip}:0"));
        (command, format!("{ip}:{port}"))
    }

    async fn start(cluster: &Cluster, program: &str) -> Self {
        let (mut command, address) = Self::command(cluster, program, NAMESPACE);
        let this = Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        let is_called = || async {
            let all =
                cluster.kubectl(&["get", "validatingwebhookconfigurations", "-o", "json"]).await?;
            ensure!(all.contains(&address), "it is not registered");
            Ok(())
        };
        until("the laptop is registered", is_called).await.unwrap();
        this
    }

    async fn signal(mut self, signal: &str) -> Result<ExitStatus> {
        let pid = self.0.id().unwrap().to_string();
        finish(Command::new("kill").args([signal, &pid])).await?;
        Ok(self.0.wait().await?)
    }

    async fn end(self, signal: &str) -> Result<()> {
        ensure!(self.signal(signal).await?.success(), "the laptop has failed");
        Ok(())
    }

    async fn stop(self, cluster: &Cluster) -> Result<()> {
        self.end("-INT").await?;
        Self::has_left_nothing(cluster).await
    }

    /// The default logger then panics.
    async fn close_terminal(mut self, cluster: &Cluster) -> Result<()> {
        (self.0.stdout, self.0.stderr) = (None, None);
        ensure!(self.signal("-HUP").await?.code() == Some(101), "its logger did not panic");
        Self::has_left_nothing(cluster).await
    }

    async fn has_left_nothing(cluster: &Cluster) -> Result<()> {
        let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations,crds,secrets";
        let left =
            cluster.kubectl(&["get", kinds, "-A", "-o", "yaml", "--show-managed-fields"]).await?;
        ensure!(!left.contains("laptop"), "{left}");
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_takes_over_from_helm_and_gives_back_also_after_it_was_killed() {
    let Engine { plane, helm, .. } = &Engine::serving(Tool::Helm).await;
    let mut laptop = Laptop::start(plane, "next-policy-engine").await;
    let of_the_laptop = [policies::samples(), vec![policies::reserved()]].concat();
    await_passing(plane, &of_the_laptop).await.unwrap();
    helm.run("upgrade engine first --set logLevel=debug").await.unwrap();

    laptop.0.kill().await.unwrap();
    let (_, report) = evenkeel(plane, &["doctor"]).await;
    assert!(report.to_string().contains("taken-over"), "{report:#}");
    let laptop = Laptop::start(plane, "next-policy-engine").await;
    await_passing(plane, &of_the_laptop).await.unwrap();

    laptop.close_terminal(plane).await.unwrap();
    assert_eq!(traffic::faults_of(plane, &policies::samples()).await, []);
    assert_eq!(traffic::faults_of(plane, &[policies::reserved()]).await.len(), 1);
    helm.run("upgrade engine next").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn it_converts_too_and_helm_can_come_before_it_or_after() {
    let plane = &ControlPlane::start().await.unwrap();
    create_namespace(plane).await.unwrap();
    let laptop = Laptop::start(plane, "widget-operator").await;
    await_serving(plane).await.unwrap();
    laptop.stop(plane).await.unwrap();
    plane.get(CRD).await.expect_err("a CRD with no object goes with the laptop");

    let helm = Helm::on(plane, Tool::Helm).unwrap();
    helm.generate("chart", &[]).unwrap();
    let laptop = Laptop::start(plane, "widget-operator").await;
    await_serving(plane).await.unwrap();
    plane
        .send("POST", &widgets("v1"), &widget("v1", "kept", json!({"replicas": 1})))
        .await
        .unwrap();
    laptop.stop(plane).await.unwrap();
    helm.run("install widgets chart --take-ownership").await.unwrap();
    let pods = StandIn::new(plane, NAMESPACE, NAME).await.unwrap();
    pods.start_ready(&chart_replica(), 1).await.unwrap();
    await_serving(plane).await.unwrap();

    let conversion = async || plane.get(CRD).await.unwrap()["spec"]["conversion"].take();
    let before = conversion().await;
    let laptop = Laptop::start(plane, "widget-operator").await;
    pods.pods()[0].freeze(true);
    await_serving(plane).await.unwrap();
    pods.pods()[0].freeze(false);
    laptop.stop(plane).await.unwrap();
    assert_eq!(conversion().await, before);
    await_serving(plane).await.unwrap();
    let moved = |namespace: &str| widget_operator::install(namespace, "a").service_port(443);
    let chart = widget_operator::webhooks::webhooks().chart("2.0.0", moved).unwrap();
    chart.write_to(helm.path("chart")).unwrap();
    helm.run("upgrade widgets chart").await.expect("the laptop owns no field");
    plane.get(&format!("{}/kept", widgets("v1"))).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn it_leaves_alone_what_another_laptop_or_an_installer_has_made_meanwhile() {
    let plane = &ControlPlane::start().await.unwrap();
    create_namespace(plane).await.unwrap();
    let first = Laptop::start(plane, "policy-engine").await;
    let second = Laptop::start(plane, "policy-engine").await;
    let own = format!("{}-laptop", policies::CONFIGURATION);
    first.end("-HUP").await.unwrap();
    plane.get(&own).await.expect("it is the second's");

    let install = policy_engine::install(NAMESPACE, "a");
    plane.apply(policy_engine::webhooks().manifests(install).unwrap()).await.unwrap();
    let (mut misplaced, _) = Laptop::command(plane, "policy-engine", "default");
    let refusal = finish(&mut misplaced).await.unwrap_err().to_string();
    assert!(refusal.contains("and not in default"), "{refusal}");
    plane.get(&own).await.expect("it is still the second's");

    second.stop(plane).await.unwrap();
    plane.kubectl(&["get", "crd/policies.policy.example.com"]).await.expect("it is the install's");
}
