//! A healthy install is broken in a random way. Real writes are the judge of the doctor.

mod list;
mod stories;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use evenkeel_e2e::cases::Diagnosis;
use evenkeel_e2e::repeats;
use evenkeel_testkit::until;
use futures::future::join_all;
use serde_json::{Value, json};

use self::list::Break;
use self::list::Change::{self, Add, Delete, Firewall, Pods, Set, Told};
use crate::clinic::Clinic;
use crate::install::{DEPLOYMENT, INSTALL, SERVICE, a_crate, crates};

/// What the API server dials itself. Only a URL goes through the proxy.
const DIRECT: &str = ".svc,10.202.0.0/16,10.201.0.0/22";

const READER: &str = "---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: reader, namespace: default}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader},
 rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
 roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: ServiceAccount, name: reader, namespace: default},
   {kind: ServiceAccount, name: default, namespace: hooks}]}";

impl Clinic {
    /// Whether writes succeed, and each webhook sees them. Calls go to pods at random.
    async fn check_writes(&self, rounds: usize) -> Result<()> {
        for _ in 0..rounds {
            self.check_requests().await?;
            let object = a_crate("v1alpha1", "new");
            self.node.send("POST", &(crates("v1alpha1") + "?dryRun=All"), &object).await?;
            for version in ["v1", "v1alpha1"] {
                self.node.get(&(crates(version) + "?limit=100")).await?;
            }
            self.renew_a_lease().await?;
            let urn = json!({"apiVersion": "example.com/v2", "kind": "Urn", "metadata": {"generateName": "a"}, "spec": {"replicas": 1}});
            if let Ok(stored) =
                self.node.send("POST", "/apis/example.com/v2/namespaces/apps/urns", &urn).await
            {
                ensure!(stored["spec"] == urn["spec"], "{stored}");
            }
        }
        Ok(())
    }

    async fn make(&self, change: &Change) {
        let set = async |path: &str, field: &str, value: &Value| {
            let patch = json!([{"op": "add", "path": field, "value": value}]);
            self.node.send("PATCH", path, &patch).await.unwrap();
        };
        match change {
            Set(path, field, value) => set(path, field, value).await,
            Pods(field, value) => {
                set(DEPLOYMENT, &format!("/spec/template/spec{field}"), value).await
            }
            Delete(path) => _ = self.node.send("DELETE", path, &json!({})).await.unwrap(),
            Add(object, _) => _ = self.node.apply(object).await.unwrap(),
            Firewall => self.firewall(true).await,
            Told(story) => story.tell(self).await,
        }
        match change {
            Pods(..) => _ = self.kubectl("delete -n hooks replicasets --all").await,
            Add(_, true) => self.start_from_no_pod().await,
            _ => {}
        }
    }

    async fn restore(&self, install: &[Value], change: Option<&Change>) {
        match change {
            Some(Add(object, _)) => {
                _ = self
                    .node
                    .kubectl_with(&["delete", "--ignore-not-found", "-f", "-"], &object.to_string())
                    .await
                    .unwrap()
            }
            Some(Firewall) => self.firewall(false).await,
            Some(Told(story)) => story.clear_up(self).await,
            _ => {}
        }
        for (path, object) in INSTALL.into_iter().zip(install) {
            // The Deployment's controller writes it too.
            let put = || async {
                let Ok(live) = self.node.get(path).await else {
                    return self.node.send("POST", path.rsplit_once('/').unwrap().0, object).await;
                };
                let mut object = object.clone();
                object["metadata"] = live["metadata"].clone();
                self.node.send("PUT", path, &object).await
            };
            until("it is as it was", put).await.unwrap();
        }
        if matches!(change, Some(Pods(..) | Add(_, true) | Told(_))) {
            self.kubectl("delete -n hooks replicasets --all").await;
        }
        self.await_pods().await;
        self.forget_dead_dials().await;
        if change.is_none() {
            _ = self.node.send("POST", &crates("v1"), &a_crate("v1", "kept")).await;
        }
        until("writes succeed", || self.check_writes(4)).await.unwrap();
    }

    /// A dial to a pod that has gone leaves its address in the kernel's table of connections. A later
    /// call from the same source port would go there, and fail for a break that is over.
    async fn forget_dead_dials(&self) {
        let service = self.node.get(SERVICE).await.unwrap();
        let address = service["spec"]["clusterIP"].as_str().unwrap();
        // It exits with 1 if there was none.
        _ = self
            .run(&format!("conntrack --delete --proto tcp --state SYN_SENT --orig-dst {address}"))
            .await;
    }

    /// The doctor's report while writes fail. It must never be clean. New pods take a moment to show
    /// what is wrong with them, so for those it is asked until it knows.
    async fn diagnose(&self, (change, code, words): &Break) -> Diagnosis {
        let fail = || async { self.check_writes(1).await.err().context("they succeed") };
        until("writes fail or skip a webhook", fail).await.unwrap();
        let names_it = || async {
            let diagnosis = self.doctor(&[]).await;
            assert_eq!(diagnosis.code, 1, "{diagnosis}");
            // Where a hang holds up the system, the hang comes first.
            let expected =
                if *code == "blocks-system" { vec!["unreachable", code] } else { vec![*code] };
            ensure!(diagnosis.errors() == expected, "{diagnosis}");
            diagnosis.find(&format!("error {code}"), &[words])?;
            Ok(diagnosis)
        };
        match change {
            Pods(..) | Add(..) | Told(_) => {
                until("the doctor names the cause", names_it).await.unwrap()
            }
            _ => names_it().await.unwrap(),
        }
    }
}

/// `EVENKEEL_SEED`, or else a number from the last commit's files, so that a run can be repeated even
/// after the commit is reworded. Outside a repository it is 1.
fn seed() -> u64 {
    if let Ok(seed) = std::env::var("EVENKEEL_SEED") {
        return seed.parse().expect("EVENKEEL_SEED must be a number");
    }
    let tree = Command::new("git").args(["rev-parse", "HEAD^{tree}"]).output().ok();
    let start = tree.as_ref().and_then(|tree| str::from_utf8(tree.stdout.get(..8)?).ok());
    start.and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(1)
}

/// The [`seed`] picks a few breaks, and `EVENKEEL_THOROUGH` makes each under both policies.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_doctor_exits_with_1_whenever_writes_fail_and_its_fix_ends_that() {
    let (seed, lanes) = (seed(), repeats(1, 3));
    join_all((0..lanes).map(|lane| take_turns(seed, lane, lanes))).await;
}

/// Takes one lane's share of the turns, on a cluster of its own.
async fn take_turns(seed: u64, lane: usize, lanes: usize) {
    let (clinic, _proxy) = Clinic::behind_a_proxy(DIRECT).await;
    let installs = ["Fail", "Ignore"].map(|policy| clinic.healthy(policy));
    let breaks = list::all(&installs[0]);
    let mut turns =
        Vec::from_iter(breaks.iter().flat_map(|it| [(it, &installs[0]), (it, &installs[1])]));
    if let Ok(code) = std::env::var("EVENKEEL_BREAKS") {
        turns.retain(|((_, own, words), _)| code.split(',').any(|it| it == *own || it == *words));
    }
    fastrand::Rng::with_seed(seed).shuffle(&mut turns);
    turns.truncate(repeats(8, usize::MAX));

    clinic.node.apply(READER).await.unwrap();
    let reader = clinic.node.kubeconfig_inside("default", "reader").await.unwrap();
    for (each @ (change, code, words), install) in turns.into_iter().skip(lane).step_by(lanes) {
        let policy = &install[3]["webhooks"][0]["failurePolicy"];
        println!("EVENKEEL_SEED={seed}: {code}, {words}, under {policy}");
        clinic.restore(install, None).await;
        clinic.make(change).await;
        let diagnosis = clinic.diagnose(each).await;
        let fix = &diagnosis.find(&format!("error {code}"), &[]).unwrap()["fix"];
        // The command for an uninstall takes the webhooks away.
        if fix["command"].is_string() && !matches!(change, Delete(_)) {
            let consent = match *code {
                "stale-twin" => "--delete=extra",
                "stale-managed-fields" => "--last-resort=crd/crates.example.com",
                _ => "",
            };
            let said =
                clinic.run(&format!("evenkeel doctor --observe=1s --fix --yes {consent}")).await;
            // A webhook that hangs on leases still does so once the system's get past it.
            assert!(said.is_ok() || *code == "blocks-system", "{code}: {said:?}");
            clinic.forget_dead_dials().await;
            clinic
                .check_writes(4)
                .await
                .unwrap_or_else(|error| panic!("{error:#}, after {said:?}"));
        }
        clinic.restore(install, Some(change)).await;
        let as_reader = ["--kubeconfig", reader.to_str().unwrap()];
        let (admin, reader) = tokio::join!(clinic.doctor(&[]), clinic.doctor(&as_reader));
        assert!(
            admin.code == 0 && admin.report["notTested"][1].is_null(),
            "after {code}, {words}: {admin}"
        );
        assert!(
            reader.code == 0 && reader.to_string().contains("may not make the dry run"),
            "{reader}"
        );
    }
}
