//! A container image made from one program, with no registry and no builder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;
use tokio::process::Command;
use walkdir::{DirEntry, WalkDir};

/// An archive in the form of `docker save`, with `program`, `folders` and their shared libraries in
/// one layer.
pub(super) async fn build(
    name: &str,
    program: &Path,
    args: &[&str],
    folders: &[(&Path, &str)],
) -> Result<Vec<u8>> {
    let file_name =
        program.file_name().and_then(|name| name.to_str()).context("the program has no name")?;
    let mut layer = tar::Builder::new(Vec::new());
    // A linker leaves holes in its output, and containerd cannot read a sparse entry.
    layer.sparse(false);
    layer.append_path_with_name(program, file_name)?;
    let mut linked = vec![program.to_owned()];
    for (folder, place) in folders {
        layer.append_dir_all(place.trim_start_matches('/'), folder)?;
        let files = WalkDir::new(folder).into_iter().flatten().map(DirEntry::into_path);
        linked.extend(files.filter(|file| file.extension().is_some_and(|it| it == "so")));
    }
    for library in libraries_of(&linked).await? {
        layer.append_path_with_name(&library, &library[1..])?;
    }
    let layer = layer.into_inner()?;

    let program = format!("/{file_name}");
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": {"Entrypoint": ([&[program.as_str()], args].concat()), "User": "65532:65532"},
        "rootfs": {
            "type": "layers",
            "diff_ids": [format!("sha256:{}", hex::encode(digest(&SHA256, &layer)))],
        },
    });
    let manifest = json!([{"RepoTags": [name], "Config": "config.json", "Layers": ["layer.tar"]}]);
    let mut archive = tar::Builder::new(Vec::new());
    for (path, contents) in [
        ("manifest.json", manifest.to_string().into_bytes()),
        ("config.json", config.to_string().into_bytes()),
        ("layer.tar", layer),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, path, &contents[..])?;
    }
    Ok(archive.into_inner()?)
}

/// The paths of the shared libraries that `files` need.
pub async fn libraries_of(files: &[PathBuf]) -> Result<BTreeSet<String>> {
    // ldd fails on a static program, which needs no libraries.
    let listed = Command::new("ldd").args(files).output().await.context("cannot run ldd")?.stdout;
    let listed = String::from_utf8(listed)?;
    let paths = listed.split_whitespace().filter(|word| word.starts_with('/'));
    // With several files, each one's list has its name for a heading.
    Ok(paths.filter(|path| !path.ends_with(':')).map(str::to_owned).collect())
}
