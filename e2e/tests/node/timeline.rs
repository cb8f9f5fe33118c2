//! The comings and goings of the operator's pods.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::ensure;
use evenkeel_e2e::stage::NAMESPACE;
use evenkeel_testkit::lab::{Node, until};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};

/// When each new pod became Ready, and when each pod was gone.
#[derive(Clone, Default)]
pub struct Timeline(Arc<Mutex<(Vec<Instant>, Vec<Instant>)>>);

impl Timeline {
    pub fn watch(node: &Node) -> Self {
        let (timeline, mut seen_ready) = (Self::default(), BTreeSet::new());
        let times = timeline.0.clone();
        let events =
            watcher::watcher(Api::<Pod>::namespaced(node.client(), NAMESPACE), Default::default());
        tokio::spawn(events.take_while(|event| std::future::ready(event.is_ok())).for_each(
            move |event| {
                match event.unwrap() {
                    Event::InitApply(pod) => _ = seen_ready.insert(pod.name_any()),
                    Event::Apply(pod) if is_ready(&pod) && seen_ready.insert(pod.name_any()) => {
                        times.lock().unwrap().0.push(Instant::now());
                    }
                    Event::Delete(_) => times.lock().unwrap().1.push(Instant::now()),
                    _ => {}
                }
                std::future::ready(())
            },
        ));
        timeline
    }

    /// For each of `count` replacements, how long the old pod outlasted the new one's readiness.
    pub async fn overlaps(&self, count: usize) -> Vec<Duration> {
        let complete = || async {
            let (ready, gone) = self.0.lock().unwrap().clone();
            ensure!(
                ready.len() == count && gone.len() == count,
                "{} Ready, {} gone",
                ready.len(),
                gone.len()
            );
            Ok(ready.into_iter().zip(gone).map(|(ready, gone)| gone - ready).collect())
        };
        until("every replacement is seen", complete).await.unwrap()
    }
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
