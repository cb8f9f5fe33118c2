//! The choices of a `Hook` and an `Install`, in the manifests.

use std::fs;

use evenkeel::{Error, Hook, Install};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, from_value, json};

use crate::manifests::{find, install, webhooks, with_hook};

fn hook() -> Hook {
    Hook::new("pods.example.com")
}

fn selector(terms: &[(&str, &str, &[&str])]) -> LabelSelector {
    let term = |(key, operator, values): &(_, _, _)| json!({"key": key, "operator": operator, "values": values});
    from_value(json!({"matchExpressions": Vec::from_iter(terms.iter().map(term))})).unwrap()
}

#[test]
fn a_selector_that_can_never_match_is_refused() {
    let never_on = |hook: Hook| match with_hook(hook).manifests(install()) {
        Err(Error::NeverMatches { label, selector, .. }) => Some((selector, label)),
        other => other.map(|_| None).unwrap(),
    };
    for (terms, can_match) in [
        (&[("a", "In", &["1"][..]), ("a", "In", &["2"])][..], false),
        (&[("a", "In", &["1", "2"]), ("a", "NotIn", &["2", "1"])], false),
        (&[("a", "Exists", &[]), ("a", "DoesNotExist", &[])], false),
        (&[("a", "In", &[])], false),
        (&[("a", "In", &["1", "2"]), ("a", "NotIn", &["1"]), ("b", "DoesNotExist", &[])], true),
        (&[("a", "Exists", &[]), ("a", "NotIn", &["true", ""])], true),
    ] {
        let expected = (!can_match).then(|| ("objectSelector", "a".to_owned()));
        assert_eq!(never_on(hook().object_selector(selector(terms))), expected, "{terms:?}");
    }
    let only = |name| {
        hook().namespace_selector(selector(&[("kubernetes.io/metadata.name", "In", &[name])]))
    };
    assert!(
        never_on(only("kube-system")).is_some()
            && never_on(only("ns").include_kube_system()).is_some()
    );
    assert_eq!(never_on(only("kube-system").include_kube_system()), None);
}

#[test]
fn what_cannot_be_installed_is_refused_with_the_way_out() {
    for (install, says) in [
        (Install::in_cluster("kube-system", "a"), "install it in another namespace"),
        (install().label("app.kubernetes.io/name", "x"), "selects the pods"),
        (install().label("team", "a b"), "cannot be \"a b\""),
        (install().annotation("a/b/c", "x"), "is no key"),
        (install().service_port(0), "cannot be 0"),
        (install().client_ca("ns/ca", ["a"]), "its name alone"),
        (install().client_ca("ca", ["a,b"]), "give each by itself"),
    ] {
        let error =
            with_hook(hook().include_kube_system()).manifests(install).unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
}

fn labelled(namespace: &str) -> Install {
    Install::in_cluster(namespace, "a:1").label("team", "yes").annotation("note", "{{ a }}: b")
}

#[test]
fn labels_and_annotations_reach_every_object_and_no_selector() {
    for object in webhooks().manifests(labelled("ns")).unwrap().objects() {
        let object = json!(object);
        let metadata = &object["metadata"];
        assert_eq!(
            [&metadata["labels"]["team"], &metadata["annotations"]["note"]],
            ["yes", "{{ a }}: b"]
        );
        assert!(!object["spec"]["selector"].to_string().contains("team"));
    }
    let deployment = find(&webhooks(), labelled("ns"), "Deployment");
    assert_eq!(deployment["spec"]["template"]["metadata"]["labels"]["team"], "yes");
    let folder = tempfile::tempdir().unwrap();
    let hooked = webhooks()
        .validate("widgets.example.com", async |_: crate::conversion::v1::Widget, _| Ok(()));
    hooked.chart("1.0.0", labelled).unwrap().write_to(&folder).unwrap();
    for hooks in ["barriers", "uninstall"] {
        let text =
            fs::read_to_string(folder.path().join(format!("templates/{hooks}.yaml"))).unwrap();
        assert_eq!(
            text.matches("    note: ").count(),
            text.matches("\nkind: ").count().max(1),
            "{text}"
        );
    }
}

#[test]
fn an_edit_changes_only_its_kind_and_keeps_what_its_type_does_not_know() {
    let own = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "z"}, "spec": {"future": 1}});
    let install = || install().object(&own).service_port(443);
    let edited = install().edit(|service: &mut Service| {
        service.spec.get_or_insert_default().ip_family_policy = Some("PreferDualStack".into());
    });
    let all = |install| json!(webhooks().manifests(install).unwrap().objects());
    let (mut expected, edited) = (all(install()), all(edited));
    let services = expected.as_array_mut().unwrap().iter_mut().filter(|it| it["kind"] == "Service");
    services.for_each(|service: &mut Value| {
        service["spec"]["ipFamilyPolicy"] = "PreferDualStack".into()
    });
    assert_eq!(edited, expected);
}

#[test]
fn a_client_ca_is_mounted_where_the_replica_is_told_to_look() {
    let deployment = find(&webhooks(), install().client_ca("callers", ["a", "b"]), "Deployment");
    let pod = &deployment["spec"]["template"]["spec"];
    let (container, volume) = (&pod["containers"][0], &pod["volumes"][0]);
    let (mount, variables) = (&container["volumeMounts"][0], container["env"].as_array().unwrap());
    assert_eq!(
        (&volume["name"], &volume["configMap"]["name"]),
        (&mount["name"], &json!("callers"))
    );
    let file = format!("{}/ca.crt", mount["mountPath"].as_str().unwrap());
    assert!(variables.contains(&json!({"name": "EVENKEEL_CLIENT_CA", "value": file})));
    assert!(variables.contains(&json!({"name": "EVENKEEL_CLIENT_NAMES", "value": "a,b"})));
}
