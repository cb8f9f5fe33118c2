//! How to replace pods that lack something.

use evenkeel_diagnose::Command;
use evenkeel_objects::{Object, Update};
use serde::Serialize;

/// The way to new pods. `audit` only prints it.
#[derive(Debug, Clone, Serialize)]
pub struct Restart {
    /// The command, if one can be known to bring the pods back.
    pub command: Option<Command>,
    /// What to know first.
    pub caution: Option<&'static str>,
}

impl Restart {
    /// For `pods` of `workload`, which is their topmost owner of a kind that we know.
    pub fn of(workload: &Object, pods: &[String]) -> Self {
        let namespace = format!("--namespace={}", workload.namespace());
        let delete = |caution| {
            let words =
                ["delete", "pod", &namespace].into_iter().chain(pods.iter().map(String::as_str));
            Self { command: Some(Command::kubectl(words)), caution: Some(caution) }
        };
        let roll = |caution| {
            let command =
                Command::kubectl(["rollout", "restart", &namespace, &workload.reference()]);
            Self { command: Some(command), caution }
        };
        let strategy = workload.at("/spec/updateStrategy");
        let is_held = workload.at("/spec/paused") == true
            || strategy["type"] == "OnDelete"
            || strategy["rollingUpdate"]["partition"].as_u64().is_some_and(|it| it > 0);
        let replicas = workload.at("/spec/replicas").as_u64();
        let at_once = "this stops all these pods at once, so delete them one by one if they must go on serving";
        let gap = "it has no pod for a moment";
        match workload.row().and_then(|kind| kind.update()) {
            None => delete(
                "their work so far is lost. Each counts towards the backoffLimit, or if it exits with 0 may \
                 count as done and not be replaced",
            ),
            Some(Update::Never | Update::BySurge) => delete(at_once),
            Some(_) if is_held => delete(at_once),
            Some(Update::ByStrategy) => {
                roll((workload.text("/spec/strategy/type") == "Recreate").then_some(gap))
            }
            Some(Update::InTurn) => roll((replicas == Some(1)).then_some(gap)),
            Some(Update::OnEachNode) => roll(None),
        }
    }

    /// For a pod that may not come back once it is deleted.
    pub fn by_hand() -> Self {
        let caution = "no workload that evenkeel knows would make it again, so replace it the way it was made";
        Self { command: None, caution: Some(caution) }
    }
}

#[test]
fn a_rollout_is_advised_only_where_it_would_replace_the_pods() {
    use serde_json::json;

    let partition = json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}});
    for (api_version, kind, spec, expected) in [
        ("apps/v1", "Deployment", json!({}), "kubectl rollout restart --namespace=n deployment/a"),
        ("apps/v1", "Deployment", json!({"paused": true}), "kubectl delete pod --namespace=n a-1"),
        ("apps/v1", "StatefulSet", partition, "kubectl delete"),
        ("apps/v1", "DaemonSet", json!({"updateStrategy": {"type": "OnDelete"}}), "kubectl delete"),
        ("batch/v1", "Job", json!({}), "kubectl delete"),
    ] {
        let metadata = json!({"name": "a", "namespace": "n"});
        let workload =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        let Restart { command, caution } = Restart::of(&Object::live(workload), &["a-1".into()]);
        assert!(command.unwrap().to_string().starts_with(expected), "{kind} {spec}");
        assert_eq!(caution.is_some(), expected.contains("delete"));
    }
}
