//! Looks for what got in unchecked, with reads and dry runs alone.

mod census;
mod objects;
mod owners;
mod pods;
mod tester;

use anyhow::{Result, ensure};
use evenkeel_admission::audit::{Gap, Report};
use kube::Config;

use self::census::Selection;
pub use self::census::Tick;
use self::tester::Tester;
use crate::api;
use crate::snapshot::{Snapshot, policies, queries};

/// Dry runs a second. kube-controller-manager gives each controller as much.
pub const DEFAULT_RATE: u32 = 20;

/// What to audit.
#[expect(missing_docs, reason = "named as the command's flags")]
pub struct Audit {
    pub namespace: Option<String>,
    pub selector: Option<String>,
    pub rate: u32,
    pub pods_only: bool,
}

impl Audit {
    /// Reads through `reader`. The dry runs are the `writer`'s.
    pub async fn run(
        &self,
        reader: &Config,
        writer: &Config,
        tick: &dyn Fn(Tick<'_>),
    ) -> Result<Report> {
        let client = api::client(reader)?;
        let mut snapshot = Snapshot::of_targets(&client, &[]).await?;
        let mut report = Report::default();
        for unread in std::mem::take(&mut snapshot.blind_spots) {
            Gap::note(&mut report.not_seen, unread, None);
        }
        // Their labels spare some dry runs.
        snapshot.add(&client, |_| queries::namespaces()).await?;
        snapshot.add_catalog(&client).await;
        let inventory = snapshot.inventory()?;

        if let Some(name) =
            self.namespace.as_ref().filter(|_| inventory.is_complete("Namespace", ""))
        {
            ensure!(inventory.labels_of(name).is_some(), "there is no namespace {name}: check -n");
        }

        let selection = Selection {
            client: &client,
            namespace: self.namespace.as_deref(),
            labels: self.selector.as_deref(),
            tick,
        };
        let mut tester = Tester::start(writer, &client, &inventory, self.rate).await?;
        pods::audit(&selection, &mut tester, &mut report).await?;
        if !self.pods_only {
            objects::audit(&selection, &mut tester, &mut report).await;
            if !policies(&client, &inventory.catalog).await.0.is_empty() {
                Gap::note(
                    &mut report.not_tested,
                    "objects that only an admission policy covers",
                    None,
                );
            }
        }
        tester.finish(&mut report).await;
        Ok(report)
    }
}
