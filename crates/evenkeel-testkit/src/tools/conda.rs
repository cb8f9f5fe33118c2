//! Programs from conda-forge, pinned by checksum.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::SHA256;

use super::archive::{download, unpack_programs};
use super::cache;

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge/linux-64";

/// Whether the pinned builds run on this machine.
pub(super) const RUNS_HERE: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// These programs need nothing but libc, so unpacking `bin/` is the whole install.
#[derive(Clone, Copy)]
pub(super) struct Package {
    file: &'static str,
    sha256: &'static str,
}

/// One version of Kubernetes.
#[derive(Clone, Copy)]
pub(super) struct Release {
    pub server: Package,
    pub node: Package,
    pub client: Package,
}

pub(super) const V1_34: Release = Release {
    server: Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    },
    node: Package {
        file: "kubernetes-node-1.34.3-h6950dcc_0.conda",
        sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
    },
    client: Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    },
};
pub(super) const V1_30: Release = Release {
    server: Package {
        file: "kubernetes-server-1.30.3-haa56f51_0.conda",
        sha256: "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6",
    },
    node: Package {
        file: "kubernetes-node-1.30.3-haa56f51_0.conda",
        sha256: "f68ae0e802d5db2bdbdb46b512a7b64fcf3eac339c10330ce77e48ec2581595e",
    },
    client: Package {
        file: "kubernetes-client-1.30.3-haa56f51_0.conda",
        sha256: "88b0ac855600f255ae60a4c58a11ceee2258e520e3f9d2a90dead86ffe89f1a5",
    },
};
pub(super) const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};
pub(super) const HELM: Package = Package {
    file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
};
pub(super) const HELM_3: Package = Package {
    file: "kubernetes-helm-3.19.0-h519d9b9_0.conda",
    sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
};
pub(super) const KUSTOMIZE: Package = Package {
    file: "kustomize-5.8.1-ha8f183a_0.conda",
    sha256: "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
};

/// The folder with the package's programs.
pub(super) fn fetch(Package { file, sha256 }: Package) -> Result<PathBuf> {
    ensure!(RUNS_HERE, "the pinned build is for x86-64 Linux");
    cache::folder(file, |into| {
        let archive = download(&format!("{CHANNEL}/{file}"), &SHA256, sha256)?;
        unpack(file, archive, into).with_context(|| format!("cannot unpack {file}"))
    })
}

fn unpack(file: &str, archive: Vec<u8>, into: &Path) -> Result<()> {
    if file.ends_with(".tar.bz2") {
        return Ok(unpack_programs(bzip2::read::BzDecoder::new(&archive[..]), "bin", into)?);
    }
    let Some(stem) = file.strip_suffix(".conda") else { bail!("it is no conda package") };
    let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
    let tar = zstd::Decoder::new(zip.by_name(&format!("pkg-{stem}.tar.zst"))?)?;
    Ok(unpack_programs(tar, "bin", into)?)
}
