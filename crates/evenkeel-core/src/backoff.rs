//! How soon to ask the API server again.

use std::collections::BTreeMap;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How long a turn is kept for a request that has had none in this round. It may never be made again.
const TURN_KEPT: Duration = Duration::from_secs(10);

/// `first`, doubled for each failure after the first, up to `longest`.
pub fn doubled(first: Duration, failures: u32, longest: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(longest)
}

/// `pause`, and up to half as much again. `chance` is a random number from 0 to 1.
pub fn jittered(pause: Duration, chance: f64) -> Duration {
    pause.mul_f64(1.0 + chance / 2.0)
}

/// The requests that the API server has refused, each with its `Answer`.
///
/// They take turns, so that a replica with a hundred targets asks no more often than one with three.
/// A request that was never refused is never held up. Times are uptimes.
#[derive(Debug)]
pub struct Refusals<Answer> {
    by_request: BTreeMap<String, Refusal<Answer>>,
    turns_taken: u32,
    next_turn: Duration,
}

#[derive(Debug)]
struct Refusal<Answer> {
    answer: Answer,
    had_turn: bool,
}

impl<Answer> Default for Refusals<Answer> {
    fn default() -> Self {
        Self { by_request: BTreeMap::new(), turns_taken: 0, next_turn: Duration::ZERO }
    }
}

impl<Answer: Clone> Refusals<Answer> {
    /// The last answer to `request`, if it is not to be sent now.
    pub fn hold_back(&mut self, request: &str, now: Duration, chance: f64) -> Option<Answer> {
        let is_round_over = now >= self.next_turn + TURN_KEPT
            || self.by_request.values().all(|refusal| refusal.had_turn);
        if is_round_over {
            self.by_request.values_mut().for_each(|refusal| refusal.had_turn = false);
        }
        let refusal = self.by_request.get_mut(request)?;
        if now < self.next_turn || refusal.had_turn {
            return Some(refusal.answer.clone());
        }
        refusal.had_turn = true;
        self.turns_taken = self.turns_taken.saturating_add(1);
        let pause = doubled(FIRST_PAUSE, self.turns_taken, LONGEST_PAUSE);
        self.next_turn = now + jittered(pause, chance);
        None
    }

    /// Notes that `request` was refused.
    pub fn refused(&mut self, request: String, answer: Answer) {
        let had_turn = self.by_request.get(&request).is_some_and(|refusal| refusal.had_turn);
        self.by_request.insert(request, Refusal { answer, had_turn });
    }

    /// Notes that `request` was let through. If it was refused before, someone has mended the RBAC,
    /// and the others are worth a try at once.
    pub fn allowed(&mut self, request: &str) {
        if self.by_request.contains_key(request) {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for each of `count` refused requests once a second, and returns those that were sent.
    fn sent(refusals: &mut Refusals<()>, count: u32, seconds: std::ops::Range<u64>) -> Vec<u32> {
        let mut sent = Vec::new();
        for now in seconds.map(Duration::from_secs) {
            for request in 0..count {
                if refusals.hold_back(&request.to_string(), now, 0.0).is_none() {
                    refusals.refused(request.to_string(), ());
                    sent.push(request);
                }
            }
        }
        sent
    }

    #[test]
    fn refused_requests_share_twelve_turns_a_minute_however_many_they_are() {
        for count in [1, 4, 200] {
            let mut refusals = Refusals::default();
            sent(&mut refusals, count, 0..60);
            let mut later = sent(&mut refusals, count, 60..120);
            assert_eq!(later.len(), 12);
            later.sort_unstable();
            later.dedup();
            assert_eq!(later.len() as u32, count.min(12), "some never had a turn");
        }
    }

    #[test]
    fn a_request_that_is_never_made_again_does_not_starve_the_rest() {
        let mut refusals = Refusals::default();
        refusals.refused("once".into(), ());
        sent(&mut refusals, 1, 0..60);
        assert_eq!(sent(&mut refusals, 1, 60..120).len(), 4);
    }

    #[test]
    fn only_the_success_of_a_refused_request_frees_the_others() {
        let mut refusals = Refusals::default();
        sent(&mut refusals, 4, 0..60);
        refusals.allowed("another");
        assert!(sent(&mut refusals, 4, 60..61).len() <= 1);
        refusals.allowed("2");
        assert_eq!(sent(&mut refusals, 4, 61..62), [0, 1, 2, 3]);
    }
}
