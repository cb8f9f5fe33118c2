//! What it costs when one of two real pods falls silent.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use evenkeel_cluster::load::Pace;

use crate::on_node;
use crate::stage::{NAME, NAMESPACE};
use crate::traffic::during;

/// Long enough for the probes to notice, and for every call in flight to time out.
const WATCHED: Duration = Duration::from_secs(60);

/// With this many, the API server holds connections to both pods.
const IN_FLIGHT: usize = 16;

pub(super) async fn run(program: &Path) -> Result<()> {
    for what in ["frozen", "unplugged"] {
        let node = on_node::install(program, 2).await?;
        let pod = on_node::pods(&node).await?.remove(0);
        let silence = async {
            match what {
                "frozen" => node.freeze_container(NAMESPACE, &pod, NAME).await?,
                _ => node.unplug_pod(NAMESPACE, &pod, NAME).await?,
            }
            tokio::time::sleep(WATCHED).await;
            Ok(())
        };
        let pace = Pace { pause: Duration::from_millis(100), ..Pace::flat_out(IN_FLIGHT) };
        let tally = during(&[&node], pace, silence).await?;
        let last = tally.timeline.iter().rposition(|second| second.failed > 0).unwrap_or(0);
        println!("one of two pods {what}: the last lost call was sent in second {last}; {tally}");
    }
    Ok(())
}
