//! The doctor on an API server that has `HTTPS_PROXY`. Go never proxies a loopback address, so this
//! takes the addresses of a node.

use anyhow::ensure;
use evenkeel_testkit::lab::{Node, Plan, until};

use crate::clinic::Clinic;

const PROXY: &str = "127.0.0.1:3128";

/// What busybox's web server answers to a CONNECT.
const REFUSAL: &str = "Bad Request";

/// Where this `NO_PROXY` works, writes pass and the doctor is content. Elsewhere it names the proxy.
async fn check(no_proxy: &str, works_on: fn(minor: &str) -> bool) {
    let (proxy, no_proxy) = (format!("http://{PROXY}"), format!("{},{no_proxy}", Node::ADDRESS));
    let env = [("HTTPS_PROXY", proxy.as_str()), ("NO_PROXY", &no_proxy)];
    let plan = Plan { api_env: &env, ..Plan::default() };
    let clinic = Clinic::on(Node::start_planned(plan).await.unwrap()).await;
    let node = &clinic.node;
    let works = works_on(node.get("/version").await.unwrap()["minor"].as_str().unwrap());

    let nothing = tempfile::tempdir().unwrap();
    let mut httpd = node.inside("busybox");
    httpd.args(["httpd", "-f", "-p", PROXY, "-h"]).arg(nothing.path());
    let _httpd = httpd.kill_on_drop(true).spawn().unwrap();

    node.apply(clinic.ca.case("api-server-proxy").unwrap()).await.unwrap();
    clinic.await_endpoints("proxied", 1).await;
    let has_its_outcome = || async {
        let calls = node.metric("apiserver_admission_webhook_request_total", "proxied").await?;
        match clinic.write("a").await {
            Ok(_) => ensure!(works && calls > 0.0, "a write passes, after {calls} calls"),
            Err(error) => ensure!(!works && format!("{error:#}").contains(REFUSAL), error),
        }
        Ok(())
    };
    until("the webhook is called", has_its_outcome).await.unwrap();

    let diagnosis = clinic.doctor(&["--observe=1ms"]).await;
    assert_eq!(diagnosis.code == 0, works, "{diagnosis}");
    let words = ["turned away by an HTTP proxy", "add .svc and the address ranges", "NO_PROXY"];
    assert_eq!(diagnosis.find("error unreachable", &words).is_err(), works, "{diagnosis}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_clusters_domain_exempts_no_call_and_the_doctor_names_the_proxy() {
    check(".svc.cluster.local", |_| false).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_services_name_exempts_a_call_only_before_1_37() {
    check(".svc", |minor| minor < "37").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_doctors_advice_cures_it() {
    let (services, pods) = ("10.202.0.0/16", "10.201.0.0/22");
    check(&format!(".svc,{services},{pods}"), |_| true).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_control_plane_that_will_not_dial_pods_is_named_and_the_handler_is_not_blamed() {
    let (clinic, _proxy) = Clinic::behind_a_proxy("localhost").await;
    clinic.node.apply(clinic.ca.case("address-is-not-allowed").unwrap()).await.unwrap();
    clinic.await_endpoints("hook", 1).await;
    let diagnosis = clinic.doctor(&["--observe=1ms"]).await;
    assert_eq!(diagnosis.errors(), ["unreachable"], "{diagnosis}");
    diagnosis.find("error unreachable", &["Address is not allowed", "hostNetwork"]).unwrap();
}
