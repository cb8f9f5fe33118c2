//! How to replace pods that lack something.

use evenkeel_diagnose::Command;
use evenkeel_objects::{Object, Update, Workload, items};
use serde::Serialize;

/// The way to new pods. `audit` only prints it.
#[derive(Debug, Clone, Serialize)]
pub struct Restart {
    /// The command, if one can be known to bring the pods back.
    pub command: Option<Command>,
    /// What to know first.
    pub cautions: Vec<&'static str>,
}

const AT_ONCE: &str =
    "this stops all these pods at once, so delete them one by one if they must go on serving";
const GAP: &str = "for a moment it has no pod";
const LOST_WORK: &str = "their work so far is lost. Each counts towards the backoffLimit, or if it exits with 0 may \
    count as done and not be replaced";
const LOST_FILES: &str = "what the pods keep in an emptyDir is lost";
const NEWER: &str =
    "the new pods have the workload's newer template, which has not been rolled out to these";

impl Restart {
    /// For `pods` of `workload`, which is their topmost owner of a kind that we know. `is_outdated` says
    /// that they were made of another template than its present one.
    pub fn of(workload: &Object, pods: &[String], is_outdated: bool) -> Self {
        let Some(view) = Workload::of(workload) else { return Self::by_hand() };
        if view.is_a_job() && workload.at("/spec/backoffLimit") == 0 {
            return Self::none(
                "with a backoffLimit of 0, deleting a pod fails the Job: let it end, or make it again",
            );
        }
        let strategy = workload.at("/spec/updateStrategy");
        let is_held = workload.at("/spec/paused") == true
            || strategy["type"] == "OnDelete"
            || strategy["rollingUpdate"]["partition"].as_u64().is_some_and(|it| it > 0);
        let update = view.kind.update();
        let rolls = !is_held && !matches!(update, None | Some(Update::Never | Update::BySurge));
        let replicas = view.replicas.unwrap_or_default();
        let has_a_gap = view.rollout_gap(replicas).is_some()
            || (update == Some(Update::InTurn) && replicas == 1);
        let cautions = [
            (view.is_a_job(), LOST_WORK),
            (!rolls && !view.is_a_job(), AT_ONCE),
            (rolls && has_a_gap, GAP),
            (items(&view.pod()["volumes"]).iter().any(|it| it["emptyDir"].is_object()), LOST_FILES),
            (is_outdated, NEWER),
        ];
        let namespace = format!("--namespace={}", workload.namespace());
        let command = if rolls {
            Command::kubectl(["rollout", "restart", &namespace, &workload.reference()])
        } else {
            Command::kubectl(
                ["delete", "pod", &namespace].into_iter().chain(pods.iter().map(String::as_str)),
            )
        };
        let cautions = cautions.into_iter().filter(|(holds, _)| *holds).map(|(_, words)| words);
        Self { command: Some(command), cautions: cautions.collect() }
    }

    /// For a pod that may not come back once it is deleted.
    pub fn by_hand() -> Self {
        Self::none(
            "no workload that evenkeel knows would make it again, so replace it the way it was made",
        )
    }

    /// For pods whose successors were not seen to be admitted.
    pub fn withheld() -> Self {
        Self::none(
            "a pod of its present template was not admitted, so one that goes may not come back",
        )
    }

    fn none(why: &'static str) -> Self {
        Self { command: None, cautions: vec![why] }
    }
}

#[test]
fn a_rollout_is_advised_only_where_it_would_replace_the_pods_and_each_risk_is_named() {
    use serde_json::json;

    let (roll, delete) =
        ("kubectl rollout restart --namespace=n", "kubectl delete pod --namespace=n a-1");
    let partition = json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}});
    let all_at_once =
        json!({"replicas": 2, "strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}});
    let scratch = json!({"template": {"spec": {"volumes": [{"name": "a", "emptyDir": {}}]}}});
    for (kind, spec, expected, expected_cautions) in [
        ("Deployment", json!({}), roll, &[][..]),
        ("Deployment", all_at_once, roll, &[GAP]),
        ("Deployment", scratch, roll, &[LOST_FILES]),
        ("Deployment", json!({"paused": true}), delete, &[AT_ONCE]),
        ("StatefulSet", partition, delete, &[AT_ONCE]),
        ("DaemonSet", json!({"updateStrategy": {"type": "OnDelete"}}), delete, &[AT_ONCE]),
        ("Job", json!({}), delete, &[LOST_WORK]),
    ] {
        let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
        let metadata = json!({"name": "a", "namespace": "n"});
        let workload =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        let Restart { command, cautions } =
            Restart::of(&Object::live(workload), &["a-1".into()], false);
        assert!(command.unwrap().to_string().starts_with(expected), "{kind} {spec}");
        assert_eq!(cautions, expected_cautions);
    }
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"backoffLimit": 0}});
    assert!(Restart::of(&Object::live(job), &[], false).command.is_none());
}
