//! The benchmarks still run. No figure is judged here.

use std::process::Command;

use serde_json::Value;

fn bench(args: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_evenkeel-bench")).args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs root and Go"]
fn the_comparison_runs_and_checks_every_reply() {
    let chart = concat!(env!("CARGO_TARGET_TMPDIR"), "/chart.svg");
    let report =
        bench(&["compare", "--quick", "--json", "--availability", "--burst", "--chart", chart]);
    let report: Value = serde_json::from_str(&report).unwrap();
    for key in
        ["validateCpu", "mutateCpu", "convertCpu", "lazyMutateCpu", "peakRss", "writeAddedP50"]
    {
        assert!(report["peerOverOurs"][key].is_number(), "{report:#}");
    }
    for key in ["addedP50", "relayAddedP50", "peakRss", "restCpu", "writeAddedP50"] {
        assert!(report["sidecarInFrontOf"][key]["peer"].is_number(), "{report:#}");
    }
    assert_eq!(report["burst"].as_array().map(Vec::len), Some(8), "{report:#}");
    assert!(report["availability"][0]["peer"]["sent"].as_u64() > Some(0), "{report:#}");
    assert_eq!(std::fs::read_to_string(chart).unwrap().matches("<rect x=").count(), 18);
}

#[test]
#[ignore = "needs root"]
fn the_soak_runs() {
    assert!(bench(&["soak", "--time=10s", "--calls=100", "--seed=1"]).contains("\n0 of "));
}

#[test]
#[ignore = "needs 8,000 open files"]
fn the_overload_runs() {
    assert_eq!(bench(&["overload", "--quick"]).lines().count(), 5);
}

#[test]
#[ignore = "takes half a minute"]
fn the_footprint_runs() {
    let printed = bench(&["footprint", "--crds=2", "--time=1s", "--established"]);
    assert_eq!(printed.lines().count(), 5);
}
