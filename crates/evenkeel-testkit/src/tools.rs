//! Finds the Kubernetes binaries, or fetches them once from conda-forge.

use std::env;
use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use ureq::tls::{RootCerts, TlsConfig};

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge/linux-64";
const DOWNLOAD_LIMIT: u64 = 512 << 20;

/// A program that a test cluster runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "named for the programs")]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubelet,
    KubeProxy,
    Kubectl,
    Helm,
}

/// A conda package's file name and SHA-256. These programs need nothing but libc, so unpacking
/// `bin/` is the whole install.
type Package = (&'static str, &'static str);

const ETCD: Package = (
    "etcd-3.4.16-ha8f183a_0.tar.bz2",
    "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
);
/// The server, node and client of each Kubernetes version, the default first.
const KUBERNETES: [[Package; 3]; 2] = [
    [
        (
            "kubernetes-server-1.34.3-h6950dcc_0.conda",
            "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        ),
        (
            "kubernetes-node-1.34.3-h6950dcc_0.conda",
            "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        ),
        (
            "kubernetes-client-1.34.3-h6950dcc_0.conda",
            "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        ),
    ],
    [
        (
            "kubernetes-server-1.30.3-haa56f51_0.conda",
            "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6",
        ),
        (
            "kubernetes-node-1.30.3-haa56f51_0.conda",
            "f68ae0e802d5db2bdbdb46b512a7b64fcf3eac339c10330ce77e48ec2581595e",
        ),
        (
            "kubernetes-client-1.30.3-haa56f51_0.conda",
            "88b0ac855600f255ae60a4c58a11ceee2258e520e3f9d2a90dead86ffe89f1a5",
        ),
    ],
];
const HELM: Package = (
    "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
);

impl Tool {
    /// The program: from `KUBEBUILDER_ASSETS`, from `PATH`, or else from the cache. A version in
    /// `EVENKEEL_KUBERNETES`, such as `1.30`, always comes from the cache.
    pub async fn path(self) -> Result<PathBuf> {
        let version = env::var("EVENKEEL_KUBERNETES").ok();
        let is_it = |[(file, _), ..]: &[Package; 3]| {
            version.iter().all(|it| file.contains(&format!("-{it}.")))
        };
        let packages = KUBERNETES.into_iter().find(is_it);
        let (name, package) =
            self.source(packages.context("EVENKEEL_KUBERNETES must be 1.30 or 1.34")?);
        let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
        // The clients that people have installed are often of another age than the test server.
        let path = env::var_os("PATH").filter(|_| ![Self::Kubectl, Self::Helm].contains(&self));
        let folders = assets.into_iter().chain(path.iter().flat_map(env::split_paths));
        let folders = folders.filter(|_| version.is_none());
        if let Some(found) = folders.map(|folder| folder.join(name)).find(|file| file.is_file()) {
            return Ok(std::path::absolute(found)?);
        }
        let fetched = tokio::task::spawn_blocking(move || fetch(package)).await?;
        let advice = |cause| {
            anyhow::anyhow!(
                "install {name} into the folder that KUBEBUILDER_ASSETS names: {cause:#}"
            )
        };
        Ok(fetched.map_err(advice)?.join(name))
    }

    fn source(self, [server, node, client]: [Package; 3]) -> (&'static str, Package) {
        match self {
            Self::Etcd => ("etcd", ETCD),
            Self::ApiServer => ("kube-apiserver", server),
            Self::ControllerManager => ("kube-controller-manager", server),
            Self::Scheduler => ("kube-scheduler", server),
            Self::Kubelet => ("kubelet", node),
            Self::KubeProxy => ("kube-proxy", node),
            Self::Kubectl => ("kubectl", client),
            Self::Helm => ("helm", HELM),
        }
    }
}

/// The folder with the package's programs.
fn fetch((file, sha256): Package) -> Result<PathBuf> {
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "the pinned builds are for x86-64 Linux"
    );
    let home = || env::home_dir().map(|home| home.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
    let cache = std::path::absolute(cache.context("there is no home folder to cache it in")?)?
        .join("evenkeel");
    let folder = cache.join(file);
    if folder.exists() {
        return Ok(folder);
    }
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if !folder.exists() {
        eprintln!("fetching {file} into {}", cache.display());
        let archive = download(file).with_context(|| format!("cannot download {file}"))?;
        ensure!(hex::encode(digest(&SHA256, &archive)) == sha256, "{file} has the wrong checksum");
        // Unpacked aside and then renamed, so that a run that is killed leaves no half package.
        let partial = cache.join("partial");
        _ = fs::remove_dir_all(&partial);
        fs::create_dir(&partial)?;
        unpack(file, archive, &partial).with_context(|| format!("cannot unpack {file}"))?;
        fs::rename(partial, &folder)?;
    }
    Ok(folder)
}

fn download(file: &str) -> Result<Vec<u8>> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(
            Arc::new(rustls::crypto::aws_lc_rs::default_provider()),
        );
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(1800)));
    let mut response = config.build().new_agent().get(format!("{CHANNEL}/{file}")).call()?;
    Ok(response.body_mut().with_config().limit(DOWNLOAD_LIMIT).read_to_vec()?)
}

fn unpack(file: &str, archive: Vec<u8>, into: &Path) -> Result<()> {
    if file.ends_with(".tar.bz2") {
        return Ok(unpack_programs(bzip2::read::BzDecoder::new(&archive[..]), into)?);
    }
    let Some(stem) = file.strip_suffix(".conda") else { bail!("it is no conda package") };
    let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
    let tar = zstd::Decoder::new(zip.by_name(&format!("pkg-{stem}.tar.zst"))?)?;
    Ok(unpack_programs(tar, into)?)
}

fn unpack_programs(tar: impl Read, into: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let (true, Some(name)) = (path.parent() == Some(Path::new("bin")), path.file_name()) {
            entry.unpack(into.join(name))?;
        }
    }
    Ok(())
}
