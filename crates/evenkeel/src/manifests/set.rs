//! Every object of an install, in order.

use std::fmt;

use evenkeel_core::install::bundle_guard;
use kube::api::DynamicObject;
use serde_json::Value;

use super::install::{Install, Placement};
use super::object::{defines, document, labelled, unprintable};
use super::stage::Stage;
use super::{phasing, rbac, registration, workload};
use crate::declaration::Operator;
use crate::error::{Error, require};

/// The objects that install an operator, in the order to apply them. They hold no `caBundle` and no
/// key, and are the same on every run. `Display` gives them as YAML.
///
/// kubectl keeps that order, and Argo CD finds it in their sync waves. Flux needs them in
/// [stages](Self::stage), and Helm as a [`Chart`](crate::Chart).
#[derive(Debug, Clone)]
pub struct Manifests {
    objects: Vec<DynamicObject>,
    /// One for each object.
    documents: Vec<Document>,
}

#[derive(Debug, Clone)]
struct Document {
    stage: Stage,
    yaml: String,
}

/// The objects as JSON, by their part in the install.
#[derive(Default)]
pub(crate) struct Parts {
    /// The RBAC, its restraint and the Service.
    pub access: Vec<Value>,
    /// Only some clusters have its kinds.
    pub bundle_guard: Vec<Value>,
    pub configurations: Vec<Value>,
    pub crds: Vec<Value>,
    /// The Deployment and its budget.
    pub pods: Vec<Value>,
    /// The APIServices, and the user's objects.
    pub own: Vec<Value>,
    /// The user's objects of the CRDs' kinds.
    pub custom_resources: Vec<Value>,
}

impl Manifests {
    pub(crate) fn new(operator: &Operator, install: &Install) -> Result<Self, Error> {
        let Parts {
            mut access,
            bundle_guard,
            mut configurations,
            crds,
            pods,
            own,
            custom_resources,
        } = Parts::new(operator, install)?;
        configurations.iter_mut().for_each(|it| phasing::leave_out_rules(it, &install.phased_in));
        if install.has_bundle_guard {
            access.extend(bundle_guard);
        }
        let mut this = Self { objects: Vec::new(), documents: Vec::new() };
        // The configurations come before the CRDs, so that no object can be created unchecked.
        for (stage, objects) in [
            (Stage::Registration, [access, configurations].concat()),
            (Stage::Operator, [crds, pods, own].concat()),
            (Stage::CustomResources, custom_resources),
        ] {
            for object in objects {
                this.documents.push(Document { stage, yaml: document(&object)? });
                this.objects.push(serde_json::from_value(object).map_err(unprintable)?);
            }
        }
        Ok(this)
    }

    /// The objects, for applying them from Rust.
    pub fn objects(&self) -> &[DynamicObject] {
        &self.objects
    }

    /// Only the objects of one stage.
    pub fn stage(&self, stage: Stage) -> Self {
        let all = self.objects.iter().cloned().zip(self.documents.iter().cloned());
        let (objects, documents) = all.filter(|(_, document)| document.stage == stage).unzip();
        Self { objects, documents }
    }
}

impl fmt::Display for Manifests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.documents.iter().try_for_each(|document| f.write_str(&document.yaml))
    }
}

impl Parts {
    pub fn new(operator: &Operator, install: &Install) -> Result<Self, Error> {
        install.check(operator)?;
        let mut this = Self {
            configurations: registration::configurations(operator, install)?,
            crds: registration::crds(operator, install),
            ..Self::default()
        };
        if let Placement::Pods { image } = &install.placement {
            this.access = rbac::objects(operator, install);
            this.access.push(workload::service(operator, install));
            this.bundle_guard =
                labelled(operator, bundle_guard::objects(&operator.spec, &install.namespace));
            this.pods = workload::pods(operator, install, image)?;
        }
        this.own = registration::api_services(operator, install)?;
        for own in &install.objects {
            let own = own.clone().map_err(unprintable)?;
            let names = ["/apiVersion", "/kind", "/metadata/name"].map(|field| own.pointer(field));
            require(names.iter().all(|name| name.is_some_and(Value::is_string)), || {
                "an object given to Install::object lacks its apiVersion, kind or name".into()
            })?;
            match this.crds.iter().any(|crd| defines(crd, &own)) {
                true => this.custom_resources.push(own),
                false => this.own.push(own),
            }
        }
        for object in [&mut this.access, &mut this.bundle_guard, &mut this.configurations]
            .into_iter()
            .flatten()
        {
            Stage::Registration.mark(object);
        }
        this.custom_resources.iter_mut().for_each(|object| Stage::CustomResources.mark(object));
        let Self { access, bundle_guard, configurations, crds, pods, own, custom_resources } =
            &mut this;
        for object in [access, bundle_guard, configurations, crds, pods, own, custom_resources]
            .into_iter()
            .flatten()
        {
            install.common.apply(object);
            install.edits.iter().try_for_each(|edit| edit.apply(object))?;
        }
        if let Some(deployment) = this.pods.first_mut() {
            workload::describe_to_replica(operator, deployment);
        }
        for configuration in &mut this.configurations {
            phasing::leave_out_rules(configuration, &install.dormant);
            phasing::annotate(configuration, &install.phased_in);
        }
        Ok(this)
    }

    /// Only the CRDs, as they are before any edit.
    pub fn crds_of(operator: &Operator, install: &Install) -> Vec<Value> {
        registration::crds(operator, install)
    }
}
