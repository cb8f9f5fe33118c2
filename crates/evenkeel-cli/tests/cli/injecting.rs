//! What the tests of `evenkeel inject` share.

use serde_json::Value;

use crate::{Ran, evenkeel, objects};

pub const INSTALL: &str = include_str!("kubebuilder.yaml");
pub const ANNOTATION: &str = "cert-manager.io/inject-ca-from: shop/serving-cert";
pub const FOLDER: &str = "/tmp/k8s-webhook-server/serving-certs";
pub const ARGS: &str = "args: [--leader-elect]";
pub const ACCOUNT: &str = "      serviceAccountName: manager\n";

pub const OWN: &[&str] = &["--mode=own"];
pub const FOLLOW: &[&str] = &["--mode=follow"];

pub fn run(input: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    evenkeel(&[&["inject", "-", "--image=example.com/evenkeel:1"], flags].concat(), input)
}

pub fn inject(input: &str, flags: &[&str]) -> Ran {
    let ran = run(input, flags);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(run(&ran.stdout, flags).stdout, ran.stdout, "a second run changed more");
    ran
}

pub fn edited(old: &str, new: &str) -> String {
    assert!(INSTALL.contains(old), "{old}");
    INSTALL.replace(old, new)
}

pub fn in_pod(input: &str, line: &str) -> String {
    input.replace(ACCOUNT, &format!("{ACCOUNT}      {line}\n"))
}

pub fn with(object: Value) -> String {
    format!("{INSTALL}---\n{object}\n")
}

pub fn as_documents(install: &[Value]) -> String {
    install.iter().map(|object| format!("---\n{object}\n")).collect()
}

pub fn deployment_in(install: &mut [Value]) -> &mut Value {
    install.iter_mut().find(|object| object["kind"] == "Deployment").unwrap()
}

pub fn find(ran: &Ran, kind: &str) -> Value {
    objects(&ran.stdout).into_iter().rfind(|object| object["kind"] == kind).unwrap()
}

pub fn pod(ran: &Ran) -> Value {
    find(ran, "Deployment")["spec"]["template"]["spec"].take()
}

/// Those of a pod, native or not, in the order of their names.
pub fn sidecars_in(pod: &Value) -> Vec<Value> {
    let all = ["initContainers", "containers"].map(|list| pod[list].as_array()).into_iter();
    let sidecars = all.flatten().flatten().filter(|it| it["args"][0] == "sidecar");
    let mut sidecars = Vec::from_iter(sidecars.cloned());
    sidecars.sort_by_key(|it| it["name"].as_str().map(str::to_owned));
    sidecars
}

pub fn sidecar(ran: &Ran) -> Value {
    sidecars_in(&pod(ran)).remove(0)
}

pub fn port_of(ran: &Ran) -> Value {
    sidecar(ran)["readinessProbe"]["httpGet"]["port"].take()
}

pub fn sidecar_has(ran: &Ran, arg: &str) -> bool {
    sidecar(ran)["args"].as_array().unwrap().contains(&arg.into())
}

pub fn assert_refused(input: &str, flags: &[&str], says: &str) {
    let ran = run(input, flags);
    assert_eq!((ran.code, &*ran.stdout), (2, ""), "{says}: {}", ran.stderr);
    assert!(ran.stderr.contains(says), "{}", ran.stderr);
}

#[track_caller]
pub fn assert_says(ran: &Ran, says: &str) {
    assert!(ran.stderr.contains(says), "{}", ran.stderr);
}
