//! `ls` and `doctor` on several clusters.

use std::process::Stdio;

use evenkeel_objects::items;
use evenkeel_testkit::lab::{ControlPlane, PATIENCE};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::probe::configuration;
use crate::shared::SharedPlane;
use crate::{PROGRAM, evenkeel, evenkeel_text};

#[tokio::test]
async fn a_cluster_that_cannot_be_reached_is_a_row_and_holds_up_no_other() {
    let (broken, sound) = (ControlPlane::start().await.unwrap(), SharedPlane::join().await);
    let gone = json!({"service": {"namespace": "default", "name": "gone"}});
    broken.apply(configuration("left", gone, "configmaps")).await.unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    // Its plugin waits for a login until the test ends.
    let login = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "/bin/cat",
        "interactiveMode": "Always",
    });

    let mut all = json!({"clusters": [], "users": [], "contexts": []});
    for (name, cluster) in
        [("broken", &*broken), ("sound", &*sound), ("closed", &*broken), ("asks", &*broken)]
    {
        let own: Value = std::fs::read_to_string(cluster.kubeconfig()).unwrap().parse().unwrap();
        let (mut server, mut user) =
            (own["clusters"][0]["cluster"].clone(), own["users"][0]["user"].clone());
        match name {
            "closed" => server["server"] = format!("https://{closed}").into(),
            "asks" => user = json!({"exec": login}),
            _ => {}
        }
        let context = json!({"cluster": name, "user": name});
        for (list, key, value) in [
            ("clusters", "cluster", server),
            ("users", "user", user),
            ("contexts", "context", context),
        ] {
            all[list].as_array_mut().unwrap().push(json!({"name": name, key: value}));
        }
    }
    let file = format!(
        "--kubeconfig={}",
        broken.write_file("fleet.conf", all.to_string()).unwrap().display()
    );

    let three = [&file, "--context=sound", "--context=closed", "--context=broken"];
    let (code, report) = evenkeel(&broken, &[&["doctor"], &three[..]].concat()).await;
    let [first, second, third] = items(&report["clusters"]) else { panic!("{report}") };
    assert_eq!((code, &first["context"], &third["findings"]), (1, &json!("broken"), &json!([])));
    assert!(first["findings"][0]["fix"]["command"].as_str().unwrap().contains("--context=broken"));
    assert!(second["error"].as_str().unwrap().contains("cannot reach"), "{second}");
    let (code, printed) = evenkeel_text(&broken, &[&["ls"], &three[..]].concat()).await;
    assert!(
        code == 2
            && printed.contains("\nbroken   1 webhook, 1 down")
            && printed.contains("\nclosed   not seen: ")
    );
    for refused in [&["doctor", "--fix"][..], &["audit"], &["ls", "--all-contexts"]] {
        let (code, printed) = evenkeel_text(&broken, &[refused, &three[..]].concat()).await;
        assert!(code == 2 && printed.starts_with("error: ") && printed.contains("context"));
    }

    let mut ls = broken.command(PROGRAM);
    ls.args(["evenkeel", "ls", "--all-contexts", &file])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut ls = ls.spawn().unwrap();
    let mut lines = BufReader::new(ls.stdout.take().unwrap()).lines();
    let mut printed = 0;
    while printed < 2 {
        let line = timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
        printed += usize::from(line.starts_with("== "));
    }
    assert_eq!(ls.try_wait().unwrap(), None);
    assert_eq!(timeout(PATIENCE, ls.wait()).await.unwrap().unwrap().code(), Some(2));
}
