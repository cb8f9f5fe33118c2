//! A Secret as a folder, laid out and updated as the kubelet does it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use tokio::task::JoinSet;

use crate::cluster::Cluster;

/// A folder that follows a Secret until it is dropped.
pub struct SecretVolume {
    folder: PathBuf,
    _follower: JoinSet<Result<()>>,
}

impl SecretVolume {
    /// Mounts the Secret `name`, which need not exist yet.
    pub fn mount(cluster: &Cluster, namespace: &str, name: &str) -> Result<Self> {
        let folder = cluster.sandbox.path(&format!("volume-{name}"));
        fs::create_dir(&folder)?;
        let api = Api::<Secret>::namespaced(cluster.client(), namespace);
        let mut follower = JoinSet::new();
        follower.spawn(follow(api, name.to_owned(), folder.clone()));
        Ok(Self { folder, _follower: follower })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.folder
    }
}

async fn follow(api: Api<Secret>, name: String, folder: PathBuf) -> Result<()> {
    let mut mounted = None;
    loop {
        if let Ok(secret) = api.get(&name).await
            && secret.metadata.resource_version != mounted
        {
            mounted = secret.metadata.resource_version;
            let generation = format!("..{}", mounted.as_deref().unwrap_or_default());
            project(&folder, &generation, &secret.data.unwrap_or_default())?;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Each file is a link through `..data`, which is swapped in one step.
fn project(folder: &Path, generation: &str, data: &BTreeMap<String, ByteString>) -> Result<()> {
    fs::create_dir(folder.join(generation))?;
    for (key, value) in data {
        fs::write(folder.join(generation).join(key), &value.0)?;
    }
    symlink(generation, folder.join("..next"))?;
    fs::rename(folder.join("..next"), folder.join("..data"))?;
    for key in data.keys().filter(|key| !folder.join(key).is_symlink()) {
        symlink(Path::new("..data").join(key), folder.join(key))?;
    }
    Ok(())
}
