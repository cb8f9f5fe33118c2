//! The tutorials that need no pods.

use std::path::Path;

use evenkeel_e2e::tutorial::{Reader, steps};
use evenkeel_testkit::lab::{ControlPlane, Tool};
use tokio::process::Command;

use crate::PROGRAM;

async fn reader() -> Reader {
    let evenkeel = Path::new(PROGRAM).with_file_name("evenkeel");
    Reader::with(&[&evenkeel, &Tool::Kubectl.path().await.unwrap()]).unwrap()
}

#[tokio::test]
async fn for_the_admin_on_call_and_the_readme_shows_the_same() {
    let (cluster, mut reader) = (ControlPlane::start().await.unwrap(), reader().await);
    let page = include_str!("../../../docs/tutorial-admin.md");
    for step in steps(page).unwrap() {
        reader.follow(&step, cluster.command("/bin/bash")).await.unwrap();
    }
    let (_, shown) = include_str!("../../../README.md").split_once("$ evenkeel doctor\n").unwrap();
    for line in shown.lines().take_while(|line| *line != "```") {
        assert!(page.lines().any(|own| own == line), "{line}");
    }
}

#[tokio::test]
#[ignore = "builds the last commit in a new project"]
async fn for_an_operator_author() {
    let (mut reader, checkout) = (reader().await, concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let checkout = Path::new(checkout).canonicalize().unwrap();
    for step in steps(include_str!("../../../docs/tutorial-library.md")).unwrap() {
        let mut shell = Command::new("/bin/bash");
        shell.env("URL", format!("file://{}", checkout.display())).env("KUBECONFIG", "/dev/null");
        // The project must choose its own, and not inherit the workspace's.
        shell.env_remove("K8S_OPENAPI_ENABLED_VERSION");
        // As for `.ci/install`, whose dependencies it shares.
        shell.env(
            "CARGO_TARGET_DIR",
            Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("install"),
        );
        shell.env("CARGO_PROFILE_DEV_DEBUG", "false");
        reader.follow(&step, shell).await.unwrap();
    }
}
