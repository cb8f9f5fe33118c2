//! Reads the user's files, folders and stdin.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use evenkeel_diagnose::Packed;
use evenkeel_objects::{Object, manifest};
use walkdir::WalkDir;

const MAX_FILES: usize = 100_000;
const MAX_TOTAL_BYTES: usize = 512 << 20;

/// The objects in `paths`. `-` is stdin, and a folder is searched for YAML and JSON.
pub(crate) fn read_manifests(paths: &[PathBuf]) -> Result<Vec<Object>> {
    read_objects(&expand(paths)?, |object| object)
}

/// The objects in `paths`, for the rules. There must be some, and they must be as they are applied.
pub(crate) fn read_rendered(paths: &[PathBuf]) -> Result<Vec<Packed>> {
    let files = expand(paths)?;
    files.iter().try_for_each(|file| check_rendered(file))?;
    let objects = read_objects(&files, Packed::new)?;
    // Most likely the command before us in a pipe has failed, and CI must not pass on that.
    ensure!(
        !objects.is_empty(),
        "the input holds no Kubernetes object: check the path, or what renders it"
    );
    Ok(objects)
}

/// kustomize's sources are not what is applied: their names are yet to change, and a patch looks like
/// an object with most of its fields missing.
fn check_rendered(file: &Path) -> Result<()> {
    if is_kustomization(file)
        && let Some(field) = manifest::transformer_in(&read(file)?)
    {
        bail!(
            "{} has {field}, so these files are not what is applied. Render them first: kustomize \
             build FOLDER | evenkeel lint -",
            file.display()
        );
    }
    Ok(())
}

/// What `reduce` leaves of each object in `files`.
pub(crate) fn read_objects<T>(files: &[PathBuf], reduce: fn(Object) -> T) -> Result<Vec<T>> {
    let mut objects = Vec::new();
    let mut budget = Budget::default();
    for file in files {
        objects.extend(manifest::read_with(&name(file), &budget.read(file)?, reduce)?);
    }
    Ok(objects)
}

/// How many bytes of one input have been read.
#[derive(Default)]
pub(crate) struct Budget(usize);

impl Budget {
    /// As [`read`], within the limit for all the files together.
    pub fn read(&mut self, file: &Path) -> Result<Vec<u8>> {
        let bytes = read(file)?;
        self.0 += bytes.len();
        ensure!(
            self.0 <= MAX_TOTAL_BYTES,
            "the input is over the limit of {} MiB: name fewer files",
            MAX_TOTAL_BYTES >> 20
        );
        Ok(bytes)
    }
}

/// What messages call `file`.
pub(crate) fn name(file: &Path) -> Cow<'_, str> {
    if file == Path::new("-") { "stdin".into() } else { file.to_string_lossy() }
}

/// A file, or stdin for `-`. It reads one byte past the limit, which is enough to refuse it.
pub(crate) fn read(file: &Path) -> Result<Vec<u8>> {
    let source: io::Result<Box<dyn Read>> = if file == Path::new("-") {
        Ok(Box::new(io::stdin()))
    } else {
        File::open(file).map(|file| Box::new(file) as _)
    };
    let mut bytes = Vec::new();
    let read = source
        .and_then(|source| source.take(manifest::MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(bytes)
}

/// Whether `file` has one of the names that kustomize looks for.
pub(crate) fn is_kustomization(file: &Path) -> bool {
    ["kustomization.yaml", "kustomization.yml", "Kustomization"].iter().any(|it| file.ends_with(it))
}

/// The files that `paths` stand for.
pub(crate) fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(visible) {
            let file = entry
                .map_err(|error| anyhow::anyhow!("cannot read the folder: {error}"))?
                .into_path();
            let named = |extension: &&str| {
                file.extension().is_some_and(|e| e.eq_ignore_ascii_case(extension))
            };
            if (["yaml", "yml", "json"].iter().any(named) || is_kustomization(&file))
                && file.is_file()
            {
                files.push(file);
            }
            ensure!(
                files.len() <= MAX_FILES,
                "there are over {MAX_FILES} manifests: name a smaller folder"
            );
        }
    }
    let mut seen = std::collections::BTreeSet::new();
    files.retain(|file| seen.insert(file.clone()));
    Ok(files)
}
