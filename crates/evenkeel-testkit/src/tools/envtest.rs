//! etcd, kube-apiserver and kubectl from the envtest releases, for where conda-forge has none.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use aws_lc_rs::digest::SHA512;
use flate2::read::GzDecoder;

use super::archive::{download, unpack_programs};
use super::{cache, conda};

const RELEASES: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
const MIRROR: &str = "EVENKEEL_ENVTEST_MIRROR";

/// As `envtest-releases.yaml` in that repository gives them.
const CHECKSUMS: &str = include_str!("envtest.sha512");

pub(super) const V1_30: &str = "v1.30.3";
pub(super) const V1_34: &str = "v1.34.1";

/// Whether this is where those three come from.
pub(super) fn is_the_source() -> bool {
    !conda::RUNS_HERE || env::var_os(MIRROR).is_some()
}

/// The folder with them.
pub(super) fn fetch(version: &str) -> Result<PathBuf> {
    let archive = Archive::pinned(version, env::consts::OS, env::consts::ARCH)?;
    let releases = env::var(MIRROR).unwrap_or(RELEASES.into());
    cache::folder(&archive.file, |into| archive.install(&releases, into))
}

struct Archive<'a> {
    version: &'a str,
    file: String,
    sha512: &'a str,
}

impl<'a> Archive<'a> {
    /// The system and the architecture are as Rust calls them.
    fn pinned(version: &'a str, system: &str, architecture: &str) -> Result<Self> {
        let platform = format!("{system}-{architecture}");
        let in_go = platform.replace("macos", "darwin");
        let in_go = in_go.replace("x86_64", "amd64").replace("aarch64", "arm64");
        let file = format!("envtest-{version}-{in_go}.tar.gz");
        let sha512 = CHECKSUMS.lines().find_map(|line| line.strip_suffix(&file));
        let sha512 = sha512.with_context(|| format!("no build is pinned for {platform}"))?.trim();
        Ok(Self { version, file, sha512 })
    }

    fn install(&self, releases: &str, into: &Path) -> Result<()> {
        let Self { version, file, sha512 } = self;
        let url = format!("{}/envtest-{version}/{file}", releases.trim_end_matches('/'));
        let archive = download(&url, &SHA512, sha512)?;
        unpack_programs(GzDecoder::new(&archive[..]), "controller-tools/envtest", into)
            .with_context(|| format!("cannot unpack {file}"))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::process::Command;

    use aws_lc_rs::digest::digest;
    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    const PROGRAMS: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];

    /// Laid out as a real one. Each program prints its name.
    fn archive() -> Vec<u8> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for name in PROGRAMS {
            let (script, mut header) = (format!("#!/bin/sh\necho {name}"), tar::Header::new_gnu());
            header.set_size(script.len() as u64);
            header.set_mode(0o755);
            let path = format!("controller-tools/envtest/{name}");
            tar.append_data(&mut header, path, script.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    /// Has it for a Mac, behind a redirect as GitHub does.
    fn mirror(archive: Vec<u8>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let (status, body) = match head[0].split(' ').nth(1).unwrap() {
                    "/envtest-v1.34.1/envtest-v1.34.1-darwin-arm64.tar.gz" => {
                        ("302 Found\r\nLocation: /asset", &[][..])
                    }
                    "/asset" => ("200 OK", &archive[..]),
                    _ => ("404 Not Found", &[][..]),
                };
                let framing = format!("Connection: close\r\nContent-Length: {}", body.len());
                write!(stream, "HTTP/1.1 {status}\r\n{framing}\r\n\r\n").unwrap();
                stream.write_all(body).unwrap();
            }
        });
        url
    }

    #[test]
    fn each_version_is_pinned_for_linux_and_macos_on_both_architectures() {
        for (version, system) in
            [V1_30, V1_34].into_iter().flat_map(|v| [(v, "linux"), (v, "macos")])
        {
            for architecture in ["x86_64", "aarch64"] {
                let sha512 = Archive::pinned(version, system, architecture).unwrap().sha512;
                assert_eq!(hex::decode(sha512).unwrap().len(), 64);
            }
        }
        assert!(Archive::pinned(V1_34, "linux", "riscv64").is_err());
    }

    #[test]
    fn programs_come_from_a_mirror_only_under_their_checksum() {
        let (archive, folder) = (archive(), tempfile::tempdir().unwrap());
        let (sha512, mirror) = (hex::encode(digest(&SHA512, &archive)), mirror(archive));
        let pinned = |system| Archive::pinned(V1_34, system, "aarch64").unwrap();
        let refusal = |system| pinned(system).install(&mirror, folder.path()).unwrap_err();
        assert!(format!("{:#}", refusal("linux")).contains("404"));
        assert!(refusal("macos").to_string().ends_with("has the wrong checksum"));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);

        Archive { sha512: &sha512, ..pinned("macos") }.install(&mirror, folder.path()).unwrap();
        for name in PROGRAMS {
            let printed = Command::new(folder.path().join(name)).output().unwrap().stdout;
            assert_eq!(printed, format!("{name}\n").as_bytes());
        }
    }
}
