//! The files of a bundle.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use evenkeel_core::install::olm_bundle;
use evenkeel_core::text::{is_dns_subdomain, is_label_value};
use serde_json::{Value, json};

use super::contents::{Contents, NAMESPACE};
use crate::declaration::Operator;
use crate::error::{Error, require};
use crate::manifests::folder::{self, NOTICE};
use crate::manifests::install::Install;
use crate::manifests::object::unprintable;

const ANNOTATIONS: &str = "metadata/annotations.yaml";

/// A bundle in the format `registry+v1`, from which the Operator Lifecycle Manager installs an operator
/// for all namespaces. It has the same bytes on every run.
#[derive(Debug, Clone)]
#[must_use]
pub struct OlmBundle {
    package: String,
    channel: String,
    csv: Value,
    /// The CRDs, and all else that is no part of the CSV.
    objects: Vec<Value>,
}

impl OlmBundle {
    pub(crate) fn new(
        operator: &Operator,
        version: &str,
        install: impl FnOnce(&str) -> Install,
    ) -> Result<Self, Error> {
        let package = operator.spec.name().to_owned();
        let csv = format!("{package}.v{version}");
        require(semver::Version::parse(version).is_ok() && is_csv_name(&csv), || {
            format!(
                "a bundle cannot have the version {version:?}: use one such as 1.2.0, in lowercase \
                 and with no '+', that leaves {csv:?} at most 63 characters"
            )
        })?;
        let Contents { csv, objects } =
            Contents::new(operator, &install(NAMESPACE), &csv, version)?;
        Ok(Self { package, channel: "stable".into(), csv, objects })
    }

    /// Makes it the upgrade from the ClusterServiceVersion called `csv`, such as `shop.v1.0.0`.
    pub fn replaces(mut self, csv: &str) -> Result<Self, Error> {
        let package = &self.package;
        let is_a_name = is_csv_name(csv) && semver::Version::parse(csv).is_err();
        require(is_a_name && self.csv["metadata"]["name"] != csv, || {
            format!(
                "a bundle cannot replace {csv:?}: name an earlier CSV, such as {package}.v1.0.0"
            )
        })?;
        self.csv["spec"]["replaces"] = csv.into();
        Ok(self)
    }

    /// Puts it in this channel of its package, in place of `stable`.
    pub fn channel(self, channel: impl Into<String>) -> Self {
        Self { channel: channel.into(), ..self }
    }

    /// Edits the ClusterServiceVersion, as for the description and the icon that a catalog shows.
    pub fn edit_csv(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.csv);
        self
    }

    /// Writes `manifests` and `metadata` into `folder`, which must be new, empty, or written by an
    /// earlier run. Files of your own beside the generated ones stay.
    pub fn write_to(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        let folder = folder.as_ref();
        let files = self.files().map_err(io::Error::other)?;
        let each = files.iter().map(|(path, text)| (path.as_str(), text.as_str()));
        folder::write(folder, "bundle", ANNOTATIONS, each)?;
        // OLM would go on installing an object that the declaration has dropped.
        let is_wanted = |file: &Path| files.keys().any(|path| file.ends_with(path));
        folder::sweep(&folder.join("manifests"), is_wanted)
    }

    /// The text at each path.
    fn files(&self) -> Result<BTreeMap<String, String>, Error> {
        let annotations = json!({"annotations": {
            "operators.operatorframework.io.bundle.mediatype.v1": "registry+v1",
            "operators.operatorframework.io.bundle.manifests.v1": "manifests/",
            "operators.operatorframework.io.bundle.metadata.v1": "metadata/",
            "operators.operatorframework.io.bundle.package.v1": self.package,
            "operators.operatorframework.io.bundle.channels.v1": self.channel,
            "operators.operatorframework.io.bundle.channel.default.v1": self.channel,
        }});
        let mut contents = vec![
            (ANNOTATIONS.to_owned(), &annotations),
            (format!("manifests/{}.clusterserviceversion.yaml", self.package), &self.csv),
        ];
        for object in &self.objects {
            let name = olm_bundle::file_name(object);
            contents.push((format!("manifests/{name}"), object));
        }
        let mut files = BTreeMap::new();
        for (path, content) in contents {
            let yaml = serde_saphyr::to_string(content).map_err(unprintable)?;
            require(files.insert(path.clone(), format!("# {NOTICE}\n{yaml}")).is_none(), || {
                format!("two objects would go in {path}: rename one")
            })?;
        }
        Ok(files)
    }
}

/// OLM puts a CSV's name in a label.
fn is_csv_name(name: &str) -> bool {
    is_dns_subdomain(name) && is_label_value(name)
}
