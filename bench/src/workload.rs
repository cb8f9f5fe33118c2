//! The calls, and the check of every reply.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::prelude::*;
use bytes::Bytes;
use evenkeel_e2e::direct::Connection;
use evenkeel_e2e::traffic::widget;
use serde_json::{Value, json};

use crate::server::Side;

const UID: &str = "6f2c1f0e-8f0b-4b57-9d0e-3c1b7a5d2e41";

pub const FLOOR_REPLY: &str = concat!(
    r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","#,
    r#""response":{"uid":"6f2c1f0e-8f0b-4b57-9d0e-3c1b7a5d2e41","allowed":true}}"#,
);

pub struct Workload {
    path: &'static str,
    handler: Handler,
    body: Bytes,
    expected: Expected,
    /// The replies that have passed. Later ones are compared with these, to keep the client light.
    passed: RefCell<Vec<(Side, Bytes)>>,
}

/// Which of a server's handlers is to answer.
#[derive(Clone, Copy)]
enum Handler {
    Typed,
    /// The Go stack has no such setting, and answers with its typed handler.
    WithoutManagedFields,
    /// It decodes only the fields that it needs.
    Lazy,
}

enum Expected {
    Denied,
    /// The object before and after the reply's patch, if it has one.
    Admitted(Value, Value),
    Converted(Vec<Value>),
}

impl Workload {
    pub fn validation(pod: Value) -> Self {
        let review = admission(&pod);
        Self::new("/validate--v1-pod?timeout=10s", &review, Expected::Admitted(pod.clone(), pod))
    }

    /// Shows that a validator does look.
    pub fn denial(mut pod: Value) -> Self {
        pod["spec"]["containers"][1]["image"] = "example.com/proxy:latest".into();
        Self { expected: Expected::Denied, ..Self::validation(pod) }
    }

    pub fn mutation(pod: Value) -> Self {
        let mut stamped = pod.clone();
        stamped["metadata"]["labels"]["checked"] = "true".into();
        for container in stamped["spec"]["containers"].as_array_mut().into_iter().flatten() {
            let variables = container["env"].as_array_mut().into_iter();
            variables.for_each(|all| all.push(json!({"name": "CLUSTER", "value": "bench"})));
        }
        Self::new("/mutate--v1-pod?timeout=10s", &admission(&pod), Expected::Admitted(pod, stamped))
    }

    /// Of a pod that has been mutated before.
    pub fn idle_mutation(mut pod: Value) -> Self {
        pod["metadata"]["labels"]["checked"] = "true".into();
        Self { path: "/mutate--v1-pod?timeout=10s", ..Self::validation(pod) }
    }

    /// The validator compares the label `app` with the old pod's, and denies if that was another.
    pub fn update(pod: Value, old_app: &str) -> Self {
        let mut review = admission(&pod);
        let request = &mut review["request"];
        (request["operation"], request["oldObject"]) = ("UPDATE".into(), pod.clone());
        request["oldObject"]["metadata"]["labels"]["app"] = old_app.into();
        let is_same = request["oldObject"] == pod;
        let expected =
            if is_same { Expected::Admitted(pod.clone(), pod) } else { Expected::Denied };
        Self::new("/validate--v1-pod?timeout=10s", &review, expected)
    }

    pub fn lazily(self) -> Self {
        Self { handler: Handler::Lazy, ..self }
    }

    pub fn without_managed_fields(self) -> Self {
        Self { handler: Handler::WithoutManagedFields, ..self }
    }

    pub fn conversion(count: usize) -> Self {
        let stored = |index: usize| {
            let mut stored = widget("v1", "", json!({"replicas": index % 10, "color": "blue"}));
            stored["metadata"] = json!({
                "name": format!("widget-{index}"),
                "namespace": "default",
                "uid": UID,
                "generation": 1,
                "creationTimestamp": "2026-01-01T00:00:00Z",
                "managedFields": [{
                    "apiVersion": "example.com/v1",
                    "fieldsType": "FieldsV1",
                    "fieldsV1": {"f:spec": {".": {}, "f:color": {}, "f:replicas": {}}},
                    "manager": "kubectl-create",
                    "operation": "Update",
                    "time": "2026-01-01T00:00:00Z",
                }],
            });
            stored
        };
        let converted = |index: usize| {
            let mut converted = widget("v1alpha1", "", json!({"size": index % 10}));
            converted["metadata"] = stored(index)["metadata"].take();
            converted["metadata"]["annotations"] = json!({"example.com/color": "blue"});
            converted
        };
        let review = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "ConversionReview",
            "request": {
                "uid": UID,
                "desiredAPIVersion": "example.com/v1alpha1",
                "objects": Vec::from_iter((0..count).map(stored)),
            },
        });
        let expected = Expected::Converted((0..count).map(converted).collect());
        Self::new("/convert?timeout=30s", &review, expected)
    }

    pub fn body(&self) -> &Bytes {
        &self.body
    }

    pub fn path_on(&self, side: Side) -> String {
        let prefix = match (self.handler, side) {
            (Handler::Lazy, _) => "/lazily",
            (Handler::WithoutManagedFields, Side::Ours | Side::OursOnMalloc) => "/lean",
            _ => "",
        };
        [prefix, self.path].concat()
    }

    /// Makes the call, checks the reply, and returns how long that took to come.
    pub async fn send(&self, connection: &mut Connection, side: Side) -> Result<Duration> {
        let path = self.path_on(side);
        let begun = Instant::now();
        let reply = connection.post(&path, self.body.clone()).await?;
        let took = begun.elapsed();
        ensure!(reply.status() == 200, "{side:?} answered {reply:?}");
        let reply = (side, reply.into_body());
        if !self.passed.borrow().contains(&reply) {
            let right =
                self.is_right(side, &serde_json::from_slice::<Value>(&reply.1)?["response"])?;
            ensure!(
                right,
                "{side:?} gave a wrong reply: {:.2000}",
                String::from_utf8_lossy(&reply.1)
            );
            self.passed.borrow_mut().push(reply);
        }
        Ok(took)
    }

    fn new(path: &'static str, review: &Value, expected: Expected) -> Self {
        Self {
            path,
            handler: Handler::Typed,
            body: review.to_string().into(),
            expected,
            passed: RefCell::default(),
        }
    }

    fn is_right(&self, side: Side, response: &Value) -> Result<bool> {
        Ok(response["uid"] == UID
            && match &self.expected {
                _ if side == Side::Floor => response["allowed"] == true,
                Expected::Denied => response["allowed"] == false,
                Expected::Admitted(before, after) => {
                    let mut patched = before.clone();
                    if let Some(patch) = response["patch"].as_str() {
                        let patch: json_patch::Patch =
                            serde_json::from_slice(&BASE64_STANDARD.decode(patch)?)?;
                        json_patch::patch(&mut patched, &patch)?;
                    }
                    response["allowed"] == true && patched == *after
                }
                Expected::Converted(objects) => {
                    response["convertedObjects"].as_array() == Some(objects)
                }
            })
    }
}

/// A Pod of about 6 KB, as a ReplicaSet creates it, with `more_bytes` of variables besides.
pub fn pod(more_bytes: usize) -> Value {
    let mut pod: Value = serde_json::from_str(include_str!("pod.json")).unwrap_or_default();
    let variable = |index| json!({"name": format!("MORE_{index:06}"), "value": "x".repeat(30)});
    let more = (0..more_bytes / (variable(0).to_string().len() + 1)).map(variable);
    if let Some(variables) = pod["spec"]["containers"][0]["env"].as_array_mut() {
        variables.extend(more);
    }
    pod
}

pub fn admission(pod: &Value) -> Value {
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": UID,
            "kind": kind,
            "resource": resource,
            "requestKind": kind,
            "requestResource": resource,
            "namespace": "shop",
            "operation": "CREATE",
            "userInfo": {
                "username": "system:serviceaccount:kube-system:replicaset-controller",
                "uid": UID,
                "groups": ["system:serviceaccounts", "system:authenticated"],
            },
            "object": pod,
            "oldObject": null,
            "dryRun": false,
            "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"},
        },
    })
}
