//! Runs one command on several clusters at once. One that hangs holds up no other.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use evenkeel_core::text::one_line;
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::connection::Connection;
use crate::health::Health;
use crate::output;
use crate::output::{Tone, counted};

/// More than most fleets have clusters that are down.
const AT_ONCE: usize = 32;

/// Each request has a limit of its own, but a plugin that waits for a login has none.
const PATIENCE: Duration = Duration::from_secs(5 * 60);

#[derive(Debug, clap::Args)]
pub(crate) struct Contexts {
    /// Look at the cluster of every context in the kubeconfig.
    #[arg(long)]
    all_contexts: bool,
}

/// Several clusters.
pub(crate) struct Fleet(Vec<Connection>);

/// What a command does with each of them.
pub(crate) trait Survey: Send + Sync + 'static {
    type Found: Send + 'static;

    async fn look(&self, connection: &Connection) -> Result<Self::Found>;
    fn print(&self, found: &Self::Found) -> io::Result<()>;
    fn json(&self, found: &Self::Found) -> Value;
    /// For the cluster's row.
    fn summary(&self, found: &Self::Found) -> Result<(Health, String)>;
}

/// By context.
type Rows = BTreeMap<String, Result<(Health, String)>>;

impl Contexts {
    /// `None` if one cluster is meant.
    pub fn fleet(&self, connection: &Connection) -> Result<Option<Fleet>> {
        Ok(connection.fleet(self.all_contexts)?.map(Fleet))
    }
}

impl Fleet {
    /// Prints each cluster as it ends, and then a row for each. JSON comes all at once.
    pub async fn survey<S: Survey>(self, survey: S, is_json: bool) -> Result<Health> {
        let survey = Arc::new(survey);
        let looks = self.0.into_iter().map(|connection| look(survey.clone(), connection));
        let mut looks = futures::stream::iter(looks).buffer_unordered(AT_ONCE);
        let mut rows = Rows::new();
        let mut clusters = BTreeMap::new();
        while let Some((context, found)) = looks.next().await {
            let mut cluster = json!({});
            if let Some(found) = found.as_ref().ok().filter(|_| is_json) {
                cluster = survey.json(found);
            } else if let Ok(found) = &found {
                output::line(format_args!("== {context}"))?;
                survey.print(found)?;
                output::line("")?;
            }
            let row = found.and_then(|found| survey.summary(&found));
            cluster["context"] = context.as_str().into();
            cluster["error"] = json!(row.as_ref().err().map(|error| format!("{error:#}")));
            clusters.insert(context.clone(), cluster);
            rows.insert(context, row);
        }
        if is_json {
            output::json(&json!({"clusters": Vec::from_iter(clusters.into_values())}))?;
        } else {
            print_rows(&rows)?;
        }
        if rows.values().any(|row| matches!(row, Ok((Health::Faulty, _)))) {
            return Ok(Health::Faulty);
        }
        let failed = rows.values().filter(|row| row.is_err()).count();
        ensure!(
            failed == 0,
            "{} of {} could not be looked at",
            counted(failed, "cluster"),
            rows.len()
        );
        Ok(Health::Well)
    }
}

/// On a thread of its own, since kube runs a credential plugin without yielding.
async fn look<S: Survey>(survey: Arc<S>, connection: Connection) -> (String, Result<S::Found>) {
    let context = connection.context_name();
    let thread =
        tokio::task::spawn_blocking(move || Handle::current().block_on(survey.look(&connection)));
    let found = match tokio::time::timeout(PATIENCE, thread).await {
        Ok(ended) => ended.unwrap_or_else(|error| Err(error.into())),
        Err(_) => Err(anyhow!("it had not ended after {PATIENCE:?}")),
    };
    (context, found)
}

fn print_rows(rows: &Rows) -> io::Result<()> {
    let width =
        rows.keys().map(|context| context.chars().count()).max().unwrap_or(0).max("CONTEXT".len());
    output::line(format_args!("{:width$}  RESULT", "CONTEXT"))?;
    rows.iter().try_for_each(|(context, row)| {
        let result = match row {
            Ok((Health::Well, summary)) => (None, summary.clone()),
            Ok((Health::Faulty, summary)) => (Some(Tone::Bad), summary.clone()),
            Err(error) => (Some(Tone::Doubtful), one_line(&format!("not seen: {error:#}"), 500)),
        };
        output::parts([(None, format!("{context:width$}  ")), result])
    })
}
