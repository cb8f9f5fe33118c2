//! evenkeel's image, for a node.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use evenkeel_image::{Compression, Image, Layer, SYSTEM_ROOTS};
use evenkeel_testkit::lab::libraries_of;

/// The archive in `EVENKEEL_IMAGE`, or else one with the same layout, of `evenkeel` as it is built for tests.
pub async fn archive(evenkeel: &Path) -> Result<Vec<u8>> {
    if let Some(file) = env::var_os("EVENKEEL_IMAGE") {
        return fs::read(&file).with_context(|| format!("cannot read {}", file.display()));
    }
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let mut layer = Layer::new(architecture, fs::read(evenkeel)?, fs::read(SYSTEM_ROOTS)?);
    for library in libraries_of(&[evenkeel.into()]).await? {
        layer.add_library(&library, fs::read(&library)?);
    }
    let image = Image {
        layers: vec![layer],
        revision: "test".into(),
        created: jiff::Timestamp::UNIX_EPOCH,
        source: None,
        compression: Compression::none(),
    };
    tokio::task::spawn_blocking(move || image.to_tar()).await?
}

/// Puts into `root` the shared libraries that the program in [`archive`] needs, for an image in which
/// a hook is to run its copy. The one in `EVENKEEL_IMAGE` must do with none.
pub async fn copy_libraries(evenkeel: &Path, root: &Path) -> Result<()> {
    if env::var_os("EVENKEEL_IMAGE").is_none() {
        for library in libraries_of(&[evenkeel.into()]).await? {
            let copy = root.join(library.trim_start_matches('/'));
            fs::create_dir_all(copy.parent().context("a library has no folder")?)?;
            fs::copy(library, copy)?;
        }
    }
    Ok(())
}
