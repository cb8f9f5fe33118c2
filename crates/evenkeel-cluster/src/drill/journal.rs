//! Keeps on disk what a drill has yet to put back, for the next run if this one is killed.
//!
//! It is not kept in the cluster: whoever could edit it there could have an admin apply any patch.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::subject::Subject;
use crate::snapshot::escape;

pub(super) struct Journal {
    /// There is none without a home.
    file: Option<PathBuf>,
}

impl Journal {
    /// A Deployment's uid tells it from any other, in any cluster.
    pub fn of(subject: &Subject) -> Self {
        let state = env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty());
        let state =
            state.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".local/state")));
        let name =
            format!("evenkeel/drill-{}.json", escape(subject.deployment.text("/metadata/uid")));
        Self { file: state.map(|folder| folder.join(name)) }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let Some(file) = &self.file else { return Ok(Vec::new()) };
        let missing = [ErrorKind::NotFound, ErrorKind::NotADirectory];
        let entries = match fs::read(file) {
            Err(error) if missing.contains(&error.kind()) => return Ok(Vec::new()),
            read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
        };
        let file = file.display();
        entries.with_context(|| {
            format!("cannot read what an earlier drill left: see to it, and delete {file}")
        })
    }

    pub fn write<T: Serialize>(&self, entries: &[T]) -> Result<()> {
        if entries.is_empty() && !self.file.as_ref().is_some_and(|file| file.exists()) {
            return Ok(());
        }
        let file = self.file.as_ref().context("there is no home folder to keep a record in")?;
        let write = || {
            if entries.is_empty() {
                return fs::remove_file(file);
            }
            let partial = file.with_extension("partial");
            fs::create_dir_all(file.with_file_name(""))?;
            fs::write(&partial, serde_json::to_vec(entries)?)?;
            fs::rename(partial, file)
        };
        write().with_context(|| format!("cannot keep a record in {}", file.display()))
    }
}
