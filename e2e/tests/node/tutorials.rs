//! The tutorial that needs pods.

use std::path::Path;

use evenkeel_e2e::tutorial::{Reader, Step, steps};
use evenkeel_testkit::lab::Tool;

use crate::injected::{IMAGE, evenkeel, node_with_image};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn for_the_owner_of_a_webhook() {
    let (node, busybox) = (node_with_image().await, Path::new("/bin/busybox"));
    let bin = tempfile::tempdir().unwrap();
    std::fs::copy(busybox, bin.path().join("sh")).unwrap();
    std::fs::set_permissions(&bin, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let folders = [(bin.path(), "/bin")];
    node.load_image_with("docker.io/library/busybox:1.37", busybox, &[], &folders).await.unwrap();

    let mut reader = Reader::with(&[&evenkeel(), &Tool::Kubectl.path().await.unwrap()]).unwrap();
    for step in steps(include_str!("../../../docs/tutorial-sidecar.md")).unwrap() {
        let mut shell = node.command("/bin/bash");
        shell.env("IMAGE", IMAGE);
        reader.follow(&step, shell).await.unwrap();
        if matches!(step, Step::Run { line, .. } if line.contains("rollout status")) {
            node.await_route("words", "words").await.unwrap();
        }
    }
}
