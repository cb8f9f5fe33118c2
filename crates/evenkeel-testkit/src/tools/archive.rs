//! Downloads an archive of programs, and unpacks them.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{Algorithm, digest};
use ureq::tls::{RootCerts, TlsConfig};

const LIMIT: u64 = 512 << 20;

/// What is at `url`, provided that it has this `checksum`.
pub(super) fn download(url: &str, hash: &'static Algorithm, checksum: &str) -> Result<Vec<u8>> {
    let archive = get(url).with_context(|| format!("cannot download {url}"))?;
    ensure!(hex::encode(digest(hash, &archive)) == checksum, "{url} has the wrong checksum");
    Ok(archive)
}

fn get(url: &str) -> Result<Vec<u8>> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(
            Arc::new(rustls::crypto::aws_lc_rs::default_provider()),
        );
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(1800)));
    let mut response = config.build().new_agent().get(url).call()?;
    Ok(response.body_mut().with_config().limit(LIMIT).read_to_vec()?)
}

/// Puts the files in the archive's `folder` straight `into` another.
pub(super) fn unpack_programs(tar: impl Read, folder: &str, into: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let (true, Some(name)) = (path.parent() == Some(Path::new(folder)), path.file_name()) {
            entry.unpack(into.join(name))?;
        }
    }
    Ok(())
}
