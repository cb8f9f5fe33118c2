//! What the API server and kubectl make of our replies and registrations.

use std::time::Duration;

use evenkeel::{Denial, Hook, Hub, Install, Operation, Options, Request, Webhooks};
use evenkeel_e2e::stage::{CRD, NAMESPACE, create_namespace};
use evenkeel_testkit::lab::{ControlPlane, until};
use k8s_openapi::api::core::v1::{Container, Pod};
use serde_json::{Value, json};
use widget_operator::widget::v1;

/// Serves `webhooks` from this process, and waits until it is Ready. Returns a client of its plain
/// port.
pub async fn serve(plane: &ControlPlane, webhooks: Webhooks) -> kube::Client {
    let any_port = ([127, 0, 0, 1], 0).into();
    let options = Options::default().listen(any_port).health_listen(any_port).namespace(NAMESPACE);
    let server = webhooks.clone().bind_with(plane.client(), options).await.unwrap();
    let install = Install::at_url(NAMESPACE, format!("https://{}", server.address()));
    plane.apply(webhooks.manifests(install).unwrap()).await.unwrap();
    let mut health =
        kube::Config::new(format!("http://{}", server.health_address()).parse().unwrap());
    (health.default_retry, health.proxy_url) = (false, None);
    let health = kube::Client::try_from(health).unwrap();
    tokio::spawn(server.run(std::future::pending()));
    let ready = || async {
        Ok(health.request_text(http::Request::get("/readyz").body(Vec::new())?).await?)
    };
    until("the server is Ready", ready).await.unwrap();
    health
}

async fn with_namespace() -> ControlPlane {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    plane
}

async fn create_pod(plane: &ControlPlane, name: &str) -> anyhow::Result<String> {
    plane.kubectl(&["run", name, "--image=app", "--output=json", "--warnings-as-errors"]).await
}

#[tokio::test]
async fn patches_denials_and_warnings_reach_the_user() {
    let inject = async |mut pod: Pod, _| {
        let sidecar =
            Container { name: "sidecar".into(), image: Some("proxy".into()), ..Default::default() };
        pod.spec.get_or_insert_default().containers.insert(0, sidecar);
        Ok(pod)
    };
    let check = async |_: Pod, request: Request<Pod>| match request.name().unwrap_or_default() {
        "invalid" => Denial::for_fields([("spec.a", "is wrong"), ("spec.b", "is too")]),
        "forbidden" => Err(Denial::forbidden(format!("not for {}", request.user().username))),
        "panics" => panic!("as asked"),
        "hangs" => std::future::pending().await,
        name => {
            (name == "warned").then(|| request.warn("two\nlines"));
            Ok(())
        }
    };
    let plane = with_namespace().await;
    let on_create =
        |name| Hook::new(name).operations([Operation::Create]).timeout(Duration::from_secs(3));
    let webhooks = Webhooks::new("test").mutate(on_create("inject.example.com"), inject);
    serve(&plane, webhooks.validate(on_create("check.example.com"), check)).await;

    for (name, says) in [
        ("invalid", "The Pod \"invalid\" is invalid: \n* spec.a: is wrong\n* spec.b: is too"),
        ("forbidden", "denied the request: not for admin"),
        ("panics", "denied the request: the handler panicked"),
        ("hangs", "denied the request: the handler did not finish"),
        ("warned", "Warning: two lines"),
    ] {
        let printed = create_pod(&plane, name).await.unwrap_err().to_string();
        assert!(printed.contains(says), "{printed}");
    }
    let pod: Value = serde_json::from_str(&create_pod(&plane, "plain").await.unwrap()).unwrap();
    assert_eq!([0, 1].map(|at| &pod["spec"]["containers"][at]["name"]), ["sidecar", "plain"]);
    let errors = "error_type=\"calling_webhook_error\"";
    assert_eq!(
        plane.metric("apiserver_admission_webhook_rejection_count", errors).await.unwrap(),
        0.0
    );
}

#[tokio::test]
async fn a_webhook_that_denies_everything_blocks_neither_itself_nor_the_system() {
    let plane = with_namespace().await;
    let everything = Hook::new("all.example.com").resource("*", "*", "*/*");
    let deny = async |_: Value, request: Request<Value>| match request.namespace() {
        Some(_) => Err(Denial::forbidden("closed")),
        None => Ok(()),
    };
    // To become Ready it must create its Secret while its own webhook fails every call.
    serve(&plane, Webhooks::new("test").validate_as(everything, deny)).await;
    for (namespace, admitted) in
        [("default", false), (NAMESPACE, true), ("kube-system", true), ("kube-node-lease", true)]
    {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps");
        let created = plane.send("POST", &path, &json!({"metadata": {"name": "test"}})).await;
        assert_eq!(created.is_ok(), admitted, "{namespace}: {created:?}");
    }
}

#[tokio::test]
async fn the_users_text_survives_the_yaml_and_the_pod_is_restricted() {
    let plane = with_namespace().await;
    let tricky = [
        "no",
        "y",
        "On",
        "1e3",
        "0o17",
        "017",
        "1_000",
        "1:30",
        "~",
        "*",
        "a: b",
        "two\nlines\n",
        "---",
        "",
    ];
    let install = widget_operator::install(NAMESPACE, "123").args(tricky);
    plane.apply(widget_operator::webhooks::webhooks().manifests(install).unwrap()).await.unwrap();
    let deployment =
        plane.get("/apis/apps/v1/namespaces/widgets/deployments/widget-operator").await.unwrap();
    let spec = &deployment["spec"]["template"]["spec"];
    assert_eq!(spec["containers"][0]["args"], json!(tricky));
    let pod = json!({"metadata": {"name": "test"}, "spec": spec});
    plane.send("POST", "/api/v1/namespaces/widgets/pods", &pod).await.unwrap();
}

#[tokio::test]
async fn a_crd_with_one_version_is_ready_and_is_reported_when_it_gains_another() {
    let plane = with_namespace().await;
    let health = serve(&plane, Webhooks::new("test").convert(Hub::<v1::Widget>::new())).await;
    let config = json!({"url": "https://127.0.0.1:1/convert/widgets.example.com"});
    let webhook = json!({"clientConfig": config, "conversionReviewVersions": ["v1"]});
    let patch = json!([
        {"op": "copy", "from": "/spec/versions/0", "path": "/spec/versions/1"},
        {"op": "replace", "path": "/spec/versions/1/name", "value": "v2"},
        {"op": "replace", "path": "/spec/versions/1/storage", "value": false},
        {
            "op": "add",
            "path": "/spec/conversion",
            "value": {"strategy": "Webhook", "webhook": webhook},
        },
    ]);
    plane.send("PATCH", CRD, &patch).await.unwrap();
    let reported = || async {
        let checks =
            health.request_text(http::Request::get("/readyz?verbose").body(Vec::new())?).await?;
        anyhow::ensure!(
            checks.contains("has the version v2, which has no conversion here"),
            "{checks}"
        );
        Ok(())
    };
    until("the version is reported", reported).await.unwrap();
}
