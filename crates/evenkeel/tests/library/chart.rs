use std::fs;

use evenkeel::{Chart, Install};

use crate::manifests::{custom_resource, webhooks};

fn install(namespace: &str) -> Install {
    Install::in_cluster(namespace, "example.com/test:1")
}

fn chart() -> Chart {
    webhooks().chart("1.0.0", install).unwrap()
}

#[test]
fn a_chart_that_cannot_work_is_refused_with_the_way_out() {
    let refusal = |version, install: fn(&str) -> Install| {
        webhooks().chart(version, install).unwrap_err().to_string()
    };
    for (error, says) in [
        (refusal("1.0", install), "use one such as 1.2.0"),
        (refusal("1.0.0", |_| install("fixed")), "the namespace that the closure is given"),
        (refusal("1.0.0", |it| Install::at_url(it, "https://host")), "needs Install::in_cluster"),
        (refusal("1.0.0", |it| install(it).object(custom_resource())), "put it in another chart"),
        (refusal("1.0.0", |it| install(it).edit_pod(|pod| pod.spec = None)), "keep it in edit_pod"),
    ] {
        assert!(error.contains(says), "{error}");
    }
}

#[test]
fn it_is_written_over_an_earlier_run_and_over_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let (theirs, ours) = (folder.path().join("values.yaml"), folder.path().join("new/chart"));
    fs::write(&theirs, "mine: true").unwrap();
    let error = chart().write_to(&folder).unwrap_err().to_string();
    assert!(error.contains("name a new folder"), "{error}");
    assert_eq!(fs::read_to_string(theirs).unwrap(), "mine: true");

    chart().write_to(&ours).unwrap();
    fs::write(ours.join("templates/own.yaml"), "").unwrap();
    webhooks().chart("2.0.0", install).unwrap().write_to(&ours).unwrap();
    assert!(fs::read_to_string(ours.join("Chart.yaml")).unwrap().contains("2.0.0"));
    assert!(ours.join("templates/own.yaml").exists());
}
