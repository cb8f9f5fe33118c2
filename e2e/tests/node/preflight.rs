//! Bad upgrades. For each, `preflight` exits with 1, the apply does break requests, and with the advice
//! followed first it breaks none.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::*;
use evenkeel_e2e::cases::{Authority, Diagnosis};
use evenkeel_e2e::on_node::{await_count, restart, roll_out};
use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::programs::mock::DENIAL;
use evenkeel_e2e::traffic::{during_with, steady};
use evenkeel_testkit::lab::{Node, until};
use serde_json::{Value, json};

use crate::clinic::Clinic;
use crate::install::{self, a_crate, crates, mount_the_secret, secret};
use crate::webhook::Webhook;
use crate::{PROGRAM, assert_lossless_with};

// The places of the objects in a release.
const SERVICE: usize = 0;
const DEPLOYMENT: usize = 1;
const MARK: usize = 2;
const CHECK: usize = 3;
const CRD: usize = 4;
const SECRET: usize = 5;

/// The objects of one release of the mock.
#[derive(Clone)]
struct Release(Vec<Value>);

impl Release {
    /// Its pods outlast their endpoints, so that a plain rollout loses no call.
    fn sound(clinic: &Clinic) -> Self {
        let mut this = Self(clinic.healthy("Fail"));
        this.0.push(secret(&clinic.ca.sound().unwrap(), &clinic.ca.pem()));
        this.with_pods(|pod| {
            mount_the_secret(pod);
            pod["terminationGracePeriodSeconds"] = 10.into();
            pod["containers"][0]["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 6}}});
        })
    }

    fn with(&self, place: usize, edit: impl FnOnce(&mut Value)) -> Self {
        let mut this = self.clone();
        edit(&mut this.0[place]);
        this
    }

    fn with_pods(&self, edit: impl FnOnce(&mut Value)) -> Self {
        self.with(DEPLOYMENT, |it| edit(&mut it["spec"]["template"]["spec"]))
    }

    fn with_flag(&self, flag: &str) -> Self {
        self.with_pods(|pod| push(&mut pod["containers"][0]["args"], flag.into()))
    }

    fn on_port(&self, port: u16) -> Self {
        self.with_pods(|pod| {
            let server = &mut pod["containers"][0];
            server["args"][0] = format!("--listen=0.0.0.0:{port}").into();
            server["ports"][0]["containerPort"] = port.into();
            server["readinessProbe"]["tcpSocket"]["port"] = port.into();
        })
    }

    fn with_target_port(&self, port: Value) -> Self {
        self.with(SERVICE, |it| it["spec"]["ports"][0]["targetPort"] = port)
    }

    fn without_the_old_version(&self) -> Self {
        self.with(CRD, |it| _ = it["spec"]["versions"].as_array_mut().unwrap().remove(0))
    }

    fn with_client_configs(&self, edit: impl Fn(&mut Value)) -> Self {
        let of_webhook = |it: &mut Value| edit(&mut it["webhooks"][0]["clientConfig"]);
        let of_crd =
            |it: &mut Value| edit(&mut it["spec"]["conversion"]["webhook"]["clientConfig"]);
        self.with(MARK, of_webhook).with(CHECK, of_webhook).with(CRD, of_crd)
    }

    fn trusting(&self, cas: &[&Authority]) -> Self {
        let bundle = BASE64_STANDARD.encode(String::from_iter(cas.iter().map(|ca| ca.pem())));
        self.with_client_configs(|it| it["caBundle"] = bundle.clone().into())
    }

    fn without_bundles(&self) -> Self {
        self.with_client_configs(|it| remove(it, "caBundle"))
    }

    fn serving_under(&self, ca: &Authority) -> Self {
        let renewed = self.with(SECRET, |it| *it = secret(&ca.sound().unwrap(), &ca.pem()));
        renewed.with_flag("--without=/after-the-renewal")
    }

    /// Secrets come first, as with Helm. Otherwise a new pod can start with the old certificate.
    fn text(&self) -> String {
        let mut items = self.0.clone();
        items.sort_by_key(|object| object["kind"] != "Secret");
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
    }
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

fn remove(map: &mut Value, key: &str) {
    map.as_object_mut().unwrap().remove(key);
}

/// One kind of bad upgrade, from the release `from`.
struct Trial<'a> {
    clinic: &'a Clinic,
    from: Release,
    bad: Release,
    /// The code of the finding.
    code: &'static str,
}

impl Trial<'_> {
    /// `prepare` leaves what the old release has stored. `follow` takes the advice, up to the last apply.
    async fn run(&self, prepare: impl AsyncFn(), follow: impl AsyncFnOnce(&Value)) {
        let clinic = self.clinic;
        self.install(&prepare).await;
        assert_eq!(preflight(&clinic.node, &self.from.text()).await.errors(), [""; 0]);
        let diagnosis = preflight(&clinic.node, &self.bad.text()).await;
        assert_eq!(diagnosis.code, 1, "{diagnosis}");
        let finding = diagnosis.find(&format!("error {}", self.code), &[]).unwrap();
        assert_eq!(failures_during(clinic, follow(&finding["fix"])).await, [""; 0]);

        self.install(&prepare).await;
        let applying = async {
            // The API server may refuse one object, and takes the rest.
            _ = apply(clinic, &self.bad).await;
            clinic.kubectl("rollout status -n hooks deployment/hook --timeout=120s").await;
        };
        let during = failures_during(clinic, applying).await;
        let failure = || async { clinic.check_requests().await.err().context("all pass") };
        let first = match during.into_iter().next() {
            Some(first) => first,
            None => format!("{:#}", until("a request fails", failure).await.unwrap()),
        };
        println!("{}: {first}", self.code);
    }

    async fn install(&self, prepare: &impl AsyncFn()) {
        let clinic = self.clinic;
        let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,crds";
        clinic.kubectl(&format!("delete {kinds} --all")).await;
        clinic.kubectl("delete -n hooks deployments,secrets,jobs --all").await;
        apply(clinic, &self.from).await.unwrap();
        prepare().await;
        clinic.await_pods().await;
        let (path, kept) = (crates("v1"), a_crate("v1", "kept"));
        let is_sound = || async {
            _ = clinic.node.send("POST", &path, &kept).await;
            clinic.check_requests().await
        };
        until("requests pass", is_sound).await.unwrap();
    }
}

async fn apply(clinic: &Clinic, release: &Release) -> Result<String> {
    let args = ["apply", "--server-side", "--force-conflicts", "-f", "-"];
    clinic.node.kubectl_with(&args, &release.text()).await
}

async fn preflight(node: &Node, manifests: &str) -> Diagnosis {
    let file = node.write_file("release.yaml", manifests).unwrap();
    Diagnosis::by(node.inside(PROGRAM), &["preflight", file.to_str().unwrap()]).await.unwrap()
}

/// Applies a release that `preflight` must pass, and waits for its pods.
async fn upgrade(clinic: &Clinic, release: &Release) {
    let diagnosis = preflight(&clinic.node, &release.text()).await;
    assert_eq!(diagnosis.code, 0, "{diagnosis}");
    apply(clinic, release).await.unwrap();
    clinic.await_pods().await;
}

/// The requests that fail during `event`, and just after it. None is retried.
async fn failures_during(clinic: &Clinic, event: impl Future<Output = ()>) -> Vec<String> {
    let is_over = Cell::new(false);
    let load = async {
        let mut failures = Vec::new();
        for _ in 0..10_000 {
            let is_last = is_over.get();
            failures.extend(clinic.check_requests().await.err().map(|error| format!("{error:#}")));
            if is_last {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        failures
    };
    let event = async {
        event.await;
        is_over.set(true);
    };
    tokio::join!(load, event).0
}

async fn store_kept_in_the_old_version(clinic: &Clinic) {
    clinic.await_pods().await;
    clinic.store_as_it_is(&a_crate("v1alpha1", "kept")).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_version_is_dropped_while_objects_are_stored_in_it() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let bad = from.without_the_old_version().with_flag("--without=/convert");
    let follow = async |fix: &Value| {
        clinic.paste(fix, "command").await;
        upgrade(clinic, &bad).await;
    };
    let trial = Trial { clinic, from, bad: bad.clone(), code: "version-dropped" };
    trial.run(async || store_kept_in_the_old_version(clinic).await, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_version_is_dropped_while_managed_fields_name_it() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let bad = from.without_the_old_version();
    let prepare = async || {
        clinic.await_pods().await;
        clinic.node.send("POST", &crates("v1"), &a_crate("v1", "kept")).await.unwrap();
        clinic.manage_kept_in("v1alpha1").await;
    };
    let follow = async |fix: &Value| {
        clinic.paste(fix, "command").await;
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from, bad: bad.clone(), code: "version-dropped" }.run(prepare, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_version_is_dropped_while_a_rule_names_only_it() {
    let clinic = &Clinic::open().await;
    let naming = |release: &Release, version: &str| {
        let rule = json!({"apiGroups": ["example.com"], "apiVersions": [version], "operations": ["CREATE"], "resources": ["crates"]});
        release.with(CHECK, |it| push(&mut it["webhooks"][0]["rules"], rule))
    };
    let sound = Release::sound(clinic);
    let (from, bad) =
        (naming(&sound, "v1alpha1"), naming(&sound, "v1alpha1").without_the_old_version());
    let (path, object) = (crates("v1") + "?dryRun=All", a_crate("v1", "bad"));
    let create = || clinic.node.send("POST", &path, &object);
    let follow = async |_: &Value| {
        upgrade(clinic, &naming(&naming(&sound, "v1alpha1"), "v1")).await;
        upgrade(clinic, &naming(&sound, "v1").without_the_old_version()).await;
        assert!(format!("{:?}", create().await).contains(DENIAL));
    };
    let trial = Trial { clinic, from, bad, code: "rule-matches-nothing" };
    trial.install(&async || {}).await;
    let diagnosis = preflight(&clinic.node, &trial.bad.text()).await;
    assert_eq!((diagnosis.code, diagnosis.errors()), (1, vec![trial.code]), "{diagnosis}");
    assert_eq!(failures_during(clinic, follow(&Value::Null)).await, [""; 0]);
    apply(clinic, &trial.bad).await.unwrap();
    until("a bad object is admitted", create).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_conversion_cannot_be_applied_away() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic).with(CRD, |it| {
        remove(&mut it["spec"]["conversion"]["webhook"]["clientConfig"], "caBundle")
    });
    let bad =
        from.with(CRD, |it| remove(&mut it["spec"], "conversion")).with_flag("--without=/convert");
    let prepare = async || {
        let config = json!({"clientConfig": {"caBundle": clinic.ca.bundle()}});
        let patch = json!({"spec": {"conversion": {"webhook": config}}});
        clinic
            .node
            .send("PATCH", &format!("{}?fieldManager=injector", install::CRD), &patch)
            .await
            .unwrap();
        store_kept_in_the_old_version(clinic).await;
    };
    let follow = async |fix: &Value| {
        clinic.paste(fix, "command").await;
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from, bad: bad.clone(), code: "conversion-stays" }.run(prepare, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_conversion_is_dropped_while_the_versions_differ() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic).with(CRD, |it| {
        let old = &mut it["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        old["properties"]["spec"]["properties"] = json!({"count": {"type": "integer"}});
        it["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["path"] = "/rename".into();
    });
    let bad = from.with(CRD, |it| it["spec"]["conversion"] = json!({"strategy": "None"}));
    let prepare = async || {
        let mut old = a_crate("v1alpha1", "kept");
        old["spec"] = json!({"count": install::SIZE});
        clinic.await_pods().await;
        clinic.store_as_it_is(&old).await;
    };
    let follow = async |fix: &Value| {
        let (_, command) = fix["advice"].as_str().unwrap().split_once("run: ").unwrap();
        clinic.run(command).await.unwrap();
        upgrade(clinic, &bad.without_the_old_version()).await;
    };
    Trial { clinic, from, bad: bad.clone(), code: "conversion-dropped" }.run(prepare, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_bundle_is_left_out_before_its_injector_has_written_it() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let bad = from.with(CHECK, |it| remove(&mut it["webhooks"][0]["clientConfig"], "caBundle"));
    let follow = async |_: &Value| {
        let mut injected = from.0[CHECK].clone();
        injected["webhooks"] = json!([{"name": "check.example.com", "clientConfig": {"caBundle": clinic.ca.bundle()}}]);
        let args = ["apply", "--server-side", "--field-manager=injector", "-f", "-"];
        clinic.node.kubectl_with(&args, &injected.to_string()).await.unwrap();
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from: from.clone(), bad: bad.clone(), code: "bundle-wiped" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_render_makes_a_new_ca() {
    let (clinic, ca) = (&Clinic::open().await, &Authority::until(2100).unwrap());
    let from = Release::sound(clinic);
    let bad = from.serving_under(ca).trusting(&[ca]);
    let follow = async |_: &Value| {
        upgrade(clinic, &from.trusting(&[&clinic.ca, ca])).await;
        upgrade(clinic, &bad.trusting(&[&clinic.ca, ca])).await;
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from: from.clone(), bad: bad.clone(), code: "ca-swapped" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_secret_gets_a_certificate_that_the_bundle_does_not_trust() {
    let (clinic, ca) = (&Clinic::open().await, &Authority::until(2100).unwrap());
    let from = Release::sound(clinic);
    let bad = from.serving_under(ca);
    let follow = async |_: &Value| {
        upgrade(clinic, &from.trusting(&[&clinic.ca, ca])).await;
        upgrade(clinic, &bad.trusting(&[&clinic.ca, ca])).await;
    };
    Trial { clinic, from: from.clone(), bad: bad.clone(), code: "ca-swapped" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_service_is_renamed_and_its_certificate_stays() {
    let clinic = &Clinic::open().await;
    let create =
        json!({"name": "create", "image": "certgen", "args": ["create", "--secret-name=hook-tls"]});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [create]}});
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "create", "namespace": "hooks"},
        "spec": {"suspend": true, "template": template},
    });
    let from = Release::sound(clinic).without_bundles().with(SECRET, |it| *it = job);
    let mut with_both = from.clone();
    with_both
        .0
        .push(from.with(SERVICE, |it| it["metadata"]["name"] = "renamed".into()).0.remove(SERVICE));
    let bad = with_both.with_client_configs(|it| it["service"]["name"] = "renamed".into());
    let follow = async |fix: &Value| {
        clinic.paste(fix, "command").await;
        upgrade(clinic, &with_both).await;
        clinic.await_endpoints("renamed", 2).await;
        upgrade(clinic, &bad).await;
    };
    let trial = Trial { clinic, from, bad: bad.clone(), code: "certificate-lacks-name" };
    trial.run(async || clinic.certgen_for("hook.hooks.svc").await, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_webhook_is_added_in_one_step() {
    let clinic = &Clinic::open().await;
    let sound = Release::sound(clinic);
    let bad = sound.with(CHECK, |it| {
        let mut added = it["webhooks"][0].clone();
        added["name"] = "added.example.com".into();
        added["clientConfig"]["service"]["path"] = "/allow".into();
        push(&mut it["webhooks"], added);
    });
    let follow = async |_: &Value| {
        upgrade(clinic, &bad.with(CHECK, |it| it["webhooks"][1]["rules"] = json!([]))).await;
        upgrade(clinic, &bad).await;
    };
    let from = sound.with_flag("--without=/allow");
    Trial { clinic, from, bad: bad.clone(), code: "added-in-one-step" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_version_is_added_and_stored_in_one_step() {
    let clinic = &Clinic::open().await;
    let sound = Release::sound(clinic);
    let storing = |version: &'static str| {
        sound.with(CRD, |it| {
            it["spec"]["versions"][0]["name"] = "v2".into();
            let versions = it["spec"]["versions"].as_array_mut().unwrap();
            versions.iter_mut().for_each(|it| it["storage"] = (it["name"] == version).into());
        })
    };
    let from =
        sound.without_the_old_version().with(CRD, |it| remove(&mut it["spec"], "conversion"));
    let follow = async |_: &Value| {
        upgrade(clinic, &storing("v1")).await;
        upgrade(clinic, &storing("v2")).await;
    };
    let from = from.with_flag("--without=/convert");
    Trial { clinic, from, bad: storing("v2"), code: "added-in-one-step" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_service_selects_a_label_that_only_the_new_pods_have() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let labelled = from.with(DEPLOYMENT, |it| {
        it["spec"]["template"]["metadata"]["labels"]["part"] = "webhook".into();
        it["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["initialDelaySeconds"] =
            4.into();
    });
    let bad = labelled.with(SERVICE, |it| it["spec"]["selector"]["part"] = "webhook".into());
    let follow = async |_: &Value| {
        upgrade(clinic, &labelled).await;
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from, bad: bad.clone(), code: "selector-moves" }.run(async || {}, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_numbered_target_port_changes() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let bad = from.on_port(8443).with_target_port(8443.into());
    let follow = async |_: &Value| upgrade(clinic, &bad.with_target_port("https".into())).await;
    Trial { clinic, from, bad: bad.clone(), code: "port-moves" }.run(async || {}, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_port_moves_behind_a_firewall() {
    let clinic = &Clinic::open().await;
    // The kubelet shares the API server's network here, so its probe needs a port that stays open.
    let bad = Release::sound(clinic)
        .with_target_port("https".into())
        .on_port(8443)
        .with_flag("--sync=/version");
    let bad = bad
        .with_pods(|pod| pod["containers"][0]["readinessProbe"]["tcpSocket"]["port"] = 8081.into());
    let from = Release::sound(clinic).with_target_port("https".into());
    let firewall = async |verb: &str| {
        let rule = format!("iptables --wait {verb} OUTPUT --protocol tcp --dport 8443 --jump DROP");
        clinic.run(&rule).await.unwrap();
    };
    let follow = async |_: &Value| {
        firewall("--delete").await;
        upgrade(clinic, &bad).await;
    };
    let trial = Trial { clinic, from, bad: bad.clone(), code: "port-out-of-reach" };
    trial.run(async || firewall("--insert").await, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_sidecar_goes_in_silence() {
    let install = Install { replicas: 2, ..Install::default() };
    let plain = install.manifests().unwrap();
    let Webhook { node, manifests, samples } =
        Webhook::with_sidecar(Node::start().await.unwrap(), install).await;
    let diagnosis = preflight(&node, &plain).await;
    diagnosis.find("error sidecar-removed", &["evenkeel inject"]).unwrap();
    assert_eq!([diagnosis.code, preflight(&node, &manifests).await.code], [1, 0]);

    let rollouts = async |release: &str| {
        roll_out(&node, release).await?;
        for _ in 0..3 {
            restart(&node).await?;
        }
        await_count(&node, 2).await
    };
    assert_lossless_with(&node, &samples, steady(), rollouts(&manifests)).await;
    let tally = during_with(&[&node], samples.clone(), steady(), rollouts(&plain)).await.unwrap();
    assert!(tally.failed() > 0, "{tally}");
}
