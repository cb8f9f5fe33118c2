//! Our own reviews and probes take no application down, and are never its load.

use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use evenkeel_e2e::cases::{Authority, Diagnosis};
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::programs::naive::acceptor;
use evenkeel_e2e::stage;
use evenkeel_e2e::stage::{Stage, TARGETS, VALIDATING};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_testkit::lab::{Cluster, ControlPlane, PATIENCE, Pod, until};
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;

use crate::bad_releases::{ALL, CHECKS};
use crate::monitor::Monitor;
use crate::probe::configuration;
use crate::{PROGRAM, evenkeel, installed};

const WORKLOADS: [(&str, &str); 8] = [
    ("", "pods"),
    ("", "replicationcontrollers"),
    ("apps", "deployments"),
    ("apps", "statefulsets"),
    ("apps", "daemonsets"),
    ("apps", "replicasets"),
    ("batch", "jobs"),
    ("batch", "cronjobs"),
];

/// The fragile application, as a process beside a sidecar.
struct Fragile {
    address: String,
    process: tokio::process::Child,
    log: Arc<Mutex<String>>,
}

/// A webhook in this process that allows everything, once it has shown each review to the test.
pub struct Listener {
    ca: Authority,
    address: SocketAddr,
}

impl Fragile {
    async fn start(stage: &Stage, address: &str, flags: &[&str]) -> Self {
        let mut command = stage.command(PROGRAM);
        command.args(["fragile", "--listen", address]).args(flags).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let address = lines.next_line().await.unwrap().unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                *written.lock().unwrap() += &(line + "\n");
            }
        });
        Self { address, process, log }
    }

    async fn behind_a_sidecar(&self, stage: &Stage) -> Pod {
        let sidecar = stage.sidecar(&ALL).args([format!("--upstream=http://{}", self.address)]);
        stage.pods.start(&sidecar, 1).await.unwrap().remove(0)
    }

    /// How many reviews it has had at paths that start with `path`, from this user agent.
    fn reviews(&self, path: &str, agent: &str) -> usize {
        let log = self.log.lock().unwrap();
        log.lines()
            .filter(|it| it.starts_with(&format!("POST {path}")) && it.ends_with(agent))
            .count()
    }

    #[track_caller]
    fn assert_running(&mut self) {
        assert!(self.process.try_wait().unwrap().is_none(), "{}", self.log.lock().unwrap());
    }
}

impl Listener {
    pub async fn start<F: Future<Output = ()> + Send>(
        show: impl Fn(String) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let ca = Authority::until(2100).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let tls = acceptor(ca.sound().unwrap().as_bytes()).unwrap();
        let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let show = show.clone();
            async move {
                let body = request.into_body().collect().await?.to_bytes();
                let mut review: Value = serde_json::from_slice(&body).unwrap_or_default();
                if review.is_object() {
                    show(String::from_utf8_lossy(&body).into()).await;
                    review["response"] = json!({"uid": review["request"]["uid"], "allowed": true});
                }
                let reply = http::Response::builder().header("content-type", "application/json");
                anyhow::Ok(reply.body(Full::new(bytes::Bytes::from(review.to_string())))?)
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (handshake, service) = (tls.accept(stream), service.clone());
                tokio::spawn(async move {
                    let stream = TokioIo::new(handshake.await?);
                    anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
                });
            }
        });
        Self { ca, address }
    }

    /// A webhook on the creation of a core resource.
    pub fn webhook(&self, name: &str, resource: &str) -> Value {
        let url = format!("https://{}/{name}", self.address);
        configuration(name, json!({"url": url, "caBundle": self.ca.bundle()}), resource)
    }
}

async fn doctor(cluster: &Cluster, flags: &[&str]) -> Diagnosis {
    let args = [&["doctor", "--observe=1ms"], flags].concat();
    Diagnosis::by(cluster.command(PROGRAM), &args).await.unwrap()
}

/// Adds a validator at `/RESOURCE` for each of these.
async fn add_validators(stage: &Stage, resources: &[(&str, &str)]) {
    let first = stage.get(VALIDATING).await.unwrap()["webhooks"][0].take();
    let add = |(group, resource): &(&str, &str)| {
        let mut entry = first.clone();
        entry["name"] = format!("{}.example.com", resource.replace('/', "-")).into();
        entry["clientConfig"]["service"]["path"] = format!("/{resource}").into();
        entry["namespaceSelector"] =
            json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
        entry["rules"] = json!([{
            "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": ["*"],
        }]);
        json!({"op": "add", "path": "/webhooks/-", "value": entry})
    };
    stage.send("PATCH", VALIDATING, &resources.iter().map(add).collect()).await.unwrap();
}

async fn await_a_widget(stage: &Stage) {
    let path = format!("{}?dryRun=All", widgets("v1alpha1"));
    let object = widget("v1alpha1", "real", json!({"size": 1}));
    until("the webhooks serve", || stage.send("POST", &path, &object)).await.unwrap();
}

#[tokio::test]
async fn an_application_that_trusts_its_input_outlives_the_sidecar_and_every_command() {
    let stage = installed(&["--no-guard"]).await;
    add_validators(&stage, &WORKLOADS).await;
    add_validators(&stage, &[("", "podtemplates"), ("", "pods/exec")]).await;
    _ = stage.kubectl(&["create", "serviceaccount", "default"]).await;
    let mut applications = Vec::new();
    for _ in 0..2 {
        let mut application = Fragile::start(&stage, "127.0.0.1:0", &[]).await;
        let pod = application.behind_a_sidecar(&stage).await;
        tokio::select! {
            ready = pod.ready() => ready.unwrap(),
            _ = application.process.wait() => application.assert_running(),
        }
        assert!(pod.log().contains("no canary is sent"), "{}", pod.log());
        applications.push(application);
    }
    await_a_widget(&stage).await;
    let paths = WORKLOADS.map(|(_, resource)| format!("/{resource} "));
    let paths = paths.iter().map(String::as_str).chain(["/mutate", "/validate", "/convert"]);
    let counts = |applications: &[Fragile]| {
        let each = applications.iter().flat_map(|application| {
            paths.clone().map(|path| application.reviews(path, "evenkeel-probe"))
        });
        Vec::from_iter(each)
    };
    let mut earlier = vec![0; 22];
    let mut await_more_reviews = async || {
        let have_risen = || async {
            let now = counts(&applications);
            ensure!(now.iter().zip(&earlier).all(|(now, before)| now > before), "{now:?}");
            Ok(now)
        };
        earlier = until("each path of each replica is reviewed", have_risen).await.unwrap();
    };
    await_more_reviews().await;

    let diagnosis = doctor(&stage, &[]).await;
    assert_eq!(diagnosis.code, 0, "{diagnosis}");
    assert!(diagnosis.to_string().contains("no valid object can be made up"), "{diagnosis}");
    await_more_reviews().await;
    let (code, probed) = evenkeel(&stage, &["probe", "--review"]).await;
    assert_eq!(code, 0, "{probed:#}");
    await_more_reviews().await;
    let _monitor = Monitor::of(&stage, stage.kubeconfig(), &["--review"]).await;
    await_more_reviews().await;
    applications.iter_mut().for_each(Fragile::assert_running);
    let real =
        |path: &str| applications.iter().map(|it| it.reviews(path, "admission")).sum::<usize>();
    assert!(WORKLOADS.iter().all(|(_, resource)| real(&format!("/{resource} ")) > 0));
}

#[tokio::test]
async fn the_first_sidecar_sends_the_pods_that_have_none_no_request_but_a_review() {
    let stage = installed(&["--no-guard"]).await;
    let issue = Layout::CertManager.issue().unwrap();
    for target in TARGETS {
        stage::set_bundles(&stage, target, &issue.bundle, "cainjector").await.unwrap();
    }
    let pem = stage.write_file("served.pem", issue.served.0 + &issue.served.1).unwrap();
    let bare = stage.template(&["fragile", "--serve"]).args([pem]);
    let old = stage.pods.start_ready(&bare, 2).await.unwrap();
    await_a_widget(&stage).await;

    let application = Fragile::start(&stage, "127.0.0.1:0", &[]).await;
    let first = application.behind_a_sidecar(&stage).await;
    first.ready().await.unwrap();
    // It asks its peers again and again as it drains.
    first.terminate();
    first.gone().await.unwrap();
    for pod in old {
        let log = pod.log();
        assert!(pod.is_running() && log.contains("connection") && !log.contains("GET"), "{log}");
    }
}

#[tokio::test]
async fn a_crd_that_the_api_server_is_too_busy_to_give_gets_its_canary_later() {
    let stage = installed(&["--no-guard"]).await;
    let object = |kind: &str, spec: Value| {
        let version = "flowcontrol.apiserver.k8s.io/v1";
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": "busy"}, "spec": spec})
    };
    let no_seats = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let rule = |subject: Value, verb: &str, group: &str| {
        let requests = json!({"verbs": [verb], "apiGroups": [group], "resources": ["*"], "clusterScope": true, "namespaces": ["*"]});
        json!({"subjects": [subject], "resourceRules": [requests]})
    };
    let account = json!({"namespace": "widgets", "name": "widget-operator"});
    let rules = [
        rule(
            json!({"kind": "ServiceAccount", "serviceAccount": account}),
            "get",
            "apiextensions.k8s.io",
        ),
        rule(json!({"kind": "User", "user": {"name": "hog"}}), "create", ""),
    ];
    let schema = json!({"matchingPrecedence": 2, "priorityLevelConfiguration": {"name": "busy"}, "rules": rules});
    let level = json!({"type": "Limited", "limited": no_seats});
    stage.apply(object("PriorityLevelConfiguration", level)).await.unwrap();
    stage.apply(object("FlowSchema", schema)).await.unwrap();
    stage.kubectl(&["wait", "flowschema/busy", "--for=condition=Dangling=False"]).await.unwrap();
    // A level with no seats still takes one request at a time. This one waits for a webhook.
    let (arrived, mut has_arrived) = tokio::sync::watch::channel(false);
    let listener = Listener::start(move |_| {
        arrived.send_replace(true);
        std::future::pending()
    })
    .await;
    let mut slow = listener.webhook("slow", "configmaps");
    slow["webhooks"][0]["timeoutSeconds"] = 30.into();
    stage.apply(slow).await.unwrap();
    stage
        .kubectl(&[
            "create",
            "clusterrolebinding",
            "hog",
            "--user=hog",
            "--clusterrole=cluster-admin",
        ])
        .await
        .unwrap();
    let cluster = Cluster::clone(&stage);
    let hog = tokio::spawn(async move {
        for _ in 0..100 {
            _ = cluster
                .kubectl(&["create", "configmap", "a", "--as=hog", "--dry-run=server"])
                .await;
        }
    });
    tokio::time::timeout(PATIENCE, has_arrived.wait_for(|it| *it)).await.unwrap().unwrap();

    let application = Fragile::start(&stage, "127.0.0.1:0", &[]).await;
    let sidecar = stage.sidecar(&["mutating/widget-operator"]);
    let sidecar = sidecar.args([format!("--upstream=http://{}", application.address)]);
    stage.pods.start_ready(&sidecar, 1).await.unwrap();
    assert_eq!(application.reviews("/mutate", "evenkeel-probe"), 0);
    hog.abort();
    stage.kubectl(&["delete", "flowschema/busy"]).await.unwrap();
    let is_tried = || async {
        ensure!(application.reviews("/mutate", "evenkeel-probe") > 0, "not yet");
        Ok(())
    };
    until("the application gets its canary", is_tried).await.unwrap();
}

#[tokio::test]
async fn a_canary_that_took_an_application_down_is_sent_by_no_replica_again() {
    let stage = installed(&["--no-guard"]).await;
    let mut first = Fragile::start(&stage, "127.0.0.1:0", &["--allergic"]).await;
    let pod = first.behind_a_sidecar(&stage).await;
    first.process.wait().await.unwrap();
    pod.shows(CHECKS, "[!]canary waived: an application went down after").await.unwrap();
    let mut restarted = Fragile::start(&stage, &first.address, &["--allergic"]).await;
    pod.ready().await.unwrap();

    let mut second = Fragile::start(&stage, "127.0.0.1:0", &["--allergic"]).await;
    let successor = second.behind_a_sidecar(&stage).await;
    successor.ready().await.unwrap();
    pod.terminate();
    pod.gone().await.unwrap();
    let mut third = Fragile::start(&stage, "127.0.0.1:0", &["--allergic"]).await;
    third.behind_a_sidecar(&stage).await.ready().await.unwrap();
    await_a_widget(&stage).await;
    [&mut restarted, &mut second, &mut third].into_iter().for_each(Fragile::assert_running);

    // Nor does a sidecar hand the doctor's dry run on to the next replica.
    let diagnosis = doctor(&stage, &[]).await;
    diagnosis.find("error bad-reply", &["went down after"]).unwrap();
    let running = [second, third].map(|mut it| it.process.try_wait().unwrap().is_none());
    assert_eq!(running.iter().filter(|is_running| **is_running).count(), 1);
}

#[tokio::test]
async fn a_release_that_its_canary_takes_down_stalls_behind_one_that_passed() {
    let stage = installed(&["--no-guard"]).await;
    let sound = Fragile::start(&stage, "127.0.0.1:0", &[]).await;
    sound.behind_a_sidecar(&stage).await.ready().await.unwrap();
    let mut broken = Fragile::start(&stage, "127.0.0.1:0", &["--allergic"]).await;
    let pod = broken.behind_a_sidecar(&stage).await;
    broken.process.wait().await.unwrap();
    pod.shows(CHECKS, "[!]canary").await.unwrap();
    let mut restarted = Fragile::start(&stage, &broken.address, &["--allergic"]).await;
    let checks = pod.shows(CHECKS, "serves meanwhile").await.unwrap();
    assert!(checks.contains("went down") && checks.ends_with("not ready\n"), "{checks}");
    restarted.assert_running();
}

#[tokio::test]
async fn a_command_that_takes_one_replica_down_spares_the_others_and_says_so() {
    let stage = installed(&["--no-guard"]).await;
    let issue = Layout::CertManager.issue().unwrap();
    for target in TARGETS {
        stage::set_bundles(&stage, target, &issue.bundle, "cainjector").await.unwrap();
    }
    let pem = stage.write_file("served.pem", issue.served.0 + &issue.served.1).unwrap();
    let allergic = stage.template(&["fragile", "--allergic", "--serve"]).args([pem]);
    stage.pods.start_ready(&allergic, 2).await.unwrap();
    let replace_the_one_lost = async |pods: Vec<Pod>| {
        let lost = Vec::from_iter(pods.iter().filter(|pod| pod.log().contains("uncaught")));
        assert_eq!(lost.len(), 1);
        lost[0].gone().await.unwrap();
        stage.pods.start_ready(&allergic, 1).await.unwrap();
        await_a_widget(&stage).await;
    };
    await_a_widget(&stage).await;

    let pods = stage.pods.pods();
    let diagnosis = doctor(&stage, &[]).await;
    let finding = diagnosis.find("error bad-reply", &["went down after a dry run"]).unwrap();
    assert!(!finding.to_string().contains("Ignore"), "{finding}");
    replace_the_one_lost(pods).await;

    let pods = stage.pods.pods();
    let (code, probed) = evenkeel(&stage, &["probe", "--review", "--wait=1m"]).await;
    assert!(code == 1 && probed.to_string().contains("went down after a review"), "{probed:#}");
    replace_the_one_lost(pods).await;

    // The answer to a dry run shows nothing of a webhook that fails open.
    let open = json!([{"op": "add", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]);
    stage.send("PATCH", TARGETS[0], &open).await.unwrap();
    stage.send("DELETE", VALIDATING, &json!({})).await.unwrap();
    await_a_widget(&stage).await;
    let pods = stage.pods.pods();
    let flags = ["--review", "mutating/widget-operator"];
    let monitor = Monitor::of(&stage, stage.kubeconfig(), &flags).await;
    monitor.shows("evenkeel_monitor_blind_spots 1").await;
    replace_the_one_lost(pods).await;
    let pods = stage.pods.pods();
    let more_rounds = || async {
        ensure!(pods.iter().all(|pod| pod.log().matches("connection\n").count() > 12));
        Ok(())
    };
    until("the monitor has probed both again and again", more_rounds).await.unwrap();
    assert!(pods.len() == 2 && pods.iter().all(Pod::is_running));
}

#[tokio::test]
async fn the_doctor_is_not_the_load_on_one_busy_pod_with_many_webhooks() {
    let plane = ControlPlane::start().await.unwrap();
    let one_thread = Arc::new(tokio::sync::Mutex::new(()));
    let [in_hand, peak] = [0, 0].map(|count| Arc::new(AtomicUsize::new(count)));
    let most = peak.clone();
    let listener = Listener::start(move |_| {
        let (one_thread, in_hand, most) = (one_thread.clone(), in_hand.clone(), most.clone());
        async move {
            most.fetch_max(in_hand.fetch_add(1, SeqCst) + 1, SeqCst);
            let _working = one_thread.lock().await;
            tokio::time::sleep(Duration::from_millis(100)).await;
            in_hand.fetch_sub(1, SeqCst);
        }
    })
    .await;
    let entries = (0..48).map(|index| {
        let mut entry = listener.webhook(&format!("n{index}"), "configmaps")["webhooks"][0].take();
        entry["objectSelector"] = json!({"matchLabels": {"team": format!("n{index}")}});
        entry["timeoutSeconds"] = 4.into();
        entry
    });
    let mut many = listener.webhook("many", "configmaps");
    many["webhooks"] = entries.collect();
    plane.apply(many).await.unwrap();

    let diagnosis = doctor(&plane, &[]).await;
    assert_eq!(diagnosis.code, 0, "{diagnosis}");
    assert!((1..=6).contains(&peak.load(SeqCst)), "it had {peak:?} calls at once");
}
