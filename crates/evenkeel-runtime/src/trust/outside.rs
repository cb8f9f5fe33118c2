//! Follows a certificate that another tool keeps, in a Secret or a folder.

use std::io;
use std::path::{Path, PathBuf};

use evenkeel_core::spec::{CertificateSource, Outside};
use evenkeel_core::text::one_line;
use evenkeel_core::trust::secret::{Data, data};
use evenkeel_core::trust::{Authority, Issued, Reading};
use k8s_openapi::api::core::v1::Secret;

use super::store::Store;
use crate::api::Address;

/// What a Secret can hold. Larger files in the folder are no certificates, and are skipped.
const MAX_FILE: u64 = 1 << 20;
const MAX_FILES: usize = 64;

/// The last good certificate, which outlasts a torn or broken update.
#[derive(Default)]
pub(super) struct Follower {
    pub issued: Option<Issued>,
    pub problem: Option<String>,
    last_read: Option<Data>,
    secret: Option<Address>,
    /// An adopted Secret is deleted when the move is over.
    may_be_absent: bool,
    folder: Option<PathBuf>,
}

impl Follower {
    pub fn new(source: &CertificateSource, namespace: &str) -> Self {
        let mut this =
            Self { may_be_absent: source.authority == Authority::Adopting, ..Self::default() };
        match &source.outside {
            Some(Outside::Secret(name)) => {
                this.secret = Some(Address::of::<Secret>(namespace, name))
            }
            Some(Outside::Folder(folder)) => this.folder = Some(folder.clone()),
            None => {}
        }
        this
    }

    pub fn secret(&self) -> Option<&Address> {
        self.secret.as_ref()
    }

    pub async fn read(&mut self, store: &Store) {
        self.read_folder().await;
        let Some(address) = self.secret.clone() else { return };
        match store.get(&address).await {
            Reading::Present(secret) => self.accept(&address, data(&secret)),
            Reading::Absent if self.may_be_absent => {
                (self.issued, self.problem, self.last_read) = (None, None, None)
            }
            Reading::Absent => self.fail(format!("{address} does not exist: check its issuer")),
            Reading::Failed(cause) => self.fail(cause),
        }
    }

    /// Says whether there is a folder, and anything in it has changed.
    pub async fn read_folder(&mut self) -> bool {
        let Some(folder) = &self.folder else { return false };
        let name = format!("folder {}", one_line(&folder.to_string_lossy(), 300));
        let before = (self.last_read.clone(), self.problem.clone());
        match files(folder).await {
            Ok(data) => self.accept(&name, data),
            Err(error) => self.fail(format!("cannot read {name}: {error}")),
        }
        (&before.0, &before.1) != (&self.last_read, &self.problem)
    }

    fn accept(&mut self, source: &impl std::fmt::Display, data: Data) {
        if self.last_read.as_ref() == Some(&data) {
            return;
        }
        match Issued::read(&data) {
            Ok(issued) => (self.issued, self.problem) = (Some(issued), None),
            Err(error) => self.problem = Some(format!("cannot serve from {source}: {error}")),
        }
        self.last_read = Some(data);
    }

    fn fail(&mut self, problem: String) {
        (self.problem, self.last_read) = (Some(problem), None);
    }
}

async fn files(folder: &Path) -> io::Result<Data> {
    let mut data = Data::new();
    let mut entries = tokio::fs::read_dir(folder).await?;
    while let Some(entry) = entries.next_entry().await? {
        let name = entry.file_name().to_string_lossy().into_owned();
        // Follows symbolic links, which is what a Secret volume's files are.
        let metadata = tokio::fs::metadata(entry.path()).await;
        if name.starts_with('.')
            || !metadata.is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE)
        {
            continue;
        }
        if data.len() == MAX_FILES {
            return Err(io::Error::other(format!(
                "it has over {MAX_FILES} files: give the certificate its own folder"
            )));
        }
        let contents = tokio::fs::read(entry.path()).await;
        let contents = contents.map_err(|error| io::Error::other(format!("{name:?}: {error}")))?;
        data.insert(name, contents);
    }
    Ok(data)
}
