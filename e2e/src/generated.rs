//! Has a real API server judge generated objects.

use anyhow::Result;
use evenkeel_core::text::one_line;
use evenkeel_testkit::lab::{Cluster, until};
use evenkeel_versions::{Definition, Generator, Version, differences};
use fastrand::Rng;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use crate::roughen::roughen;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// What came of one version's objects.
pub struct Judged {
    /// The plural, the version and the group.
    pub name: String,
    /// One for each object that was not made, was refused, or came back changed.
    pub faults: Vec<String>,
    /// How many fields the generator tried, and found no value for.
    pub left_out: usize,
    /// How many were also sent with unknown fields, nulls and gaps.
    pub roughened: usize,
    /// One for each of those that the API server pruned or defaulted otherwise than we do.
    pub mispruned: Vec<String>,
}

/// Makes `count` objects of each version of `crd`, and creates each in a dry run.
pub async fn judge(cluster: &Cluster, crd: Value, count: usize) -> Result<Vec<Judged>> {
    let mut installed = Vec::new();
    for version in evenkeel_objects::items(&crd["spec"]["versions"]) {
        let alone = alone(&crd, version);
        cluster.send("POST", CRDS, &alone).await?;
        installed.push(Definition::read(&alone)?);
    }
    let mut judged = Vec::new();
    for definition in &installed {
        let (version, mut faults) = (definition.storage(), Vec::new());
        let scope = if definition.namespaced { "namespaces/default/" } else { "" };
        let path = format!("/apis/{}/{scope}{}", version.api_version, definition.plural);
        let listing = format!("{path}?limit=1");
        until("the CRD is served", || cluster.get(&listing)).await?;
        let mut generator = Generator::new(definition, version, 0);
        let objects = Vec::from_iter((0..count).map(|_| generator.object()));
        // The API server holds each create for 2 s while a CRD is new.
        let verdicts = objects.iter().map(async |object| match object {
            Some(object) => fault_of(cluster, &path, version, object).await,
            None => Some(format!("none was made: {:?}", generator.missed())),
        });
        faults.extend(futures::future::join_all(verdicts).await.into_iter().flatten());
        let mut rng = Rng::with_seed(0);
        let rough =
            Vec::from_iter(objects.iter().flatten().filter_map(|it| rough(it, version, &mut rng)));
        let verdicts = rough.iter().map(|(sent, ours)| misprunings(cluster, &path, sent, ours));
        let mispruned = futures::future::join_all(verdicts).await.into_iter().flatten().collect();
        cluster.send("DELETE", &format!("{CRDS}/{}", definition.name), &json!({})).await?;
        let left_out = generator.missed().iter().filter(|missed| missed.is_left_out).count();
        judged.push(Judged {
            name: definition.name.clone(),
            faults,
            left_out,
            roughened: rough.len(),
            mispruned,
        });
    }
    Ok(judged)
}

/// A CRD with only `version`, which then needs no conversion. Without subresources, a create is
/// judged on its status too.
fn alone(crd: &Value, version: &Value) -> Value {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (spec, name) = (&crd["spec"], text(&version["name"]));
    let group = format!("{name}.{}.invalid", text(&spec["group"]));
    json!({
        "metadata": {"name": format!("{}.{group}", text(&spec["names"]["plural"]))},
        "spec": {
            "group": group,
            "names": spec["names"],
            "scope": spec["scope"],
            "versions": [{"name": name, "served": true, "storage": true, "schema": version["schema"]}],
        },
    })
}

async fn fault_of(
    cluster: &Cluster,
    path: &str,
    version: &Version,
    object: &Value,
) -> Option<String> {
    match cluster.send("POST", &format!("{path}?dryRun=All&fieldValidation=Strict"), object).await {
        Ok(stored) => {
            differences(&version.schema, object, &stored).first().map(|it| format!("{it:?}"))
        }
        Err(error) => Some(one_line(&error.to_string(), 400)),
    }
}

/// `object` roughened, and what we make of that. It gets less rough until the result is valid.
fn rough(object: &Value, version: &Version, rng: &mut Rng) -> Option<(Value, Value)> {
    (1..100).find_map(|odds| {
        let mut sent = object.clone();
        sent.get_mut("spec").into_iter().for_each(|spec| roughen(spec, odds, rng));
        sent["unheardOf"] = json!({"a": 1});
        let mut ours = sent.clone();
        version.schema.prune(&mut ours);
        version.schema.default_all(&mut ours);
        version.schema.violations(&ours).is_empty().then_some((sent, ours))
    })
}

async fn misprunings(cluster: &Cluster, path: &str, sent: &Value, ours: &Value) -> Option<String> {
    match cluster.send("POST", &format!("{path}?dryRun=All&fieldValidation=Ignore"), sent).await {
        Ok(mut theirs) => {
            theirs["metadata"] = ours["metadata"].clone();
            // Go writes a whole float as an integer.
            let is_other = |change: &&PatchOperation| {
                let [ours, theirs] =
                    [ours, &theirs].map(|it| it.pointer(change.path().as_str())?.as_f64());
                ours.is_none() || ours != theirs
            };
            json_patch::diff(ours, &theirs)
                .iter()
                .find(is_other)
                .map(|it| one_line(&it.to_string(), 400))
        }
        Err(error) => Some(one_line(&error.to_string(), 400)),
    }
}
