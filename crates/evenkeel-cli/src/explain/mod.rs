//! `evenkeel explain`.

mod text;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use evenkeel_admission::explain::Verdict;
use evenkeel_cluster::explain::{Explainer, Subject};
use evenkeel_core::text::one_line;
use serde_json::json;

use crate::connection::Connection;
use crate::flags::{Reach, Writer};
use crate::health::Health;
use crate::output::{Output, counted};
use crate::{files, output};

/// Each costs every webhook on its way two calls.
const MOST_OBJECTS: usize = 1000;

#[derive(Debug, clap::Args)]
pub(crate) struct Explain {
    /// Manifests to explain the apply of, or a live object such as deployment/NAME.
    #[arg(required = true, value_name = "FILE|DIR|-|KIND/NAME")]
    subjects: Vec<PathBuf>,
    #[command(flatten)]
    writer: Writer,
    /// Print a Secret's values.
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    reach: Reach,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Explain {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let subjects = self.read(connection.namespace())?;
        let config = connection.config().await?;
        let writer = self.writer.config(&config);
        let mut explainer =
            Explainer::new(&config, &writer, self.reach.options(), self.show_secrets).await?;
        let mut explanations = Vec::new();
        let mut unexplained = Vec::new();
        for subject in &subjects {
            match explainer.explain(subject).await {
                Ok(more) => {
                    if self.output == Output::Text {
                        more.iter().try_for_each(text::print)?;
                    }
                    explanations.extend(more);
                }
                Err(error) if subjects.len() == 1 => return Err(error),
                Err(error) => unexplained.push(format!("{error:#}")),
            }
        }
        let not_seen = [&explainer.not_seen[..], &unexplained].concat();
        match self.output {
            Output::Text => {
                not_seen.iter().try_for_each(|it| output::line(format_args!("not seen: {it}")))?
            }
            Output::Json => output::json(&json!({"writes": explanations, "notSeen": not_seen}))?,
        }
        let count = |verdict| explanations.iter().filter(|it| it.verdict == verdict).count();
        match count(Verdict::Unknown) + unexplained.len() {
            _ if count(Verdict::Refused) > 0 => Ok(Health::Faulty),
            0 => Ok(Health::Well),
            unknown => bail!("a dry run could not decide {}", counted(unknown, "write")),
        }
    }

    fn read(&self, namespace: Option<&str>) -> Result<Vec<Subject>> {
        let mut subjects = Vec::from_iter(self.subjects.iter().filter_map(|it| live_object(it)));
        let paths =
            Vec::from_iter(self.subjects.iter().filter(|it| live_object(it).is_none()).cloned());
        for object in files::read_manifests(&paths)? {
            let own = object.namespace();
            ensure!(
                own.is_empty() || namespace.is_none_or(|asked| asked == own),
                "{} is in the namespace {}, and -n names another: leave -n out",
                object.reference(),
                one_line(own, 100)
            );
            subjects.push(Subject::Written(object));
        }
        ensure!(
            !subjects.is_empty(),
            "the input holds no Kubernetes object: check the path, or what renders it"
        );
        ensure!(
            subjects.len() <= MOST_OBJECTS,
            "the input has over {MOST_OBJECTS} objects: name fewer files"
        );
        Ok(subjects)
    }
}

/// A file of that name comes first, and a misspelt one is no object.
fn live_object(word: &Path) -> Option<Subject> {
    let (kind, name) = word.to_str()?.split_once('/')?;
    let is_a_path = word.exists()
        || !kind.starts_with(|c: char| c.is_ascii_alphabetic())
        || name.is_empty()
        || name.contains('/')
        || (Path::new(kind).is_dir()
            && [".yaml", ".yml", ".json"].iter().any(|it| name.ends_with(it)));
    (!is_a_path).then(|| Subject::Live { kind: kind.into(), name: name.into() })
}
