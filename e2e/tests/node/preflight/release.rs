//! A release of the mock, and the edits that make the next one.

use base64::prelude::*;
use evenkeel_e2e::cases::Authority;
use serde_json::{Value, json};

use crate::clinic::Clinic;
use crate::install::{mount_the_secret, secret};

// The places of the objects in a release.
pub const SERVICE: usize = 0;
pub const DEPLOYMENT: usize = 1;
pub const MARK: usize = 2;
pub const CHECK: usize = 3;
pub const CRD: usize = 4;
pub const SECRET: usize = 5;

/// The objects of one release of the mock.
#[derive(Clone)]
pub struct Release(pub Vec<Value>);

impl Release {
    /// Its pods outlast their endpoints, so that a plain rollout loses no call.
    pub fn sound(clinic: &Clinic) -> Self {
        let mut this = Self(clinic.healthy("Fail"));
        this.0.push(secret(&clinic.ca.sound().unwrap(), &clinic.ca.pem()));
        this.with_pods(|pod| {
            mount_the_secret(pod);
            pod["terminationGracePeriodSeconds"] = 10.into();
            pod["containers"][0]["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 6}}});
        })
    }

    pub fn with(&self, place: usize, edit: impl FnOnce(&mut Value)) -> Self {
        let mut this = self.clone();
        edit(&mut this.0[place]);
        this
    }

    pub fn with_pods(&self, edit: impl FnOnce(&mut Value)) -> Self {
        self.with(DEPLOYMENT, |it| edit(&mut it["spec"]["template"]["spec"]))
    }

    pub fn with_flag(&self, flag: &str) -> Self {
        self.with_pods(|pod| push(&mut pod["containers"][0]["args"], flag.into()))
    }

    pub fn on_port(&self, port: u16) -> Self {
        self.with_pods(|pod| {
            let server = &mut pod["containers"][0];
            server["args"][0] = format!("--listen=0.0.0.0:{port}").into();
            server["ports"][0]["containerPort"] = port.into();
            server["readinessProbe"]["tcpSocket"]["port"] = port.into();
        })
    }

    pub fn with_target_port(&self, port: Value) -> Self {
        self.with(SERVICE, |it| it["spec"]["ports"][0]["targetPort"] = port)
    }

    pub fn without_the_old_version(&self) -> Self {
        self.with(CRD, |it| _ = it["spec"]["versions"].as_array_mut().unwrap().remove(0))
    }

    pub fn with_client_configs(&self, edit: impl Fn(&mut Value)) -> Self {
        let of_webhook = |it: &mut Value| edit(&mut it["webhooks"][0]["clientConfig"]);
        let of_crd =
            |it: &mut Value| edit(&mut it["spec"]["conversion"]["webhook"]["clientConfig"]);
        self.with(MARK, of_webhook).with(CHECK, of_webhook).with(CRD, of_crd)
    }

    pub fn trusting(&self, cas: &[&Authority]) -> Self {
        let bundle = BASE64_STANDARD.encode(String::from_iter(cas.iter().map(|ca| ca.pem())));
        self.with_client_configs(|it| it["caBundle"] = bundle.clone().into())
    }

    pub fn without_bundles(&self) -> Self {
        self.with_client_configs(|it| remove(it, "caBundle"))
    }

    pub fn serving_under(&self, ca: &Authority) -> Self {
        let renewed = self.with(SECRET, |it| *it = secret(&ca.sound().unwrap(), &ca.pem()));
        renewed.with_flag("--without=/after-the-renewal")
    }

    /// Secrets come first, as with Helm. Otherwise a new pod can start with the old certificate.
    pub fn text(&self) -> String {
        let mut items = self.0.clone();
        items.sort_by_key(|object| object["kind"] != "Secret");
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
    }
}

pub fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

pub fn remove(map: &mut Value, key: &str) {
    map.as_object_mut().unwrap().remove(key);
}
