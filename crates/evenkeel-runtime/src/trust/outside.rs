//! Follows a certificate that another tool keeps, in a Secret or a folder.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use evenkeel_core::readiness::Handshake;
use evenkeel_core::spec::{CertificateSource, Outside};
use evenkeel_core::text::one_line;
use evenkeel_core::trust::secret::{Data, data};
use evenkeel_core::trust::{Authority, Found, Issued, Reading, Whereabouts};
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
    pub secrets: Vec<Address>,
    authority: Authority,
    folder: Option<PathBuf>,
    /// By the name of the Secret or folder.
    last_read: BTreeMap<String, Data>,
    handshake: Option<Handshake>,
    whereabouts: Whereabouts,
}

impl Follower {
    pub fn new(source: &CertificateSource, namespace: &str) -> Self {
        let secrets = source.outside_secrets().iter();
        let secrets = secrets.map(|name| Address::of::<Secret>(namespace, name)).collect();
        let folder = match &source.outside {
            Some(Outside::Folder(folder)) => Some(folder.clone()),
            _ => None,
        };
        Self { secrets, authority: source.authority, folder, ..Self::default() }
    }

    /// Takes in an application's handshake, and says whether that calls for another look.
    pub fn hear(&mut self, handshake: &Option<Handshake>) -> bool {
        let is_news = self.authority == Authority::Application && self.handshake != *handshake;
        if is_news {
            self.handshake.clone_from(handshake);
            self.last_read.clear();
        }
        is_news
    }

    pub async fn read(&mut self, store: &Store) {
        if self.secrets.is_empty() {
            self.read_folder().await;
            return;
        }
        let (mut present, mut lacking) = (BTreeMap::new(), Vec::new());
        for address in &self.secrets {
            match store.get(address).await {
                Reading::Present(secret) => _ = present.insert(address.to_string(), data(&secret)),
                // An adopted Secret is deleted when the move is over.
                Reading::Absent if self.authority == Authority::Adopting => self.issued = None,
                Reading::Absent => {
                    lacking.push(format!("{address} does not exist: check its issuer"))
                }
                Reading::Failed(cause) => lacking.push(cause),
            }
        }
        self.accept(present, (!lacking.is_empty()).then(|| lacking.join("; ")));
    }

    /// Says whether there is a folder, and anything in it has changed.
    pub async fn read_folder(&mut self) -> bool {
        let Some(folder) = &self.folder else { return false };
        let name = format!("folder {}", one_line(&folder.to_string_lossy(), 300));
        let before = (self.last_read.clone(), self.problem.clone());
        match files(folder).await {
            Ok(data) => self.accept([(name, data)].into(), None),
            Err(error) => self.accept([].into(), Some(format!("cannot read {name}: {error}"))),
        }
        (&before.0, &before.1) != (&self.last_read, &self.problem)
    }

    /// `lacking` says why any source is not among those `present`.
    fn accept(&mut self, present: BTreeMap<String, Data>, lacking: Option<String>) {
        if !present.is_empty() && self.last_read == present {
            return;
        }
        // Until then, there is no telling which certificate is the application's.
        if self.authority == Authority::Application && self.handshake.is_none() {
            return self.problem = lacking;
        }
        let presented = self.handshake.as_ref().and_then(|handshake| handshake.leaf.as_ref());
        match self.whereabouts.find(&present, presented) {
            Some(Found { issued: Ok(issued), .. }) => {
                (self.issued, self.problem) = (Some(issued), None)
            }
            Some(Found { secret, issued: Err(error) }) => {
                self.problem = Some(format!("cannot serve from {secret}: {error}"));
            }
            None => self.problem = lacking,
        }
        self.last_read = present;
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
