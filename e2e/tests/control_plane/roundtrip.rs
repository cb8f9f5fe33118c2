//! `evenkeel roundtrip`, and the check with which `migrate` starts.

use std::net::SocketAddr;

use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::{generated, peer};
use evenkeel_testkit::lab::{Cluster, ControlPlane, until};
use serde_json::{Value, json};

use crate::planted::{self, FAULTS};
use crate::{PROGRAM, evenkeel, installed, objects, serving};

const TARGET: &str = "crd/parts.example.com";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/parts.example.com";

fn crd() -> Value {
    objects(include_str!("parts.yaml")).remove(0)
}

fn parts(version: &str) -> String {
    format!("/apis/example.com/{version}/namespaces/default/parts")
}

/// A cluster that has Parts, and the server that converts them.
struct Bench {
    plane: ControlPlane,
    authority: Authority,
    server: SocketAddr,
}

impl Bench {
    async fn start() -> Self {
        let (plane, authority) =
            (ControlPlane::start().await.unwrap(), Authority::until(2100).unwrap());
        let server = planted::start(&authority.sound().unwrap(), None).await;
        plane.apply(crd()).await.unwrap();
        let bench = Self { plane, authority, server };
        bench.convert_at("/sound").await;
        bench
    }

    async fn convert_at(&self, path: &str) {
        self.convert_with(json!({"url": format!("https://{}{path}", self.server)})).await;
    }

    async fn convert_with(&self, mut config: Value) {
        config["caBundle"] = self.authority.bundle().into();
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": config});
        let conversion = json!({"strategy": "Webhook", "webhook": webhook});
        let patch = json!([{"op": "add", "path": "/spec/conversion", "value": conversion}]);
        self.plane.send("PATCH", CRD, &patch).await.unwrap();
    }

    async fn set_version(&self, edits: &[(usize, &str, bool)]) {
        let edit = |(at, field, value): &(usize, &str, bool)| json!({"op": "add", "path": format!("/spec/versions/{at}/{field}"), "value": value});
        self.plane.send("PATCH", CRD, &edits.iter().map(edit).collect()).await.unwrap();
    }

    async fn store(&self, name: &str, spec: Value) {
        let part = json!({"apiVersion": "example.com/v1", "kind": "Part", "metadata": {"name": name}, "spec": spec});
        let path = parts("v1");
        until("it is stored", || self.plane.send("POST", &path, &part)).await.unwrap();
    }

    async fn roundtrip(&self, flags: &[&str]) -> (i32, Value) {
        evenkeel(&self.plane, &[&["roundtrip", TARGET, "--seed=7"], flags].concat()).await
    }
}

fn finding<'a>(report: &'a Value, kind: &str, path: &str) -> &'a Value {
    let findings = report["findings"].as_array().into_iter().flatten();
    let found = findings.into_iter().find(|it| it["kind"] == kind && it["path"] == path);
    found.unwrap_or_else(|| panic!("nothing is {kind} at {path:?}: {report:#}"))
}

async fn assert_sound(cluster: &Cluster, target: &str, count: usize) {
    let (code, report) = evenkeel(
        cluster,
        &["roundtrip", target, "--direct", "--seed=1", &format!("--count={count}")],
    )
    .await;
    assert_eq!((code, &report["generated"]), (0, &json!(2 * count)), "{report:#}");
}

#[tokio::test]
async fn it_finds_each_planted_fault_with_its_path_and_a_small_object_that_could_be_stored() {
    let bench = Bench::start().await;
    let (code, report) = bench.roundtrip(&["--count=200"]).await;
    assert_eq!((code, &report["findings"]), (0, &json!([])), "{report:#}");
    let missed =
        Vec::from_iter(report["notGenerated"].as_array().unwrap().iter().map(|it| &it["path"]));
    assert_eq!(missed, ["spec.never", "spec.never"]);

    let mut smallest = Vec::new();
    for (fault, kind, path) in FAULTS {
        println!("{fault}");
        bench.convert_at(fault).await;
        let (code, report) = bench.roundtrip(&["--count=100"]).await;
        let found = finding(&report, kind, path);
        assert_eq!((code, &found["seed"]), (1, &json!(7)));
        if fault == "/reverses-a-batch" {
            assert_eq!(found["object"], Value::Null, "no one object shows it");
            continue;
        }
        // The size, the default, and at most the field that is to blame.
        assert!(found["object"]["spec"].as_object().unwrap().len() <= 3, "{found:#}");
        smallest.push(found.clone());
    }
    bench.convert_at("/sound").await;
    for found in smallest {
        let path = parts(found["from"].as_str().unwrap()) + "?dryRun=All";
        until("it is accepted", || bench.plane.send("POST", &path, &found["object"]))
            .await
            .unwrap();
    }
    assert_eq!(bench.plane.get(&(parts("v1") + "?limit=1")).await.unwrap()["items"], json!([]));
}

#[tokio::test]
async fn it_names_real_objects_without_their_values_and_compares_replicas() {
    let bench = Bench::start().await;
    bench.store("real", json!({"size": 1, "title": "Hush-Hush", "color": "green"})).await;
    for (fault, kind, path) in
        [("/folds-case", "changed", "spec.title"), ("/refuses-green", "failed", "spec.color")]
    {
        bench.convert_at(fault).await;
        let (code, report) = bench.roundtrip(&["--count=0"]).await;
        assert_eq!(
            (code, &finding(&report, kind, path)["realObjects"]),
            (1, &json!(["default/real"]))
        );
        assert!(!report.to_string().to_lowercase().contains("hush"), "{report:#}");
        let (code, report) = bench.roundtrip(&["--count=0", "--waive", path]).await;
        assert_eq!((code, &finding(&report, kind, path)["waived"]), (0, &json!(true)));
    }
    let ca = bench.plane.write_file("ca.pem", bench.authority.pem()).unwrap();
    let url = format!("--url=https://{}/folds-case", bench.server);
    let (_, report) = bench
        .roundtrip(&["--count=0", "--show-values", &url, "--ca-file", ca.to_str().unwrap()])
        .await;
    assert_eq!(finding(&report, "changed", "spec.title")["object"]["spec"]["title"], "Hush-Hush");

    let pem = bench.authority.sound().unwrap();
    let mut yaml = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: hooks}}\n---\n\
        {apiVersion: v1, kind: Service, metadata: {name: parts, namespace: hooks}, spec: {ports: [{port: 443}]}}"
        .to_owned();
    for (name, path) in [("new", "/sound"), ("old", "/drops-a-field")] {
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": name, "namespace": "hooks", "labels": {"kubernetes.io/service-name": "parts"}},
            "addressType": "FQDN",
            "ports": [{"name": "", "port": planted::start(&pem, Some(path)).await.port()}],
            "endpoints": [{"addresses": ["127.0.0.1"], "targetRef": {"kind": "Pod", "name": name}}],
        });
        yaml += &format!("\n---\n{slice}");
    }
    bench.plane.apply(yaml).await.unwrap();
    bench.convert_with(json!({"service": {"namespace": "hooks", "name": "parts"}})).await;
    let (code, report) = bench.roundtrip(&["--count=20", "--direct"]).await;
    let message = finding(&report, "replicas-disagree", "spec.title")["message"].to_string();
    assert!(code == 1 && message.contains("new") && message.contains("old"), "{message}");
}

#[tokio::test]
async fn migrate_changes_nothing_while_a_real_object_would_be_damaged() {
    let bench = Bench::start().await;
    bench.store("plain", json!({"size": 1})).await;
    bench.store("titled", json!({"size": 2, "title": "Hush-Hush"})).await;
    bench.convert_at("/uses-a-pruned-field").await;
    bench.set_version(&[(0, "storage", false), (1, "storage", true)]).await;
    let list = async || bench.plane.get(&(parts("v1") + "?limit=9")).await.unwrap()["items"].take();
    let before = list().await;

    let (code, report) = bench.roundtrip(&["--count=0"]).await;
    assert_eq!(
        (code, &finding(&report, "lost", "spec.title")["realObjects"]),
        (1, &json!(["default/titled"]))
    );

    let (code, report) = evenkeel(&bench.plane, &["migrate", TARGET, "--yes"]).await;
    let loss =
        json!({"object": "default/titled", "cause": "it would lose or change spec.title of v1"});
    assert_eq!((code, &report["check"]["losses"]["first"]), (1, &json!([loss])), "{report:#}");
    assert_eq!(list().await, before);

    let (code, report) =
        evenkeel(&bench.plane, &["migrate", TARGET, "--yes", "--waive=spec.title"]).await;
    assert_eq!(code, 0, "{report:#}");
    assert_eq!(list().await[1]["spec"], json!({"size": 2, "grade": "plain"}));
}

#[tokio::test]
async fn the_api_server_takes_generated_objects_as_they_are() {
    let plane = ControlPlane::start().await.unwrap();
    let judged = generated::judge(&plane, crd(), 100).await.unwrap();
    assert_eq!(Vec::from_iter(judged.iter().map(|version| &version.faults[..])), [[""; 0]; 2]);

    // Only the API server can evaluate this rule, so the judge has something to refuse.
    let mut strict = crd();
    strict["spec"]["group"] = "example.org".into();
    let schema = &mut strict["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["spec"]["x-kubernetes-validations"] =
        json!([{"rule": "isURL(self.grade)"}]);
    assert_eq!(generated::judge(&plane, strict, 5).await.unwrap()[0].faults.len(), 5);
}

#[tokio::test]
async fn the_example_is_sound_over_ten_thousand_objects() {
    let stage = serving().await;
    assert_sound(&stage, "crd/widgets.example.com", 5000).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_controller_runtime_webhook_is_sound_over_ten_thousand_objects() {
    let (program, stage) =
        (peer::build(PROGRAM.as_ref()).await.unwrap(), installed(&peer::AS_VARIANT).await);
    let (peer, _volume) = peer::template(&stage, &program).await.unwrap();
    stage.serve(&peer, 1).await.unwrap();
    assert_sound(&stage, "crd/widgets.example.com", 5000).await;
}

/// Runs `migrate` until the API server has seen the last change to the CRD, and it says `words`.
async fn migrate_says(bench: &Bench, code: i32, words: &str) {
    let says = || async {
        let (actual, said) = evenkeel(&bench.plane, &["migrate", TARGET]).await;
        anyhow::ensure!(actual == code && said.to_string().contains(words), "{actual}: {said}");
        Ok(())
    };
    until(words, says).await.unwrap();
}

#[tokio::test]
async fn what_cannot_be_checked_or_converted_is_never_called_sound() {
    let bench = Bench::start().await;
    bench.store("real", json!({"size": 1, "color": "green", "tags": ["a,b"]})).await;
    bench.set_version(&[(0, "storage", false), (1, "storage", true)]).await;
    bench.convert_at("/invents").await;
    migrate_says(&bench, 2, "In 1 object, spec.title will gain a value").await;
    bench.convert_at("/joins-and-splits").await;
    migrate_says(&bench, 1, "it would lose or change spec.tags").await;
    bench.convert_at("/refuses-green").await;
    migrate_says(&bench, 1, "no green").await;
    let (code, report) = bench.roundtrip(&["--count=0", "--waive=spec.color"]).await;
    assert_eq!((code, &finding(&report, "failed", "")["via"]), (1, &json!("v2")));
    assert!(!report.to_string().contains("no green"), "{report:#}");

    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    bench.convert_with(json!({"url": format!("https://{}", closed.local_addr().unwrap())})).await;
    migrate_says(&bench, 2, "run evenkeel doctor").await;

    bench.convert_at("/drops-a-field").await;
    bench.set_version(&[(0, "served", false)]).await;
    migrate_says(&bench, 2, "serve it again first").await;
    finding(&bench.roundtrip(&["--count=20"]).await.1, "lost", "spec.title");
    assert_eq!(evenkeel(&bench.plane, &["migrate", TARGET, "--unchecked", "--yes"]).await.0, 0);
}

#[tokio::test]
async fn what_loses_a_value_comes_first_and_the_rest_is_folded() {
    let bench = Bench::start().await;
    bench.convert_at("/is-typed-in-go").await;
    let run = async |flags: &[&str]| {
        let mut command = bench.plane.command(PROGRAM);
        command.args(["evenkeel", "roundtrip", TARGET, "--seed=7", "--count=60"]).args(flags);
        String::from_utf8(command.output().await.unwrap().stdout).unwrap()
    };
    let (short, whole) = (run(&[]).await, run(&["--all"]).await);
    assert!(short.starts_with("lost spec.serial, from v1 through v2"), "{short}");
    let minor = Vec::from_iter(short.lines().filter(|line| line.starts_with("minor")));
    assert_eq!(minor.len(), 3, "{short}");
    for words in ["filled in by the webhook", "whose {} comes back as absent", "with no schema"] {
        assert!(minor.iter().any(|line| line.contains(words)), "{short}");
    }
    assert!(short.contains("2 faults and ") && short.matches("  object: ").count() == 2, "{short}");
    assert!(whole.contains("added spec.title"), "{whole}");
}

#[tokio::test]
#[ignore = "needs script, for a terminal"]
async fn it_shows_progress_before_the_first_batch_has_come_back() {
    let bench = Bench::start().await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let line = format!(
        "{PROGRAM} evenkeel roundtrip {TARGET} --url=https://{}",
        silent.local_addr().unwrap()
    );
    let mut script = bench.plane.command("/usr/bin/script");
    let shown =
        script.args(["--quiet", "--command", &line, "/dev/null"]).output().await.unwrap().stdout;
    let shown = String::from_utf8_lossy(&shown);
    assert!(shown.contains("reaching the webhook"), "{shown}");
}
