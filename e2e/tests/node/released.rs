//! From the last release to this one and back. `.ci/release` builds that release's programs into the
//! folder that `EVENKEEL_RELEASED` names.

use std::path::{Path, PathBuf};

use evenkeel_cluster::load::Pace;
use evenkeel_e2e::on_node::{await_count, roll_out};
use evenkeel_e2e::peer::Issuer;
use evenkeel_e2e::stage::NAMESPACE;
use evenkeel_e2e::{on_node, peer, stage, traffic};
use evenkeel_testkit::lab::Node;

use crate::injected::inject_with;
use crate::{PROGRAM, assert_lossless};

/// The programs of one release, and the image that is made from one of them.
struct Release {
    folder: PathBuf,
    image: &'static str,
}

fn releases() -> [Release; 2] {
    let old = std::env::var_os("EVENKEEL_RELEASED").expect("run this through .ci/release");
    [
        Release { folder: old.into(), image: "evenkeel.invalid/release:old" },
        Release {
            folder: Path::new(PROGRAM).with_file_name(""),
            image: "evenkeel.invalid/release:new",
        },
    ]
}

/// Installs the old release, and rolls to the new one and back. Each side's replicas, asked by its
/// own command, replace the root that the other side stored, and revoke it.
async fn there_and_back(node: &Node, releases: &[Release; 2], manifests: [String; 2]) {
    let rotate = async |side: usize| {
        stage::rotate(node, &releases[side].folder.join("evenkeel"), &["--revoke"]).await
    };
    roll_out(node, &manifests[0]).await.unwrap();
    traffic::await_serving(node).await.unwrap();
    let journey = async {
        rotate(0).await?;
        for side in [1, 0] {
            roll_out(node, &manifests[side]).await?;
            await_count(node, 2).await?;
            let images = on_node::kubectl(node, "get pods -o jsonpath={..spec..image}").await?;
            assert!(
                images.contains(releases[side].image) && !images.contains(releases[1 - side].image),
                "{images}"
            );
            rotate(side).await?;
        }
        Ok(())
    };
    assert_lossless(node, Pace::flat_out(4), journey).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root, and the last release"]
async fn the_example_rolls_from_the_last_release_and_back_and_loses_no_call() {
    let (node, releases) = (Node::start().await.unwrap(), releases());
    stage::create_namespace(&node).await.unwrap();
    let mut manifests = [String::new(), String::new()];
    for (Release { folder, image }, manifests) in releases.iter().zip(&mut manifests) {
        let program = folder.join("widget-operator");
        node.load_image(image, &program, &[]).await.unwrap();
        let mut print = node.command(program);
        print.args(["manifests", "--namespace", NAMESPACE, "--image", image]);
        *manifests = String::from_utf8(print.output().await.unwrap().stdout).unwrap();
    }
    there_and_back(&node, &releases, manifests).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root, Go, and the last release"]
async fn the_sidecar_rolls_from_the_last_release_and_back_and_loses_no_call() {
    let application = peer::build(Path::new(PROGRAM)).await.unwrap();
    let (node, releases) =
        (on_node::start(peer::IMAGE, &application, &[]).await.unwrap(), releases());
    let original = peer::manifests(Issuer::CertManager).unwrap();
    let mut manifests = [String::new(), String::new()];
    for (Release { folder, image }, manifests) in releases.iter().zip(&mut manifests) {
        let program = folder.join("evenkeel");
        node.load_image(image, &program, &[]).await.unwrap();
        *manifests = inject_with(&node, &program, image, &original, &["--mode=own"]).await;
    }
    there_and_back(&node, &releases, manifests).await;
}
