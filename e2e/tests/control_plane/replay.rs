//! `explain`'s replay, against what the API server itself sends and logs.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_e2e::scripted::{Call, Scripted, add, allow, deny, patch};
use evenkeel_objects::{items, text};
use evenkeel_testkit::lab::{ControlPlane, until};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{evenkeel, objects};

const OBJECTS: usize = 200;
const KINDS: [&str; 4] = ["pods", "deployments", "configmaps", "crates"];

const SURROUNDINGS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: meshed, labels: {mesh: 'on'}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: limited}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: cpu, namespace: limited},
 spec: {limits: [{type: Container, default: {cpu: 500m}}]}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: crates.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Crate, plural: crates}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {size: {type: integer, default: 3}, wood: {type: string}}}
";

/// Each depends on what came before it, so that a wrong order or a missed turn shows.
fn chain(call: &Call) -> Value {
    let object = &call.request["object"];
    let labels = &object["metadata"]["labels"];
    match call.webhook.as_str() {
        "count" => patch(call, |it| {
            let count = labels.as_object().map_or(0, |it| it.len())
                + items(&it["spec"]["containers"]).len();
            it["metadata"]["annotations"]["count"] = count.to_string().into();
        }),
        "tier" if labels["tier"].is_null() => {
            patch(call, |it| it["metadata"]["labels"]["tier"] = "gold".into())
        }
        "proxy" => patch(call, |it| {
            add(&mut it["spec"]["containers"], json!({"name": "proxy", "image": "proxy"}))
        }),
        "gold" => patch(call, |it| {
            it["metadata"]["annotations"]["gold"] = labels["team"].to_string().into()
        }),
        "pull" => patch(call, |it| {
            for container in it["spec"]["containers"].as_array_mut().unwrap() {
                container["imagePullPolicy"] = "Always".into();
            }
        }),
        "resize" => patch(call, |it| it["spec"]["size"] = 3.into()),
        "untag" => patch(call, |it| {
            _ = it["metadata"]["labels"].as_object_mut().map(|it| it.remove("draft"))
        }),
        "flaky" => Value::Null,
        "picky" if labels["team"] == "c" && labels["draft"].is_string() => {
            deny("no drafts of team c")
        }
        "strict" if labels["team"].is_null() && labels["tier"] == "gold" => {
            deny("gold needs a team")
        }
        "warns" => json!({"allowed": true, "warnings": ["mind the gap"]}),
        _ => allow(),
    }
}

async fn register_chain(cluster: &ControlPlane, server: &Scripted) {
    let again = || json!({"reinvocationPolicy": "IfNeeded"});
    let labelled = |labels| json!({"objectSelector": {"matchLabels": labels}});
    let when =
        |expression| json!({"matchConditions": [{"name": "when", "expression": expression}]});
    let meshed = || json!({"namespaceSelector": {"matchLabels": {"mesh": "on"}}});
    // The later name is registered first, since it is the names that decide the order.
    let later = vec![
        server.webhook("proxy", &["pods"], meshed()),
        server.webhook("gold", &KINDS, labelled(json!({"tier": "gold"}))),
        server.webhook("flaky", &["configmaps"], json!({"failurePolicy": "Ignore"})),
        server.webhook("picky", &KINDS, json!({})),
        server.webhook(
            "untag",
            &KINDS,
            when("has(object.metadata.annotations.gold) || request.namespace == 'limited'"),
        ),
    ];
    server.register(cluster, "Mutating", "b", later).await.unwrap();
    let earlier = vec![
        server.webhook("count", &KINDS, again()),
        server.webhook("pull", &["pods"], again()),
        server.webhook("resize", &["crates"], again()),
        server.webhook("tier", &KINDS, when("object.metadata.?labels.team.orValue('') != 'b'")),
    ];
    server.register(cluster, "Mutating", "a", earlier).await.unwrap();
    let validators = vec![
        server.webhook("strict", &KINDS, meshed()),
        server.webhook("warns", &["pods"], json!({})),
        server.webhook("golden", &KINDS, labelled(json!({"tier": "gold"}))),
        server.webhook("counted", &KINDS, when("object.metadata.annotations.count == '2'")),
        server.webhook("admins", &["crates"], when("'system:masters' in request.userInfo.groups")),
    ];
    server.register(cluster, "Validating", "c", validators).await.unwrap();
}

/// An object, and where it is created.
fn seeded(rng: &mut Rng, name: &str) -> (String, Value) {
    let namespace = rng.choice(["default", "meshed", "limited"]).unwrap();
    let mut metadata = json!({"name": name, "namespace": namespace});
    for (key, values) in
        [("team", &["a", "b", "c"][..]), ("tier", &["gold", "iron"]), ("draft", &["yes"])]
    {
        if rng.u8(..3) > 0 {
            metadata["labels"][key] = (*rng.choice(values).unwrap()).into();
        }
    }
    let pod = json!({"containers": [{"name": "app", "image": rng.choice(["app", "app:1"])}]});
    let template = json!({"metadata": {"labels": {"a": "a"}}, "spec": pod});
    let (root, kind, spec) = match rng.u8(..6) {
        0..3 => ("/api/v1", "Pod", pod),
        3 => (
            "/apis/apps/v1",
            "Deployment",
            json!({"selector": {"matchLabels": {"a": "a"}}, "template": template}),
        ),
        4 => {
            ("/apis/example.com/v1", "Crate", rng.choice([json!({}), json!({"size": 9})]).unwrap())
        }
        _ => ("/api/v1", "ConfigMap", Value::Null),
    };
    let api_version = root.trim_start_matches("/apis/").trim_start_matches("/api/");
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    if !spec.is_null() {
        object["spec"] = spec;
    }
    (format!("{root}/namespaces/{namespace}/{}s", kind.to_lowercase()), object)
}

/// A mutator's turn: its round, its name, and the new values that it gave, by the fields' last names.
type Turn = (bool, String, BTreeSet<String>);

fn leaves(key: &str, value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(key, it)| leaves(key, it, found)),
        leaf => _ = found.insert(format!("{key}={leaf}")),
    }
}

fn logged_turns(event: &Value) -> Vec<Turn> {
    let mut turns = BTreeMap::new();
    for (key, note) in event["annotations"].as_object().unwrap() {
        let Some(place) = key.strip_prefix("mutation.webhook.admission.k8s.io/round_") else {
            continue;
        };
        let (round, index) = place.split_once("_index_").unwrap();
        let note: Value = text(note).parse().unwrap();
        let patch = text(&event["annotations"][key.replace("mutation.", "patch.")])
            .parse::<Value>()
            .unwrap_or_default();
        let mut changed = BTreeSet::new();
        for step in items(&patch["patch"]) {
            leaves(text(&step["path"]).rsplit('/').next().unwrap(), &step["value"], &mut changed);
        }
        assert_eq!(note["mutated"], !changed.is_empty(), "{event}");
        let is_again = round == "1";
        turns.insert(
            (is_again, index.parse::<u32>().unwrap()),
            (is_again, text(&note["webhook"]).to_owned(), changed),
        );
    }
    turns.into_values().collect()
}

fn explained_turns(write: &Value) -> Vec<Turn> {
    let was_called = |step: &&Value| {
        step["type"] == "mutating" && !["skipped", "not-reached"].contains(&text(&step["outcome"]))
    };
    let turn = |step: &Value| {
        let mut changed = BTreeSet::new();
        for change in items(&step["changes"]) {
            leaves(
                text(&change["path"]).rsplit('.').next().unwrap(),
                &change["after"],
                &mut changed,
            );
        }
        (step["reinvoked"] == true, text(&step["name"]).to_owned(), changed)
    };
    items(&write["steps"]).iter().filter(was_called).map(turn).collect()
}

#[tokio::test]
async fn it_agrees_with_the_audit_log_on_who_changed_what() {
    let folder = tempfile::tempdir().unwrap();
    let [policy, log] = ["policy.yaml", "audit.log"].map(|name| folder.path().join(name));
    let rules = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\n\
                 rules: [{level: Request, verbs: [create]}]";
    std::fs::write(&policy, rules).unwrap();
    let flags = [
        format!("--audit-policy-file={}", policy.display()),
        format!("--audit-log-path={}", log.display()),
    ];
    let cluster = ControlPlane::start_with_flags(&[&flags[0], &flags[1]]).await.unwrap();
    cluster.apply(SURROUNDINGS).await.unwrap();
    let server = Scripted::start(chain).await.unwrap();
    register_chain(&cluster, &server).await;
    until("crates are served", || cluster.get("/apis/example.com/v1/crates")).await.unwrap();

    let mut rng = Rng::with_seed(33);
    let seeded = Vec::from_iter((0..OBJECTS).map(|index| seeded(&mut rng, &format!("o{index}"))));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(seeded.iter().map(|it| &it.1))});
    let file = cluster.write_file("seeded.json", list.to_string()).unwrap();
    let (code, report) = evenkeel(&cluster, &["explain", file.to_str().unwrap()]).await;
    assert_eq!((code, &report["notSeen"]), (1, &json!([])), "{report}");
    let writes = Vec::from_iter(items(&report["writes"]).iter().filter(|it| it["podOf"].is_null()));
    assert_eq!(writes.len(), OBJECTS);

    // The judge is the log of real writes, and not of explain's own dry runs.
    let mut tally = BTreeMap::<String, usize>::new();
    for ((path, object), write) in seeded.iter().zip(&writes) {
        let is_stored = cluster.send("POST", path, object).await.is_ok();
        assert_eq!(write["verdict"], if is_stored { "admitted" } else { "refused" }, "{write:#}");
        assert!(write["disagreement"].is_null(), "{write:#}");
        let has_validated =
            |step: &&Value| step["type"] == "validating" && step["seconds"].is_number();
        let mut calls = server.take_calls();
        calls.retain(|call| call.request["name"] == object["metadata"]["name"]);
        let called = BTreeSet::from_iter(calls.into_iter().map(|it| it.webhook + ".example.com"));
        for step in items(&write["steps"]) {
            // After one has denied, the API server does not wait for the others.
            if step["type"] == "validating" && is_stored && step["name"] != "sentinel.example.com" {
                assert_eq!(called.contains(text(&step["name"])), has_validated(&step), "{write:#}");
            }
            let again = if step["reinvoked"] == true { " again" } else { "" };
            *tally
                .entry(format!("{} {}{again}", text(&step["type"]), text(&step["outcome"])))
                .or_default() += 1;
        }
    }
    let read_log = || async {
        let lines = std::fs::read_to_string(&log)?;
        let events = lines.lines().filter_map(|line| line.parse::<Value>().ok());
        let real = events.filter(|it| !text(&it["requestURI"]).contains("dryRun"));
        let by_name =
            BTreeMap::from_iter(real.map(|it| (text(&it["objectRef"]["name"]).to_owned(), it)));
        anyhow::ensure!((0..OBJECTS).all(|index| by_name.contains_key(&format!("o{index}"))));
        Ok(by_name)
    };
    let events = until("every write is logged", read_log).await.unwrap();
    for (index, write) in writes.iter().enumerate() {
        assert_eq!(
            explained_turns(write),
            logged_turns(&events[&format!("o{index}")]),
            "{write:#}"
        );
    }
    println!("{tally:#?}");
    for seen in [
        "mutating changed again",
        "mutating allowed again",
        "mutating denied",
        "mutating failed-open",
        "validating denied",
    ] {
        assert!(tally.get(seen) > Some(&3), "too few steps are {seen} to show much: {tally:?}");
    }
}

const POD: &str = "{hostNetwork: true, restartPolicy: Always, serviceAccountName: a,
  initContainers: [{name: i, image: 'example.com:5000/i', resources: {limits: {cpu: '1'}}}],
  containers: [{name: a, image: 'a:1', ports: [{containerPort: 80}], readinessProbe: {httpGet: {port: 80}},
    livenessProbe: {grpc: {port: 81}}, lifecycle: {preStop: {httpGet: {port: 80}}},
    env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}],
  volumes: [{name: a}, {name: b, secret: {secretName: b}}, {name: c, hostPath: {path: /c}},
    {name: d, projected: {sources: [{serviceAccountToken: {path: t}}]}}]}";

const EACH_KIND: &str = "
{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: limited}, spec: POD}
--- {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {RUNS}}
--- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a}, spec: {RUNS}}
--- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {RUNS}}
--- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {RUNS, serviceName: a,
  volumeClaimTemplates: [{metadata: {name: e}, spec: CLAIM}]}}
--- {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: JOB}
--- {apiVersion: batch/v1, kind: CronJob, metadata: {name: a}, spec: {schedule: '@daily', jobTemplate: {spec: JOB}}}
--- {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: LoadBalancer, ports: [{port: 80}]}}
--- {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: b}}
--- {apiVersion: v1, kind: ConfigMap, metadata: {generateName: a-}, data: {a: b}}
--- {apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}
--- {apiVersion: v1, kind: Namespace, metadata: {name: a}}
--- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: CLAIM}
--- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a},
  spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
--- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a},
  roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: a}]}
--- {apiVersion: example.com/v1, kind: Crate, metadata: {name: a}, spec: {wood: oak}}
";

/// Without what Go writes for a struct that is not set, which has changed between versions.
fn without_blanks(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let each = members.iter().map(|(key, it)| (key.clone(), without_blanks(it)));
            each.filter(|(key, it)| {
                !it.is_null() && key != "status" && (key != "metadata" || *it != json!({}))
            })
            .collect()
        }
        Value::Array(items) => items.iter().map(without_blanks).collect(),
        other => other.clone(),
    }
}

#[tokio::test]
async fn each_webhook_is_sent_what_the_api_server_sends_it() {
    let cluster = ControlPlane::start().await.unwrap();
    cluster.apply(SURROUNDINGS).await.unwrap();
    let server = Scripted::start(|_| allow()).await.unwrap();
    for kind in ["Mutating", "Validating"] {
        server
            .register(
                &cluster,
                kind,
                "all",
                vec![server.webhook(&kind.to_lowercase(), &["*"], json!({}))],
            )
            .await
            .unwrap();
    }
    until("crates are served", || cluster.get("/apis/example.com/v1/crates")).await.unwrap();
    let manifests = EACH_KIND
        .replace("--- ", "---\n")
        .replace("RUNS", "selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}}, spec: POD}")
        .replace("JOB", "{template: {metadata: {labels: {a: a}}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}")
        .replace("CLAIM", "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
        .replace("POD", POD);
    let file = cluster.write_file("kinds.yaml", &manifests).unwrap();
    server.take_calls();
    let (code, report) = evenkeel(&cluster, &["explain", file.to_str().unwrap()]).await;
    assert_eq!(code, 0, "{report:#}");
    let writes = items(&report["writes"]);
    assert_eq!(writes.len(), objects(&manifests).len() + 6);
    for write in writes {
        assert!(write["disagreement"].is_null(), "{}: {:#}", write["object"], write["differences"]);
    }

    let mut calls = server.take_calls();
    calls.retain(|call| call.request["dryRun"] == true);
    assert_eq!(calls.len(), writes.len() * 4);
    let mut misses = Vec::new();
    for four in calls.chunks(4) {
        assert_eq!(
            Vec::from_iter(four.iter().map(|call| call.is_ours)),
            [false, false, true, true]
        );
        for (theirs, ours) in four[..2].iter().zip(&four[2..]) {
            let [theirs, ours] = [theirs, ours].map(|call| {
                let mut request = without_blanks(&call.request);
                request["uid"].take();
                request["options"]
                    .as_object_mut()
                    .unwrap()
                    .retain(|key, _| !key.starts_with("field"));
                request
            });
            if theirs != ours {
                misses.push(format!(
                    "{} {}",
                    ours["kind"],
                    json!(json_patch::diff(&ours, &theirs))
                ));
            }
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}
