//! Finds which item of a list each item of its reduced copy stands for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use evenkeel_core::patch::Leaves;
use serde_json::Value;

/// A value that more items share than this says nothing, and counting it would take quadratic time.
const MOST_SHARERS: usize = 16;

/// For each item of `left`, its index in `whole`. No client has edited either: a conversion has only
/// dropped fields or items, filled some in, or sorted them.
pub(super) fn sources(whole: &[Value], left: &[Value]) -> Vec<Option<usize>> {
    let candidates = candidates(whole, left);
    let (mut sources, mut is_taken) = (vec![None; left.len()], vec![false; whole.len()]);
    // The surest first, since an item with few fields resembles many.
    let mut order = Vec::from_iter(0..left.len());
    order.sort_by_key(|&at| Reverse(candidates[at].shared));
    let mut rivals = HashMap::<&[usize], usize>::new();
    candidates.iter().for_each(|it| *rivals.entry(&it.best).or_default() += 1);
    for at in order {
        let best = &candidates[at].best[..];
        let free = Vec::from_iter(best.iter().copied().filter(|&it| !is_taken[it]));
        // One of them has been dropped whole, and nothing shows which.
        let is_in_doubt = free.len() > 1 && left.len() < whole.len() && rivals[best] < best.len();
        let source = if is_in_doubt {
            free.into_iter().find(|&it| whole[it] == left[at])
        } else {
            free.first().copied()
        };
        sources[at] = source;
        source.into_iter().for_each(|source| is_taken[source] = true);
    }
    // A conversion that keeps the length of a list keeps its order far more often than not.
    if left.len() == whole.len() {
        let mut free = (0..whole.len()).filter(|&at| !is_taken[at]);
        sources.iter_mut().filter(|it| it.is_none()).for_each(|it| *it = free.next());
    }
    sources
}

/// The items of `whole` that share the most with one of `left`.
struct Candidates {
    best: Vec<usize>,
    /// How many texts they share, and how many other values.
    shared: (usize, usize),
}

fn candidates(whole: &[Value], left: &[Value]) -> Vec<Candidates> {
    let mut holders = HashMap::<_, Vec<usize>>::new();
    for (at, item) in whole.iter().enumerate() {
        Leaves::of(item).0.into_iter().for_each(|leaf| holders.entry(leaf).or_default().push(at));
    }
    let of_item = |item| {
        let mut scores = BTreeMap::<usize, (usize, usize)>::new();
        for leaf in Leaves::of(item).0 {
            let is_text = leaf.1.is_string();
            for at in
                holders.get(&leaf).filter(|all| all.len() <= MOST_SHARERS).into_iter().flatten()
            {
                let (texts, others) = scores.entry(*at).or_default();
                *(if is_text { texts } else { others }) += 1;
            }
        }
        let shared = scores.values().copied().max().unwrap_or_default();
        let best = scores.into_iter().filter(|(_, score)| *score == shared).map(|(at, _)| at);
        Candidates { best: best.collect(), shared }
    };
    left.iter().map(of_item).collect()
}
