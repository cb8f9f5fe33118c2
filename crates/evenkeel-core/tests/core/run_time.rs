//! When a replica changes its webhook's rules.

use std::collections::BTreeMap;

use evenkeel_core::peers::{Answer, Peer, Report};
use evenkeel_core::registration::{CallId, Entry, PHASE_IN_ANNOTATION, TargetKind};
use evenkeel_core::run_time::narrowing::Narrowing;
use evenkeel_core::run_time::plan::{Facts, OwnHook, Step, next};
use serde_json::{Value, json};

const KIND: TargetKind = TargetKind::Validating;

fn to(resources: &[&str]) -> Narrowing {
    Narrowing::To(resources.iter().map(|it| ["", it, "", "CREATE"].map(String::from)).collect())
}

fn configuration(sent: &Narrowing) -> Value {
    let condition = |expression| json!({"name": "evenkeel.dev/rules", "expression": expression});
    json!({
        "metadata": {"resourceVersion": "1"},
        "webhooks": [{
            "name": "a",
            "clientConfig": {"caBundle": "AAAA"},
            "matchConditions": Vec::from_iter(sent.expression().map(condition)),
        }],
    })
}

/// One that answers `/a` if it `knows` that, and has said what it `wants` there.
fn peer(knows: bool, wants: Option<Option<&Narrowing>>) -> Peer {
    let narrowing = wants.map(|wants| ("/a".into(), wants.map(Narrowing::fingerprint)));
    let report = Report {
        knows: knows.then(|| CallId::Path("/a".into())).into_iter().collect(),
        narrowing: narrowing.into_iter().collect(),
        ..Report::default()
    };
    Peer::new("peer".into(), true, false, Answer::Replica(Vec::new(), report))
}

/// The webhook after every step that can be taken.
fn settled(mut object: Value, wants: Option<Narrowing>, peers: Option<&[Peer]>) -> Entry {
    let hooks = BTreeMap::from([("/a".into(), OwnHook { kind: KIND, name: "a".into(), wants })]);
    for _ in 0..3 {
        match next(KIND, &object, Facts { hooks: &hooks, is_ready: true, peers }) {
            Step::Write(patch, _) => {
                let patch: json_patch::Patch = serde_json::from_value(patch).unwrap();
                json_patch::patch(&mut object, &patch).unwrap();
            }
            _ => return Entry::all_in(KIND, &object).unwrap().remove(0).entry,
        }
    }
    panic!("it never stops writing")
}

#[test]
fn it_widens_at_once_and_narrows_only_when_every_peer_agrees() {
    let (old, new, both) = (to(&["pods"]), to(&["secrets"]), to(&["pods", "secrets"]));
    let silent = Peer::new("peer".into(), true, false, Answer::Silent(String::new()));
    for (peers, sent) in [
        (None, &both),
        (Some(vec![]), &new),
        (Some(vec![peer(true, Some(Some(&new))), peer(true, Some(None)), peer(false, None)]), &new),
        (Some(vec![peer(true, Some(Some(&old)))]), &both),
        (Some(vec![Peer { serving: false, ..peer(true, Some(Some(&old))) }]), &both),
        (Some(vec![peer(true, None)]), &both),
        (Some(vec![silent]), &both),
    ] {
        let entry = settled(configuration(&old), Some(new.clone()), peers.as_deref());
        assert_eq!(Narrowing::of(&entry), *sent, "{peers:?}");
    }
    assert_eq!(Narrowing::of(&settled(configuration(&old), None, Some(&[]))), old);
    assert_eq!(
        Narrowing::of(&settled(configuration(&old), Some(Narrowing::All), None)),
        Narrowing::All
    );
}

#[test]
fn it_phases_a_webhook_in_once_it_is_trusted_and_every_ready_peer_answers_it() {
    let mut waiting = configuration(&Narrowing::All);
    waiting["metadata"]["annotations"][PHASE_IN_ANNOTATION] = "a CREATE,UPDATE  v1 pods *".into();
    let rules = |object: &Value, peers: Option<&[Peer]>| settled(object.clone(), None, peers).rules;
    let draining = Peer { terminating: true, ..peer(false, None) };
    assert!(rules(&waiting, Some(&[peer(true, None), draining]))[0].lists("UPDATE", "", "pods"));
    assert_eq!(rules(&waiting, Some(&[peer(true, None), peer(false, None)])), []);
    assert_eq!(rules(&waiting, None), []);
    waiting["webhooks"][0]["clientConfig"] = json!({});
    assert_eq!(rules(&waiting, Some(&[])), []);
}
