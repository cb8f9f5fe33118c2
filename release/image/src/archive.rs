//! The blobs and indexes that make an image of some layers.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use oci_spec::image::{
    ANNOTATION_CREATED, ANNOTATION_DESCRIPTION, ANNOTATION_LICENSES, ANNOTATION_REF_NAME,
    ANNOTATION_REVISION, ANNOTATION_SOURCE, ANNOTATION_TITLE, ANNOTATION_VERSION, ConfigBuilder,
    Descriptor, Digest, ImageConfigurationBuilder, ImageIndex, ImageIndexBuilder,
    ImageManifestBuilder, MediaType, Os, PlatformBuilder, RootFsBuilder, SCHEMA_VERSION,
};
use serde::Serialize;
use serde_json::json;
use tar::EntryType;

use crate::layer::{Layer, PROGRAM, USER, header};

/// What the image is called once containerd, Docker or Podman has loaded it.
pub const NAME: &str = concat!("localhost/evenkeel:", env!("CARGO_PKG_VERSION"));

/// An image for Linux.
pub struct Image {
    /// One for each architecture.
    pub layers: Vec<Layer>,
    /// The commit that it is built from.
    pub revision: String,
    /// The time of that commit.
    pub created: Timestamp,
    /// The URL of the repository, if that has one.
    pub source: Option<String>,
    /// Of the layers.
    pub compression: Compression,
}

/// The files in the archive, by path.
#[derive(Default)]
struct Files(BTreeMap<String, Vec<u8>>);

impl Image {
    /// The archive.
    pub fn to_tar(&self) -> Result<Vec<u8>> {
        let mut files = Files::default();
        let mut manifests = Vec::new();
        let mut classic = Vec::new();
        for layer in &self.layers {
            let (manifest, blobs) = self.add_manifest(layer, &mut files)?;
            manifests.push(manifest);
            let [config, contents] = blobs.map(|blob| path_of(blob.digest()));
            // That store has one image for a tag, so the first architecture gets the plain one.
            let plain = classic.is_empty().then(|| NAME.to_owned());
            let tags =
                Vec::from_iter(plain.into_iter().chain([format!("{NAME}-{}", layer.architecture)]));
            classic.push(json!({"Config": config, "RepoTags": tags, "Layers": [contents]}));
        }
        // Docker's classic store reads only this.
        files.0.insert("manifest.json".into(), to_json(&classic)?);
        let mut image = files.add_blob(MediaType::ImageIndex, to_json(&index(manifests)?)?)?;
        let names = [ANNOTATION_REF_NAME, "io.containerd.image.name"];
        image.set_annotations(Some(names.map(|key| (key.into(), NAME.into())).into()));
        files.0.insert("index.json".into(), to_json(&index(vec![image])?)?);
        files.0.insert("oci-layout".into(), to_json(&json!({"imageLayoutVersion": "1.0.0"}))?);
        files.to_tar()
    }

    /// Returns the manifest, with its configuration and its layer.
    fn add_manifest(
        &self,
        layer: &Layer,
        files: &mut Files,
    ) -> Result<(Descriptor, [Descriptor; 2])> {
        let (tar, architecture) = (layer.to_tar()?, layer.architecture.as_str());
        let mut gzip = GzEncoder::new(Vec::new(), self.compression);
        gzip.write_all(&tar)?;
        let process = ConfigBuilder::default()
            .entrypoint([PROGRAM.to_owned()])
            .user(format!("{USER}:{USER}"))
            .working_dir("/")
            .labels(self.labels());
        let configuration = ImageConfigurationBuilder::default()
            .created(self.created.to_string())
            .os(Os::Linux)
            .architecture(architecture)
            .config(process.build()?)
            .rootfs(RootFsBuilder::default().diff_ids([digest_of(&tar)]).build()?);
        let config = files.add_blob(MediaType::ImageConfig, to_json(&configuration.build()?)?)?;
        let contents = files.add_blob(MediaType::ImageLayerGzip, gzip.finish()?)?;
        let manifest = ImageManifestBuilder::default()
            .schema_version(SCHEMA_VERSION)
            .media_type(MediaType::ImageManifest)
            .config(config.clone())
            .layers([contents.clone()])
            .annotations(self.labels());
        let mut added = files.add_blob(MediaType::ImageManifest, to_json(&manifest.build()?)?)?;
        let platform = PlatformBuilder::default().os(Os::Linux).architecture(architecture);
        added.set_platform(Some(platform.build()?));
        Ok((added, [config, contents]))
    }

    fn labels(&self) -> HashMap<String, String> {
        let created = self.created.to_string();
        let mut labels = vec![
            (ANNOTATION_TITLE, "evenkeel"),
            (ANNOTATION_DESCRIPTION, "Looks after Kubernetes webhooks"),
            (ANNOTATION_VERSION, env!("CARGO_PKG_VERSION")),
            (ANNOTATION_LICENSES, env!("CARGO_PKG_LICENSE")),
            (ANNOTATION_REVISION, &self.revision),
            (ANNOTATION_CREATED, &created),
        ];
        labels.extend(self.source.as_deref().map(|url| (ANNOTATION_SOURCE, url)));
        labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
    }
}

impl Files {
    fn add_blob(&mut self, media_type: MediaType, blob: Vec<u8>) -> Result<Descriptor> {
        let digest: Digest = digest_of(&blob).parse()?;
        let size = blob.len() as u64;
        self.0.insert(path_of(&digest), blob);
        Ok(Descriptor::new(media_type, size, digest))
    }

    fn to_tar(&self) -> Result<Vec<u8>> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, contents) in &self.0 {
            let mut header = header(EntryType::Regular, 0o644);
            header.set_size(contents.len() as u64);
            tar.append_data(&mut header, path, &contents[..])?;
        }
        Ok(tar.into_inner()?)
    }
}

fn path_of(blob: &Digest) -> String {
    format!("blobs/sha256/{}", blob.digest())
}

fn index(manifests: Vec<Descriptor>) -> Result<ImageIndex> {
    let index = ImageIndexBuilder::default().schema_version(SCHEMA_VERSION);
    Ok(index.media_type(MediaType::ImageIndex).manifests(manifests).build()?)
}

/// By way of a `Value`, which sorts the keys of hash maps.
fn to_json(document: &impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&serde_json::to_value(document)?)?)
}

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, bytes)))
}

#[test]
fn the_bytes_depend_on_the_contents_alone_and_docker_finds_each_blob() {
    let archive = |program: &[u8]| {
        let layer = |architecture| Layer::new(architecture, program.into(), b"roots".into());
        let image = Image {
            layers: vec![layer("amd64"), layer("arm64")],
            revision: "abc".into(),
            created: Timestamp::UNIX_EPOCH,
            source: Some("https://example.com/evenkeel".into()),
            compression: Compression::fast(),
        };
        image.to_tar().unwrap()
    };
    assert!(archive(b"one") == archive(b"one") && archive(b"one") != archive(b"two"));

    let bytes = archive(b"one");
    let mut tar = tar::Archive::new(&bytes[..]);
    let files = BTreeMap::from_iter(tar.entries().unwrap().map(Result::unwrap).map(|entry| {
        (
            entry.path().unwrap().display().to_string(),
            serde_json::from_reader(entry).unwrap_or(json!(null)),
        )
    }));
    let second = &files["manifest.json"][1];
    assert_eq!(second["RepoTags"], json!([format!("{NAME}-arm64")]));
    assert_eq!(files[second["Config"].as_str().unwrap()]["architecture"], "arm64");
    assert!(files.contains_key(second["Layers"][0].as_str().unwrap()));
}
