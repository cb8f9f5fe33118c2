//! The install manifests, from the same declaration as the server.

mod install;
mod object;
mod rbac;
mod registration;
mod workload;

use std::fmt;

use kube::api::DynamicObject;
use serde_json::Value;

pub use self::install::Install;
use self::install::Placement;
use self::object::unprintable;
use crate::declaration::Operator;
use crate::error::{Error, require};

/// The objects that install an operator, in the order to apply them. They hold no `caBundle` and no
/// key, and are the same on every run. `Display` gives them as YAML.
#[derive(Debug, Clone)]
pub struct Manifests {
    objects: Vec<DynamicObject>,
    yaml: String,
}

impl Manifests {
    pub(crate) fn new(operator: &Operator, install: Install) -> Result<Self, Error> {
        install.check(operator)?;
        // The configurations come before the CRDs, so that no object can be created unchecked.
        let mut objects = registration::configurations(operator, &install)?;
        objects.extend(registration::crds(operator, &install));
        if let Placement::Pods { image } = &install.placement {
            let service = vec![workload::service(operator, &install)];
            let pods = workload::pods(operator, &install, image)?;
            objects = [rbac::objects(operator, &install), service, objects, pods].concat();
        }
        for own in install.objects {
            let own = own.map_err(unprintable)?;
            let names = ["/apiVersion", "/kind", "/metadata/name"].map(|field| own.pointer(field));
            require(names.iter().all(|name| name.is_some_and(Value::is_string)), || {
                "an object given to Install::object lacks its apiVersion, kind or name".into()
            })?;
            objects.push(own);
        }
        let mut yaml = String::new();
        for object in &objects {
            yaml += "---\n";
            yaml += &serde_saphyr::to_string(object).map_err(unprintable)?;
        }
        let objects = serde_json::from_value(objects.into()).map_err(unprintable)?;
        Ok(Self { objects, yaml })
    }

    /// The objects, for applying them from Rust.
    pub fn objects(&self) -> &[DynamicObject] {
        &self.objects
    }
}

impl fmt::Display for Manifests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.yaml)
    }
}
