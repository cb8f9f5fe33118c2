//! What a whole drill comes to, in one line, and how it stands against an earlier one.

use std::cmp::Ordering;
use std::path::Path;

use anyhow::{Context, Result};
use evenkeel_cluster::drill::{Outcome, Scenario};
use evenkeel_objects::manifest::read_settings;
use serde::Deserialize;

use crate::files;

/// The scenarios of one run, as its JSON has them.
#[derive(Debug, Deserialize)]
pub(super) struct Run {
    pub deployment: String,
    pub scenarios: Vec<Losses>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Losses {
    name: Scenario,
    sent: u64,
    failed: u64,
    unfinished: Option<String>,
}

impl Losses {
    pub fn of(Outcome { scenario, tally, unfinished, .. }: &Outcome) -> Option<Self> {
        Some(Self {
            name: (*scenario)?,
            sent: tally.sent,
            failed: tally.failed(),
            unfinished: unfinished.clone(),
        })
    }
}

impl Run {
    pub fn read(file: &Path) -> Result<Self> {
        let name = files::name(file);
        let document = read_settings(&name, &files::read(file)?)?;
        Self::deserialize(document.value)
            .with_context(|| format!("{name} is not what drill -o json prints"))
    }

    /// `asked` is the number of scenarios that should have run.
    pub fn verdict(&self, asked: usize, has_evenkeel: bool, earlier: Option<&Self>) -> String {
        let sent: u64 = self.scenarios.iter().map(|it| it.sent).sum();
        let lossy = Vec::from_iter(self.scenarios.iter().filter(|it| it.failed > 0));
        let failed: u64 = lossy.iter().map(|it| it.failed).sum();
        let finished = self.scenarios.iter().filter(|it| it.unfinished.is_none()).count();
        let is_curable = |it: &Losses| it.name.is_cured_by_the_sidecar();
        let has_tried = |scenario| self.scenarios.iter().any(|it| it.name == scenario);
        let meaning = if lossy.iter().copied().any(is_curable) && !has_evenkeel {
            "the sidecar is made for such losses, and the fixes name any other cause".into()
        } else if lossy.iter().copied().any(is_curable) {
            "it has evenkeel already, so see the fixes".into()
        } else if finished < asked {
            format!("only {finished} of {asked} scenarios were finished")
        } else if failed > 0 {
            "the sidecar does not promise to prevent that".into()
        } else if !has_tried(Scenario::Rollout) || !has_tried(Scenario::Evict) {
            "only rollout and evict together would show whether it drains".into()
        } else if has_evenkeel {
            "evenkeel has kept it answering".into()
        } else {
            "this run shows no need for the sidecar".into()
        };
        let place = if failed > 0 { names(lossy) } else { names(&self.scenarios) };
        let change = earlier
            .map(|earlier| format!(". Against the earlier run: {}", self.change_since(earlier)));
        format!(
            "{failed} of {sent} calls failed in {place}; {meaning}{}",
            change.unwrap_or_default()
        )
    }

    /// A line for each scenario that both runs have finished.
    pub fn compared_with(&self, earlier: &Self) -> Vec<String> {
        let line = |(old, new): (&Losses, &Losses)| {
            format!(
                "{}: {} of {} calls failed before, and {} of {} now",
                new.name, old.failed, old.sent, new.failed, new.sent
            )
        };
        self.pairs(earlier).map(line).collect()
    }

    /// By the count, and not the share: a drain makes an event longer, and so adds calls that pass.
    fn change_since(&self, earlier: &Self) -> String {
        let mut changes = Vec::new();
        for (word, order) in
            [("more", Ordering::Greater), ("fewer", Ordering::Less), ("as many", Ordering::Equal)]
        {
            let alike = Vec::from_iter(
                self.pairs(earlier).filter(|(old, new)| new.failed.cmp(&old.failed) == order),
            );
            if !alike.is_empty() {
                changes.push(format!("{word} in {}", names(alike.into_iter().map(|(_, new)| new))));
            }
        }
        if changes.is_empty() {
            "no scenario was finished in both".into()
        } else {
            changes.join("; ")
        }
    }

    fn pairs<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (&'a Losses, &'a Losses)> {
        let finished = |run: &'a Self| run.scenarios.iter().filter(|it| it.unfinished.is_none());
        finished(self)
            .filter_map(move |new| Some((finished(earlier).find(|old| old.name == new.name)?, new)))
    }
}

fn names<'a>(scenarios: impl IntoIterator<Item = &'a Losses>) -> String {
    let names = Vec::from_iter(scenarios.into_iter().map(|it| it.name.to_string()));
    if names.is_empty() { "no scenario".into() } else { names.join(", ") }
}

#[test]
fn it_says_that_no_sidecar_is_needed_only_after_a_rollout_and_an_eviction_that_lost_nothing() {
    use Scenario::{Evict, Kill, Rollout};

    let run = |each: &[(Scenario, u64)]| Run {
        deployment: String::new(),
        scenarios: each
            .iter()
            .map(|&(name, failed)| Losses { name, sent: 100, failed, unfinished: None })
            .collect(),
    };
    for (scenarios, asked, has_evenkeel, expected) in [
        (
            &[(Rollout, 0), (Evict, 0)][..],
            2,
            false,
            "0 of 200 calls failed in rollout, evict; this run shows no need",
        ),
        (&[(Rollout, 0), (Evict, 0)], 3, false, "only 2 of 3"),
        (&[(Rollout, 0)], 1, false, "would show whether"),
        (&[(Rollout, 0)], 1, true, "would show whether"),
        (
            &[(Rollout, 0), (Evict, 5)],
            2,
            false,
            "5 of 200 calls failed in evict; the sidecar is made",
        ),
        (&[(Rollout, 5)], 1, true, "has evenkeel already"),
        (&[(Kill, 5)], 1, false, "does not promise"),
    ] {
        let verdict = run(scenarios).verdict(asked, has_evenkeel, None);
        assert!(verdict.contains(expected), "{verdict}");
    }
    let change =
        run(&[(Rollout, 0), (Kill, 9), (Evict, 0)]).change_since(&run(&[(Kill, 4), (Rollout, 7)]));
    assert_eq!(change, "more in kill; fewer in rollout");
}
