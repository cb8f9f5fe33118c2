//! The shape of the JSON that scripts depend on. `UPDATE_EXPECT=1` accepts a change.

use std::collections::BTreeSet;

use expect_test::expect_file;
use serde_json::Value;

use crate::{HEALTHY, evenkeel};

/// Adds a line for each value, with its path and its type. The items of a list share one path.
fn describe(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| describe(&format!("{path}[]"), item, lines));
            "list"
        }
        Value::Object(members) => {
            for (key, member) in members {
                describe(&format!("{path}.{key}"), member, lines);
            }
            return;
        }
    };
    lines.insert(format!("{path}: {kind}\n"));
}

#[test]
fn what_lint_prints_has_the_shape_that_it_had() {
    let faulty = HEALTHY.replace("replicas: 2", "replicas: 1").replace("port: 443,", "port: 1,");
    let without_its_service = HEALTHY.split("---").next().unwrap();
    let mut shapes = String::new();
    for format in ["json", "sarif"] {
        let mut lines = BTreeSet::new();
        for input in [&faulty, without_its_service] {
            let ran = evenkeel(&["lint", "-", "-o", format], input);
            describe("", &serde_json::from_str(&ran.stdout).expect(&ran.stderr), &mut lines);
        }
        shapes += &format!("# lint -o {format}\n{}", String::from_iter(lines));
    }
    expect_file!["../../../../surface/json.txt"].assert_eq(&shapes);
}
