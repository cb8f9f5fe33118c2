//! The breaks that take more than one write.

use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::programs::mock::UNCONVERTIBLE;
use evenkeel_testkit::until;
use serde_json::{Value, json};

use crate::clinic::Clinic;
use crate::install::{CRD, DEPLOYMENT, a_crate, crates, mount_the_secret, secret};

#[derive(Clone, Copy)]
pub enum Story {
    UnconvertibleObject,
    StoredInAGoneVersion,
    ManagedInAGoneVersion,
    CrashingDeadlock,
    OldCertificate,
    CertificateForTheOldName,
}

impl Story {
    pub async fn tell(self, clinic: &Clinic) {
        let versions = clinic.node.get(CRD).await.unwrap()["spec"]["versions"].take();
        match self {
            Self::UnconvertibleObject => {
                clinic
                    .node
                    .send("POST", &crates("v1"), &a_crate("v1", UNCONVERTIBLE))
                    .await
                    .unwrap();
            }
            Self::StoredInAGoneVersion => {
                clinic.store_as_it_is(&a_crate("v0", "old")).await;
                trim_stored_versions(clinic).await;
                clinic.set_versions(versions).await;
            }
            Self::ManagedInAGoneVersion => {
                let mut more = versions.as_array().unwrap().clone();
                more.push(more[0].clone());
                more[2]["name"] = "v0".into();
                clinic.set_versions(more.into()).await;
                clinic.manage_kept_in("v0").await;
                clinic.set_versions(versions).await;
            }
            Self::CrashingDeadlock => {
                clinic.store_as_it_is(&a_crate("v1alpha1", "old")).await;
                edit_pods(clinic, |pod| {
                    let server = &mut pod["containers"][0];
                    server["args"] =
                        json!(["--listen=0.0.0.0:9443", format!("--sync={}", crates("v1"))]);
                    server["readinessProbe"]["tcpSocket"]["port"] = 8081.into();
                })
                .await;
                clinic.start_from_no_pod().await;
                let restarted = "--for=jsonpath={.status.containerStatuses[0].restartCount}=1";
                let wait = format!("kubectl wait -n hooks pods --all {restarted} --timeout=60s");
                until("the pods have crashed", || clinic.node.paste(&wait)).await.unwrap();
            }
            Self::OldCertificate => {
                let other = Authority::until(2100).unwrap();
                clinic.node.apply(secret(&other.sound().unwrap(), &other.pem())).await.unwrap();
                edit_pods(clinic, mount_the_secret).await;
                clinic.await_pods().await;
                clinic
                    .node
                    .apply(secret(&clinic.ca.sound().unwrap(), &clinic.ca.pem()))
                    .await
                    .unwrap();
            }
            Self::CertificateForTheOldName => {
                clinic.certgen_for("old.hooks.svc").await;
                clinic.await_the_next_second().await;
                edit_pods(clinic, mount_the_secret).await;
                clinic.await_pods().await;
            }
        }
    }

    /// Takes away what the sound install does not overwrite.
    pub async fn clear_up(self, clinic: &Clinic) {
        for name in ["old", UNCONVERTIBLE] {
            _ = clinic.node.send("DELETE", &format!("{}/{name}", crates("v1")), &json!({})).await;
        }
        if matches!(self, Self::UnconvertibleObject) {
            await_the_watch_cache(clinic).await;
        }
        trim_stored_versions(clinic).await;
        clinic.kubectl("delete -n hooks secret hook-tls --ignore-not-found").await;
    }
}

/// The API server's cache of a version tries an event that failed again and again for 30 s, even if
/// the object has gone since. Until it starts afresh, those calls fail and watches get nothing.
async fn await_the_watch_cache(clinic: &Clinic) {
    let touch = json!({"metadata": {"annotations": {"touched": fastrand::u64(..).to_string()}}});
    let kept = clinic.node.send("PATCH", &format!("{}/kept", crates("v1")), &touch).await.unwrap();
    let version = kept["metadata"]["resourceVersion"].as_str().unwrap();
    let cached = format!("{}?resourceVersion={version}", crates("v1alpha1"));
    until("the cache has caught up", || clinic.node.get(&cached)).await.unwrap();
}

async fn trim_stored_versions(clinic: &Clinic) {
    let status = json!({"status": {"storedVersions": ["v1"]}});
    clinic.node.send("PATCH", &format!("{CRD}/status"), &status).await.unwrap();
}

async fn edit_pods(clinic: &Clinic, edit: fn(&mut Value)) {
    let mut pod = clinic.node.get(DEPLOYMENT).await.unwrap()["spec"]["template"]["spec"].take();
    edit(&mut pod);
    let patch = json!([{"op": "add", "path": "/spec/template/spec", "value": pod}]);
    clinic.node.send("PATCH", DEPLOYMENT, &patch).await.unwrap();
    clinic.kubectl("delete -n hooks replicasets --all").await;
}
