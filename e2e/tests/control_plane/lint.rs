//! `evenkeel lint` on the cases, with kubectl and the API server as its judges.

use evenkeel_e2e::cases;
use evenkeel_e2e::cases::{Authority, Diagnosis};
use evenkeel_objects::manifest;
use serde_json::{Value, json};

use crate::PROGRAM;
use crate::probe::configuration;
use crate::shared::SharedPlane;

async fn lint(text: &str) -> Diagnosis {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let program = tokio::process::Command::new(PROGRAM);
    Diagnosis::by(program, &["lint", file.path().to_str().unwrap()]).await.unwrap()
}

#[tokio::test]
async fn each_case_for_files_gives_its_findings() {
    let ca = Authority::until(2100).unwrap();
    for (name, errors, findings) in [
        (
            "closed-on-every-service",
            0,
            &[("warning blocks-system", "services in demo and kube-system")][..],
        ),
        ("ephemeral-containers", 0, &[("warning ephemeral-containers", "kubectl debug")]),
        ("injector-on-update", 0, &[("warning mutates-pod-updates", "cannot even be labelled")]),
        (
            "no-grace-no-bundle",
            0,
            &[
                ("warning no-drain", "grace period is 0"),
                ("warning no-ca-bundle", "nothing in the input"),
            ],
        ),
        ("policy-fail-open", 1, &[("error network-policy-blocks", "port 9443")]),
        (
            "rule-matches-nothing",
            3,
            &["policys", "v1alpha1", "v1beta1"].map(|it| ("error rule-matches-nothing", it)),
        ),
        ("selector-too-wide", 1, &[("error selects-strangers", "deployment/worker")]),
        ("timeouts-add-up", 0, &[("warning timeouts-add-up", "add up to 40 s")]),
    ] {
        let diagnosis = lint(&ca.case(name).unwrap()).await;
        assert_eq!(diagnosis.errors().len(), errors, "{name}: {diagnosis}");
        for (kind, words) in findings {
            diagnosis.find(kind, &[words]).unwrap();
        }
    }
}

#[tokio::test]
async fn odd_yaml_is_read_as_kubectl_reads_it_or_refused_with_its_line() {
    let plane = SharedPlane::join().await;
    let case = |name: &str| std::fs::read_to_string(cases::path(&format!("yaml/{name}"))).unwrap();
    let merges = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: a, labels: &l {a: l, b: l}},
        data: {a: own, <<: [{c: first}, *l, {c: last, <<: {d: inner}}], b: own, '<<': text}}";
    for (text, refusal) in [
        (case("merge-key-after-own-key"), None),
        (case("dashes-glued-comment"), None),
        (case("dashes-glued-comment").replace("# next", "# Source: a"), None),
        (format!("---\n{merges}"), None),
        (case("dots-only"), Some("case:7: kubectl reads nothing from here")),
        (
            case("comment-glued-to-quote"),
            Some("case:43: this is not valid YAML: comments must be separated"),
        ),
    ] {
        let ours = manifest::read("case", text.as_bytes());
        if let Some(refusal) = refusal {
            assert!(ours.unwrap_err().to_string().starts_with(refusal), "{refusal}");
            continue;
        }
        let create = ["create", "--dry-run=client", "--validate=false", "-o", "json", "-f", "-"];
        let theirs = plane.kubectl_with(&create, &text).await.unwrap();
        let theirs = serde_json::Deserializer::from_str(&theirs).into_iter::<Value>();
        let ours = Vec::from_iter(ours.unwrap().into_iter().map(|object| object.value));
        assert_eq!(ours, Vec::from_iter(theirs.map(Result::unwrap)));
    }
}

#[tokio::test]
async fn a_match_condition_is_an_error_just_where_the_api_server_refuses_it() {
    let plane = SharedPlane::join().await;
    let fields = "dryRun kind name namespace operation options requestKind requestResource \
        requestSubResource resource subResource userInfo uid user object oldObject";
    let others = [
        "object.metadata.name != 'a' && !(request.userInfo.username in ['b', \"c\"])",
        "object.?metadata.?labels[?'a'].orValue('') == r'b'\n  // and why\n",
        "object.spec.containers.exists(c, c.env.all(e, has(e.value)))",
        "authorizer.group('').resource('pods').check('get').allowed()",
        "sets.contains([1], [1]) && type(object.a) == string && optional.of(1).hasValue()",
        "object.?a.optMap(x, x == 1).orValue(true) && {'a': 1u}.size() > 0",
        "namespaceObject == null || oldObject == null || isURL('a') || quantity('1').isInteger()",
        "object.metadata.name = 'a'",
        "object.metadata.name == 'a",
        "(object.a == 1",
        "object.a == 1 and object.b == 2",
        "has(object.metadata.labels['a'])",
        "obj.metadata.name == 'a'",
        "self.metadata.name == 'a'",
        "params.a == variables.b",
        "object.kind == Pod",
        "request.userInfo.user == 'a'",
        "has(request.userInfo.extra) && request.userInfo.uid in request.userInfo.groups",
    ];
    let of_request = fields.split_whitespace().map(|field| format!("has(request.{field})"));
    let mut refused = 0;
    for expression in of_request.chain(others.map(String::from)) {
        let mut made = configuration("a", json!({"url": "https://127.0.0.1:1/"}), "limitranges");
        made["webhooks"][0]["matchConditions"] = json!([{"name": "a", "expression": expression}]);
        let path =
            "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations?dryRun=All";
        let (theirs, ours) = (plane.send("POST", path, &made).await, lint(&made.to_string()).await);
        assert_eq!(
            ours.errors().contains(&"bad-match-condition"),
            theirs.is_err(),
            "{expression}: {ours} {theirs:?}"
        );
        refused += usize::from(theirs.is_err());
    }
    assert!(refused >= 12, "{refused}");
}
