//! The example of a policy engine on real pods, with every default.

use evenkeel_e2e::charts::Helm;
use evenkeel_e2e::on_node::{self, await_count};
use evenkeel_e2e::policies;
use evenkeel_e2e::stage::{IMAGE, NAMESPACE};
use evenkeel_e2e::traffic::{await_passing, steady};
use evenkeel_testkit::lab::Tool;

use crate::{PROGRAM, assert_lossless_with};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn helm_adds_a_webhook_in_one_upgrade_and_rolls_it_back_with_no_call_lost() {
    let node = on_node::start(IMAGE, PROGRAM.as_ref(), &["policy-engine"]).await.unwrap();
    node.load_image(policies::NEXT_IMAGE, PROGRAM.as_ref(), &["next-policy-engine"]).await.unwrap();
    let helm = Helm::on(&node, Tool::Helm).unwrap();
    policies::write_charts(&helm).unwrap();
    helm.run("install engine first --wait").await.unwrap();
    node.await_route(NAMESPACE, policies::NAME).await.unwrap();
    policies::enforce(&node).await.unwrap();
    let life = async {
        helm.run("upgrade engine next --wait").await?;
        await_passing(&node, &[policies::reserved()]).await?;
        await_count(&node, 2).await?;
        helm.run("rollback engine 1 --wait").await?;
        await_count(&node, 2).await
    };
    assert_lossless_with(&node, &policies::samples(), steady(), life).await;
}
