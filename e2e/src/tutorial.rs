//! Follows a tutorial as its reader would.
//!
//! In a `console` block, a line after `$ ` is a command. The lines up to the next are what it must print,
//! in that order, with `...` for any text. Any other block starts with a comment that names its file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::process::Command;

/// What a tutorial asks of its reader.
#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    /// Save a file.
    Save {
        /// Its path, from the folder that the reader is in.
        name: &'a str,
        /// What it holds.
        text: &'a str,
    },
    /// Run a command.
    Run {
        /// For a shell.
        line: &'a str,
        /// Lines of its output.
        expected: Vec<&'a str>,
    },
}

/// The steps of a `page`, in order.
pub fn steps(page: &str) -> Result<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').context("a block has no lines")?;
        if language != "console" {
            let name = text.lines().next().and_then(|line| line.split(' ').nth(1));
            steps.push(Step::Save { name: name.context("a block names no file")?, text });
            continue;
        }
        for line in text.lines() {
            match (line.strip_prefix("$ "), steps.last_mut()) {
                (Some(line), _) => steps.push(Step::Run { line, expected: Vec::new() }),
                (None, Some(Step::Run { expected, .. })) => expected.push(line),
                (None, _) => anyhow::bail!("{line:?} comes from no command"),
            }
        }
    }
    Ok(steps)
}

/// Someone with a shell, in an empty folder.
pub struct Reader {
    folder: PathBuf,
    path: String,
    _home: TempDir,
}

impl Reader {
    /// One who has these `programs`, beside those on our own `PATH`.
    pub fn with(programs: &[&Path]) -> Result<Self> {
        let (home, mut path) = (tempfile::tempdir()?, std::env::var("PATH")?);
        for program in programs {
            path = format!("{}:{path}", program.with_file_name("").display());
        }
        Ok(Self { folder: home.path().into(), path, _home: home })
    }

    /// Takes one step, with a new `shell`. A command must fail if it is shown with an error or a refusal, and
    /// not otherwise.
    pub async fn follow(&mut self, step: &Step<'_>, mut shell: Command) -> Result<()> {
        let (line, expected) = match step {
            Step::Save { name, text } => return Ok(fs::write(self.folder.join(name), text)?),
            Step::Run { line, expected } => (line, expected),
        };
        if let Some(folder) = line.strip_prefix("cd ") {
            self.folder.push(folder);
            return Ok(());
        }
        shell.args(["-o", "pipefail", "-c", &format!("exec 2>&1; {line}")]);
        let output = shell.current_dir(&self.folder).env("PATH", &self.path).output().await?;
        let printed = String::from_utf8_lossy(&output.stdout);
        println!("$ {line}\n{printed}");
        let shows_error = expected
            .iter()
            .any(|it| it.to_lowercase().starts_with("error") || it.starts_with("refused"));
        ensure!(output.status.success() != shows_error, "{line} ended with {}", output.status);
        match first_missing(&printed, expected) {
            Some(missing) => anyhow::bail!("{line} did not print {missing:?}"),
            None => Ok(()),
        }
    }
}

fn first_missing<'a>(mut printed: &str, expected: &[&'a str]) -> Option<&'a str> {
    for piece in expected.iter().flat_map(|line| line.split("...")).map(str::trim) {
        let Some((_, rest)) = printed.split_once(piece) else { return Some(piece) };
        printed = rest;
    }
    None
}

#[test]
fn output_must_come_in_its_order() {
    assert_eq!(first_missing("a 12 b\nc\n", &["a ... b", "", "c"]), None);
    assert_eq!(first_missing("a 12 b\nc\n", &["c", "a ..."]), Some("a"));
}
