use evenkeel_core::text::one_line;
use evenkeel_objects::{Inventory, Object, text};

use crate::outage::{Impact, Outage, stuck_namespaces};
use crate::reads::Scope;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::UnavailableApiService,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "An APIService is not available.",
    effect: "Its requests fail, and no namespace can finish deleting.",
    reads: &[Read::of("APIService", Scope::Cluster), NAMESPACES],
    check: Check::Whole(check),
};

/// Some admission servers are an aggregated API, and leave that behind.
fn check(whole: &Whole<'_>) -> Vec<Note> {
    let is_down =
        |api: &&Object| api.file.is_none() && api.condition("Available")["status"] == "False";
    let down = whole.inventory.all("APIService", "").filter(is_down);
    down.map(|api| fault(api, whole.inventory).into()).collect()
}

fn fault(api: &Object, inventory: &Inventory) -> Fault {
    let condition = api.condition("Available");
    let service =
        format!("{}/{}", api.text("/spec/service/namespace"), api.text("/spec/service/name"));
    let served = format!("{}/{}", api.text("/spec/group"), api.text("/spec/version"));
    let fix = if condition["reason"] == "ServiceNotFound" {
        let advice = format!(
            "install what runs service {service} again. If it is gone for good, this command deletes \
             the APIService, which holds no objects"
        );
        Fix::advice(advice).deleting(api)
    } else {
        Fix::advice(match text(&condition["reason"]) {
            "MissingEndpoints" | "EndpointsNotFound" => {
                format!("bring back the pods behind service {service}")
            }
            "ServicePortError" => format!("name a port that service {service} has"),
            "FailedDiscoveryCheck" => format!(
                "service {service} has a Ready pod, so go by the error above: the API server does not \
                 reach its port, or gets a bad answer there"
            ),
            _ => "the cause is unknown, so go by the error above".into(),
        })
    };
    let message = format!("it is not available: {}", one_line(text(&condition["message"]), 500));
    let outage = Outage {
        impact: Impact::plain(format!(
            "requests for {served} fail, and no namespace can finish deleting"
        )),
        stuck: stuck_namespaces(inventory, |message| message.contains(&served)),
    };
    Fault::at(api, "", message, fix)
        .explaining(Some(outage))
        .caused_by(format!("APIServices of {service}"))
}

#[test]
fn it_names_the_namespaces_that_wait_for_it() {
    let api = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.a.b}, spec: {group: a.b, version: v1},
        status: {conditions: [{type: Available, status: 'False', reason: ServiceNotFound}]}}";
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: old},
        status: {conditions: [{status: 'True', message: 'Discovery failed for some groups: a.b/v1'}]}}";
    assert_eq!(
        crate::scene::Scene::new().with(api).with(namespace).finds_only(RULE.code).stuck,
        ["namespace/old cannot finish deleting"]
    );
}

#[test]
fn pods_that_are_ready_are_not_asked_for() {
    let api = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.a.b},
        status: {conditions: [{type: Available, status: 'False', reason: FailedDiscoveryCheck}]}}";
    let advice = crate::scene::Scene::new().with(api).finds_only(RULE.code).fix.advice;
    assert!(advice.contains("has a Ready pod"), "{advice}");
}
