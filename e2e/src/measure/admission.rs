//! What `ls` and `audit` take on a large cluster.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_objects::items;
use evenkeel_testkit::lab::{Cluster, ControlPlane};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::median::median;
use super::usage::{Usage, usage_until_exit};
use crate::scripted::{Call, Scripted, add, allow, patch};

const WEBHOOKS: usize = 200;
const PODS_EACH: usize = 10;

pub(super) async fn ls(program: &Path) -> Result<()> {
    let cluster = ControlPlane::start().await?;
    let mut servers = Vec::new();
    let mut entries = Vec::new();
    for index in 0..WEBHOOKS {
        let server = Scripted::start(|_| allow()).await?;
        let name = format!("w{index}");
        let service = json!({"url": null, "service": {"namespace": "hooks", "name": name}});
        let more = json!({"clientConfig": service, "failurePolicy": "Ignore", "timeoutSeconds": 1});
        entries.push(server.webhook(&name, &["configmaps"], more));
        servers.push(server);
    }
    cluster.kubectl(&["create", "namespace", "hooks"]).await?;
    for (index, server) in servers.iter().enumerate() {
        add_backend(&cluster, &format!("w{index}"), server.address.port()).await?;
    }
    let (few, _) = median_of(&cluster, program, &["ls"]).await?;
    servers[0].register(&cluster, "Validating", "many", entries).await?;
    // So that each has its series in the API server's metrics.
    cluster.kubectl(&["create", "configmap", "a"]).await?;
    let (many, listing) = median_of(&cluster, program, &["ls"]).await?;
    let is_whole = |row: &&Value| {
        row["certificateExpires"].is_string()
            && row["evenkeel"]["mode"] == "no"
            && row["traffic"]["calls"] == 1
    };
    ensure!(items(&listing["rows"]).iter().filter(is_whole).count() == WEBHOOKS, "{listing}");
    println!("No webhook: {:.2?}, in {} MiB", few.time, few.peak >> 20);
    let ratio = many.time.div_duration_f64(few.time);
    println!(
        "{WEBHOOKS}: {:.2?}, or {ratio:.1} times as long, in {} MiB",
        many.time,
        many.peak >> 20
    );

    // It takes connections into its backlog, and never answers one.
    let hanging = TcpListener::bind("127.0.0.1:0").await?;
    let port =
        json!([{"op": "replace", "path": "/ports/0/port", "value": hanging.local_addr()?.port()}]);
    for index in 0..WEBHOOKS / 10 {
        cluster.send("PATCH", &format!("{SLICES}/w{index}"), &port).await?;
    }
    let (slow, _) = median_of(&cluster, program, &["ls"]).await?;
    println!("With {} of them hanging: {:.2?}", WEBHOOKS / 10, slow.time);
    Ok(())
}

const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/hooks/endpointslices";

/// A Service, its pod, and an endpoint on loopback.
async fn add_backend(cluster: &Cluster, name: &str, port: u16) -> Result<()> {
    let labels = json!({"app": name, "kubernetes.io/service-name": name});
    let metadata = json!({"name": name, "labels": labels});
    let service = json!({
        "metadata": metadata,
        "spec": {"clusterIP": "None", "selector": {"app": name}, "ports": [{"port": 443}]},
    });
    cluster.send("POST", "/api/v1/namespaces/hooks/services", &service).await?;
    cluster
        .send(
            "POST",
            "/api/v1/namespaces/hooks/pods",
            &json!({"metadata": metadata, "spec": pod_spec()}),
        )
        .await?;
    let slice = json!({
        "metadata": metadata,
        "addressType": "FQDN",
        "ports": [{"port": port}],
        "endpoints": [{"addresses": ["127.0.0.1"]}],
    });
    cluster.send("POST", SLICES, &slice).await.map(drop)
}

pub(super) async fn audit(program: &Path) -> Result<()> {
    let cluster = ControlPlane::start().await?;
    let injects = |call: &Call| {
        patch(call, |pod| {
            add(&mut pod["spec"]["containers"], json!({"name": "proxy", "image": "proxy:1"}))
        })
    };
    let server = Scripted::start(injects).await?;
    let not_missed = json!({"matchExpressions": [{"key": "missed", "operator": "DoesNotExist"}]});
    let injector = server.webhook(
        "inject",
        &["pods"],
        json!({"objectSelector": not_missed, "failurePolicy": "Ignore"}),
    );
    server.register(&cluster, "Mutating", "inject", vec![injector]).await?;
    let mut times = Vec::<[Duration; 2]>::new();
    for (known, owners) in [(0, 100), (100, 1000)] {
        let made = futures::stream::iter(known..owners).map(|index| add_owner(&cluster, index));
        made.buffer_unordered(8).try_collect::<()>().await?;
        let (unlimited, report) = median_of(&cluster, program, &["audit", "--rate=1000"]).await?;
        ensure!(
            report["podsChecked"] == owners * PODS_EACH
                && items(&report["incomplete"]).len() == owners / 10,
            "{report}"
        );
        let (limited, _) = run(&cluster, program, &["audit"]).await?;
        server.take_calls();
        println!(
            "{} pods of {owners} owners: {:.1?} in {} MiB, and with --rate=1000 {:.1?} in {} MiB",
            owners * PODS_EACH,
            limited.time,
            limited.peak >> 20,
            unlimited.time,
            unlimited.peak >> 20
        );
        times.push([limited.time, unlimited.time]);
    }
    let [limited, unlimited] = [0, 1].map(|at| times[1][at].div_duration_f64(times[0][at]));
    println!(
        "Ten times the owners take {limited:.1} times as long, and with --rate=1000 {unlimited:.1} times"
    );
    Ok(())
}

/// A ReplicaSet and its pods. In every tenth, one pod has slipped past the injector.
async fn add_owner(cluster: &Cluster, index: usize) -> Result<()> {
    let name = format!("owner-{index}");
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec()});
    let owner = json!({
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    });
    let owner =
        cluster.send("POST", "/apis/apps/v1/namespaces/default/replicasets", &owner).await?;
    let reference = json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": name,
        "uid": owner["metadata"]["uid"],
        "controller": true,
    });
    for ordinal in 0..PODS_EACH {
        let mut pod = template.clone();
        pod["metadata"]["name"] = format!("{name}-{ordinal}").into();
        pod["metadata"]["ownerReferences"] = json!([reference]);
        if ordinal == 0 && index.is_multiple_of(10) {
            pod["metadata"]["labels"]["missed"] = "yes".into();
        }
        cluster.send("POST", "/api/v1/namespaces/default/pods", &pod).await?;
    }
    Ok(())
}

fn pod_spec() -> Value {
    let env = Value::from_iter(
        (0..20).map(|at| json!({"name": format!("SETTING_{at}"), "value": "x".repeat(40)})),
    );
    let volumes =
        Value::from_iter((0..3).map(|at| json!({"name": format!("volume-{at}"), "emptyDir": {}})));
    json!({"containers": [{"name": "app", "image": "app:1", "env": env}], "volumes": volumes})
}

/// The run with the median time of three, with the most memory of any.
async fn median_of(cluster: &Cluster, program: &Path, args: &[&str]) -> Result<(Usage, Value)> {
    let (mut usage, printed) = run(cluster, program, args).await?;
    let mut times = vec![usage.time];
    for _ in 0..2 {
        let (another, _) = run(cluster, program, args).await?;
        times.push(another.time);
        usage.peak = usage.peak.max(another.peak);
    }
    Ok((Usage { time: median(&mut times), ..usage }, printed))
}

async fn run(cluster: &Cluster, program: &Path, args: &[&str]) -> Result<(Usage, Value)> {
    let mut command = cluster.command(program);
    command.arg("evenkeel").args(args).args(["-o", "json"]);
    // Each audit has something to find.
    let usage = usage_until_exit(&mut command, (args[0] == "audit").into()).await?;
    let printed = serde_json::from_slice(&usage.output)?;
    Ok((usage, printed))
}
