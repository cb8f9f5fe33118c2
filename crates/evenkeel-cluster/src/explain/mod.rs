//! Makes a write's dry run, and then replays its chain of webhooks from here.

mod subject;
mod surroundings;

use anyhow::{Context, Result};
use evenkeel_admission::explain::{Explanation, Write, explain};
use evenkeel_admission::{Answer, Policy, first_pod_of};
use evenkeel_objects::{Inventory, Object, Webhook};
use jiff::Timestamp;
use kube::{Client, Config};
use serde_json::{Value, json};

use self::subject::Located;
pub use self::subject::Subject;
use self::surroundings::surroundings;
use crate::api;
use crate::api::{api_error, in_time};
use crate::counts::Witness;
use crate::dry_run::dry_run;
use crate::probe::{Casualties, Prober, Reach, Reviews};
use crate::snapshot::{Snapshot, policies, queries};

/// Explains writes to one cluster.
pub struct Explainer {
    reader: Client,
    writer: Client,
    witness: Witness,
    user: Value,
    inventory: Inventory,
    policies: Vec<Policy>,
    reach: Reach,
    shows_secrets: bool,
    /// What could not be read.
    pub not_seen: Vec<String>,
}

impl Explainer {
    /// Reads the chain through `reader`. The dry runs will be the `writer`'s.
    pub async fn new(
        reader: &Config,
        writer: &Config,
        reach: Reach,
        shows_secrets: bool,
    ) -> Result<Self> {
        let impersonates = writer.auth_info.impersonate.is_some();
        let (reader, writer) = (api::client(reader)?, api::client(writer)?);
        let witness = Witness::new(&reader, &writer, impersonates);
        let user = user_of(&writer).await.context("cannot tell who would write")?;
        let mut snapshot = Snapshot::of_targets(&reader, &[]).await?;
        snapshot.add(&reader, queries::for_probes).await?;
        snapshot.add_catalog(&reader).await;
        let inventory = snapshot.inventory()?;
        let (policies, unread) = policies(&reader, &inventory.catalog).await;
        let not_seen = snapshot.all_blind_spots(unread);
        Ok(Self {
            reader,
            writer,
            witness,
            user,
            inventory,
            policies,
            reach,
            shows_secrets,
            not_seen,
        })
    }

    /// Explains the write of `subject`, and then the creation of its pod if it makes pods.
    pub async fn explain(&mut self, subject: &Subject) -> Result<Vec<Explanation>> {
        let located =
            subject.locate(&self.reader, &self.inventory.catalog, &mut self.not_seen).await?;
        let first = self.explain_one(located).await;
        let workload = first.result.clone().map(Object::live);
        let Some(pod) = workload.as_ref().and_then(first_pod_of) else { return Ok(vec![first]) };
        let resource =
            self.inventory.catalog.find("v1", "Pod").context("no pods are served")?.clone();
        let second =
            self.explain_one(Located { resource, object: Object::live(pod), old: None }).await;
        let second = Explanation { pod_of: Some(first.object.clone()), ..second };
        Ok(vec![first, second])
    }

    async fn explain_one(&mut self, Located { resource, object, old }: Located) -> Explanation {
        let catalog = &self.inventory.catalog;
        let surroundings =
            surroundings(&self.reader, catalog, &resource, &object, &mut self.not_seen).await;
        let write = Write { resource, object, old, user: self.user.clone(), surroundings };
        let answer = self.ask_the_api_server(&write).await;
        let prober = Prober::new(
            Some(&self.reader),
            &self.inventory,
            &self.reach,
            Reviews::None,
            &Casualties::default(),
        );
        let call = async |webhook: &Webhook, review: &str| prober.replay(webhook, review).await;
        let mut explanation = explain(
            &write,
            &answer,
            &self.inventory.webhooks,
            &self.policies,
            Timestamp::now(),
            call,
        )
        .await;
        if !self.shows_secrets {
            explanation.hide_secrets(&write);
        }
        explanation
    }

    async fn ask_the_api_server(&mut self, write: &Write) -> Answer {
        let Write { resource, object, old, .. } = write;
        let mut webhooks = self.inventory.webhooks.iter();
        if !webhooks.any(|it| it.may_fail_open(write.operation(), resource)) {
            return dry_run(&self.writer, resource, object, old.as_ref()).await;
        }
        self.witness.rise().await;
        let answer = dry_run(&self.writer, resource, object, old.as_ref()).await;
        let counted = self.witness.rise().await;
        let gap = "whether the webhooks that fail open answered the API server, since its counts could not be read";
        if counted.is_none() && self.not_seen.iter().all(|it| it != gap) {
            self.not_seen.push(gap.into());
        }
        Answer { counted, ..answer }
    }
}

/// The `userInfo` that the API server gives a webhook for this client's requests.
async fn user_of(client: &Client) -> Result<Value> {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let request = http::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(review.to_string().into_bytes())?;
    let answer: Value = in_time(client.request(request)).await.map_err(api_error)?;
    Ok(answer["status"]["userInfo"].clone())
}
