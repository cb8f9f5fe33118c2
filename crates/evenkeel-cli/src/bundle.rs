//! The files of an OLM bundle, open for editing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use evenkeel_core::install::olm_bundle::file_name;
use evenkeel_objects::Object;
use evenkeel_objects::manifest::{Editor, Edits, to_yaml};
use walkdir::WalkDir;

use crate::files;

const MANIFESTS: &str = "manifests";

pub(crate) struct BundleFolder {
    root: PathBuf,
    /// Where its objects are, within the root.
    manifests: PathBuf,
    /// By their paths within the root.
    editors: Vec<(PathBuf, Editor)>,
}

impl BundleFolder {
    /// `root` has the objects in `manifests`, or is that folder.
    pub fn open(root: &Path) -> Result<Self> {
        let manifests = PathBuf::from(if root.join(MANIFESTS).is_dir() { MANIFESTS } else { "" });
        let mut editors = Vec::new();
        let mut budget = files::Budget::default();
        for file in files::expand(&[root.join(&manifests)])? {
            let editor = Editor::open(&files::name(&file), &budget.read(&file)?)?;
            editors.push((file.strip_prefix(root)?.to_owned(), editor));
        }
        Ok(Self { root: root.into(), manifests, editors })
    }

    pub fn objects(&self) -> Vec<Arc<Object>> {
        self.editors.iter().flat_map(|(_, editor)| editor.objects.clone()).collect()
    }

    /// Its objects with `edits`, as one stream.
    pub fn to_stream(&self, edits: &Edits) -> String {
        let files = self.editors.iter().zip(self.edits_by_file(edits));
        let old = files.map(|((_, editor), own)| editor.render(&own));
        let all = old.chain(edits.before.values().flatten().map(to_yaml));
        let end = |text: &str| if text.ends_with('\n') { "" } else { "\n" };
        all.map(|text| format!("---\n{}{}", text.trim_start_matches('\u{feff}'), end(&text)))
            .collect()
    }

    /// The changes that `edits` make to the objects of each file.
    fn edits_by_file(&self, edits: &Edits) -> Vec<Edits> {
        let mut each = Vec::new();
        let mut first = 0;
        for (_, editor) in &self.editors {
            let own = edits.changed.range(first..first + editor.objects.len());
            let changed = BTreeMap::from_iter(own.map(|(at, value)| (at - first, value.clone())));
            each.push(Edits { changed, ..Edits::default() });
            first += editor.objects.len();
        }
        each
    }

    /// Writes it with `edits` into `folder`, which is its own, or else new or empty.
    pub fn write_to(&self, folder: &Path, edits: &Edits) -> Result<()> {
        let texts = self.changed_files(edits)?;
        let is_in_place = folder.exists() && folder.canonicalize()? == self.root.canonicalize()?;
        if !is_in_place {
            self.copy_to(folder)?;
        }
        texts.iter().try_for_each(|(path, text)| write(&folder.join(path), text.as_bytes()))
    }

    /// The new text of each file that changes or is added, by its path within the root.
    fn changed_files(&self, edits: &Edits) -> Result<BTreeMap<PathBuf, String>> {
        let mut texts = BTreeMap::new();
        for ((path, editor), own) in self.editors.iter().zip(self.edits_by_file(edits)) {
            if !own.changed.is_empty() {
                texts.insert(path.clone(), editor.render(&own));
            }
        }
        // OLM reads one object from each file.
        for object in edits.before.values().flatten() {
            let path = self.manifests.join(file_name(object));
            let taken = self.root.join(&path);
            ensure!(
                !taken.exists(),
                "an added object needs the file {}: rename it",
                taken.display()
            );
            texts.insert(path, to_yaml(object));
        }
        Ok(texts)
    }

    fn copy_to(&self, folder: &Path) -> Result<()> {
        ensure!(
            !fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()),
            "{} is not empty: name a new folder, or the bundle's own",
            folder.display()
        );
        // Listed first, since the copy may be inside the original.
        let entries = WalkDir::new(&self.root)
            .follow_links(true)
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        for file in entries.iter().map(|entry| entry.path()).filter(|path| path.is_file()) {
            let bytes =
                fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            write(&folder.join(file.strip_prefix(&self.root)?), &bytes)?;
        }
        Ok(())
    }
}

fn write(file: &Path, bytes: &[u8]) -> Result<()> {
    // What it leads to may be part of another install, which must get no barrier.
    if file.is_symlink() {
        fs::remove_file(file).with_context(|| format!("cannot replace {}", file.display()))?;
    }
    let made = file.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(file, bytes))
        .with_context(|| format!("cannot write {}", file.display()))
}
