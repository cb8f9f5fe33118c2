//! The command as its users run it, with no cluster. One binary, with a file for each topic.

mod certgen;
mod client_auth;
mod coverage;
mod forms;
mod harmless;
mod helm;
mod inject;
mod injecting;
mod json;
mod modes;
mod nodes;
mod olm;
mod order;
mod pods;
mod policy;
mod rules;
mod sharing;
mod surface;
mod tuning;
mod workloads;

use std::io::Write;
use std::process::{Command, Stdio};

use evenkeel_objects::manifest;
use serde_json::Value;

const HEALTHY: &str = include_str!("healthy.yaml");

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

fn evenkeel(args: &[&str], input: impl AsRef<[u8]>) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
    command.args(args).env_clear().env("KUBECONFIG", "/dev/null");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It may refuse the input before it has read it all.
    _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code().unwrap(), stdout, stderr }
}

fn lint(input: impl AsRef<[u8]>) -> Value {
    let ran = evenkeel(&["lint", "-", "-o", "json"], input);
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr))
}

fn objects(yaml: &str) -> Vec<Value> {
    manifest::read("test", yaml.as_bytes())
        .unwrap()
        .into_iter()
        .map(|object| object.value)
        .collect()
}
