//! The files in the image.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};

/// Where Debian and Ubuntu keep their roots, and where the image does.
pub const SYSTEM_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";

pub(crate) const PROGRAM: &str = "/evenkeel";
pub(crate) const USER: u32 = 65532;

/// The image's one layer, for one architecture.
pub struct Layer {
    /// As OCI calls it: `amd64` or `arm64`.
    pub(crate) architecture: String,
    /// A folder sorts before what is in it.
    entries: BTreeMap<PathBuf, Entry>,
}

enum Entry {
    Folder,
    Data(Vec<u8>),
    Program(Vec<u8>),
    Link(&'static str),
}

impl Layer {
    /// With the `evenkeel` binary, and the `roots` by which it judges a webhook that has no bundle.
    pub fn new(architecture: &str, evenkeel: Vec<u8>, roots: Vec<u8>) -> Self {
        let mut this = Self { architecture: architecture.into(), entries: BTreeMap::new() };
        let account = format!("nonroot:x:{USER}:{USER}::/:/sbin/nologin\n");
        this.add(PROGRAM, Entry::Program(evenkeel));
        // For a chart that names the command, and not just its arguments.
        this.add("/kube-webhook-certgen", Entry::Link(PROGRAM));
        this.add(SYSTEM_ROOTS, Entry::Data(roots));
        this.add("/etc/passwd", Entry::Data(account.into()));
        this.add("/etc/group", Entry::Data(format!("nonroot:x:{USER}:\n").into()));
        this.add("/LICENSE", Entry::Data(include_bytes!("../../../LICENSE").into()));
        this
    }

    /// Adds a shared library. Only a binary that is built for testing needs any.
    pub fn add_library(&mut self, path: &str, library: Vec<u8>) {
        self.add(path, Entry::Program(library));
    }

    fn add(&mut self, path: &str, entry: Entry) {
        let path = Path::new(path.trim_start_matches('/'));
        for folder in path.ancestors().skip(1).filter(|folder| *folder != Path::new("")) {
            self.entries.insert(folder.into(), Entry::Folder);
        }
        self.entries.insert(path.into(), entry);
    }

    pub(crate) fn to_tar(&self) -> io::Result<Vec<u8>> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, entry) in &self.entries {
            let (mut header, contents) = match entry {
                Entry::Folder => (header(EntryType::Directory, 0o755), &[][..]),
                Entry::Data(data) => (header(EntryType::Regular, 0o644), &data[..]),
                Entry::Program(code) => (header(EntryType::Regular, 0o755), &code[..]),
                Entry::Link(target) => {
                    tar.append_link(&mut header(EntryType::Symlink, 0o777), path, target)?;
                    continue;
                }
            };
            header.set_size(contents.len() as u64);
            tar.append_data(&mut header, path, contents)?;
        }
        tar.into_inner()
    }
}

/// It tells nothing of when, where or by whom it was made.
pub(crate) fn header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_size(0);
    header
}
