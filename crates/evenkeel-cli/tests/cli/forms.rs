//! Manifests as people have them.

use serde_json::{Value, json};

use crate::{HEALTHY, evenkeel, lint, objects};

/// One error and one warning, in different objects.
fn faulty() -> String {
    HEALTHY.replace(", policy]", "]").replace("replicas: 2", "replicas: 1")
}

/// The findings, without what depends on the layout of the file.
fn essence(report: Value) -> Vec<Value> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| json!([finding["code"], finding["object"], finding["message"]]))
        .collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_form_gives_the_same_findings() {
    let (clean, parsed) = (faulty(), objects(&faulty()));
    let expected = essence(lint(&clean));
    assert_eq!(expected.len(), 2);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": parsed});
    let anchored =
        clean.replacen("matchLabels: {app: hook}", "matchLabels: &labels {app: hook}", 1);
    let unknown = "---\napiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: hook, \
                   namespace: policy}\n---\nvalues: 1\n";
    for (form, bytes) in [
        (
            "empty documents",
            format!("---\n---\n# only a comment\n---\n{clean}\n...\n---\n").into_bytes(),
        ),
        (
            "Helm's comments",
            clean.replace("---\n", "---\n# Source: chart/templates/{{x}}.yaml\n").into(),
        ),
        ("a List", format!("{list:#}").into()),
        ("a bare array", json!(parsed).to_string().into()),
        (
            "a JSON stream",
            parsed
                .iter()
                .map(|object| format!("{object:#}\n").replace("  ", "\t"))
                .collect::<String>()
                .into(),
        ),
        (
            "JSON that YAML refuses",
            format!("{list}").replace("example.com/hook:1", r"\ud83d\ude00\/").into(),
        ),
        ("an alias", anchored.replace("labels: {app: hook}", "labels: *labels").into()),
        (
            "a merge",
            anchored.replace("labels: {app: hook}", "labels: {<<: *labels, more: x}").into(),
        ),
        (
            "nulls",
            clean
                .replace(
                    "    sideEffects",
                    "    objectSelector:\n    matchConditions: null\n    sideEffects",
                )
                .into(),
        ),
        ("CRLF", clean.replace('\n', "\r\n").into()),
        ("byte-order marks", format!("\u{feff}{}", clean.replace("---\n", "---\n\u{feff}")).into()),
        ("UTF-16LE", utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes)),
        ("UTF-16BE", utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes)),
        ("unknown kinds", format!("{clean}{unknown}").into()),
        ("no namespace", clean.replace("  namespace: policy\n", "").into()),
    ] {
        assert_eq!(essence(lint(bytes)), expected, "{form}");
    }
}

#[test]
fn lines_are_right_in_yaml_and_inside_a_list() {
    let list =
        format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": objects(&faulty())}));
    for text in [faulty(), faulty().replace('\n', "\r\n"), list] {
        let line = lint(&text)["findings"][1]["line"].as_u64().unwrap() as usize;
        assert!(text.lines().nth(line - 1).unwrap().contains("replicas"), "{line}");
    }
}

#[test]
fn a_folder_is_one_install() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in ["a.yaml", "deep/b.YML", "deep/c.yml", "d.json"]
        .into_iter()
        .zip(faulty().splitn(4, "---\n"))
    {
        let file = folder.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    for ignored in [".hidden.yaml", "notes.txt"] {
        std::fs::write(folder.path().join(ignored), "{{{").unwrap();
    }
    let ran = evenkeel(&["lint", folder.path().to_str().unwrap(), "-o", "json"], "");
    assert_eq!(essence(serde_json::from_str(&ran.stdout).unwrap()), essence(lint(faulty())));
}

#[test]
fn bad_input_gets_its_file_line_and_cause() {
    let bomb = (1..30).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        text + &format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)
    });
    for (input, says) in [
        (
            HEALTHY.replace("  name: policy", "  name: a: b").into_bytes(),
            "stdin:4: this is not valid YAML",
        ),
        (
            HEALTHY.replace("replicas: 2", "replicas: {{ .Values.replicas }}").into(),
            "stdin:39: this is an unrendered template",
        ),
        (
            format!("{{{{- if .Values.on }}}}\n{HEALTHY}").into(),
            "stdin:1: this is an unrendered template",
        ),
        (
            HEALTHY.replace("  name: policy", "  name: '{{ .Release.Name }}'").into(),
            "stdin:4: this is an unrendered template",
        ),
        (
            HEALTHY.replace("port: 443, path", "port: https, path").into(),
            "stdin:10: clientConfig.service.port",
        ),
        (
            HEALTHY.replace("name: hook, port", "name: '{{ .Values.name }}', port").into(),
            "stdin:9: this is an unrendered template",
        ),
        (b"kind: A\nname: caf\xe9\n".to_vec(), "stdin:2: this is not UTF-8"),
        (
            utf16(HEALTHY, u16::to_le_bytes),
            "stdin:1: this is not UTF-8, or UTF-16 with a byte-order mark",
        ),
        (b"a: &a [*a]".to_vec(), "stdin:1: this alias"),
        (Vec::new(), "holds no Kubernetes object"),
        (bomb.into(), "aliases expand past the limit"),
        ("- ".repeat(100_000).into(), "limit"),
        ("[".repeat(100_000).into(), "limit"),
        (vec![b' '; (64 << 20) + 1], "over the limit of 64 MiB"),
    ] {
        let ran = evenkeel(&["lint", "-"], input);
        assert!(
            ran.code == 2 && ran.stderr.contains(says) && ran.stdout.is_empty(),
            "{says}: {}",
            ran.stderr
        );
    }
    assert!(evenkeel(&["lint", "missing.yaml"], "").stderr.contains("cannot read missing.yaml"));
}

#[test]
fn a_flood_of_tiny_items_is_refused_in_yaml_and_in_json() {
    let list = |count: usize| format!("[{}1]", "1,".repeat(count - 1));
    let too_long = "over the limit of 500,000 items";
    for (input, says) in [
        (format!("kind: A\nitems: {}", list(500_001)), too_long),
        (list(500_001), too_long),
        ("---\n".repeat(500_001), too_long),
        ("{}".repeat(500_001), too_long),
        (format!("[{}]", vec![list(500_000); 17].join(",")), "limit of 8,000,000 keys and values"),
    ] {
        let ran = evenkeel(&["lint", "-"], input);
        assert!(ran.code == 2 && ran.stderr.contains(says), "{says}: {}", ran.stderr);
    }
    // What is in a string is no item.
    let commas = json!({"kind": "A", "text": format!("\"{}", list(500_001))});
    assert_eq!(evenkeel(&["lint", "-"], commas.to_string()).code, 0);
}

#[test]
fn kustomize_sources_are_to_be_rendered_first_unless_nothing_changes_them() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("all.yaml"), HEALTHY).unwrap();
    for (name, more, code) in [
        ("kustomization.yaml", "", 0),
        ("kustomization.yaml", "namePrefix: a-", 2),
        ("Kustomization", "patches: [{path: a.yaml}]", 2),
    ] {
        let file = folder.path().join(name);
        std::fs::write(&file, format!("resources: [all.yaml]\n{more}")).unwrap();
        let ran = evenkeel(&["lint", folder.path().to_str().unwrap()], "");
        assert_eq!((ran.code, ran.stderr.contains("kustomize build")), (code, code == 2), "{more}");
        std::fs::remove_file(file).unwrap();
    }
}

#[test]
fn it_ends_with_what_it_did_not_test() {
    let last =
        |input: &str| evenkeel(&["lint", "-"], input).stdout.lines().last().unwrap().to_owned();
    assert!(last(HEALTHY).starts_with("not tested: what only a cluster shows"));
    assert!(
        last("kind: A").starts_with("not tested: anything, since the input registers no webhook")
    );
}

#[test]
fn sarif_gives_each_finding_its_rule_level_file_and_line() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a b#.yaml");
    std::fs::write(&file, faulty()).unwrap();
    let ran = evenkeel(&["lint", file.to_str().unwrap(), "-o", "sarif"], "");
    let log: Value = serde_json::from_str(&ran.stdout).unwrap();
    let results = log["runs"][0]["results"].as_array().unwrap();
    assert_eq!((ran.code, results.len()), (1, 2));
    for (result, finding) in results.iter().zip(lint(faulty())["findings"].as_array().unwrap()) {
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(
            [&result["ruleId"], &result["level"], &place["region"]["startLine"]],
            [&finding["code"], &finding["severity"], &finding["line"]]
        );
        assert!(place["artifactLocation"]["uri"].as_str().unwrap().ends_with("/a%20b%23.yaml"));
    }
}
