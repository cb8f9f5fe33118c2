//! Whether a replica is the only one, by what it has seen of its peers.

use std::time::Duration;

use crate::peers::Peer;

/// How long a pod of our own release still counts after it was last seen. Its replacement is in no
/// EndpointSlice while it waits for a node or an image, and may be Ready before we look again.
const SIBLING_REMEMBERED: Duration = Duration::from_secs(120);

/// What a replica remembers from one look at its peers to the next.
#[derive(Debug, Default)]
pub struct Company {
    sibling_seen_at: Option<Duration>,
}

impl Company {
    /// Whether nobody would take our calls, given the `peers` at `uptime`. A pod of another release
    /// counts only while it is ready, since its rollout may be stuck.
    pub fn is_sole(&mut self, peers: &[Peer], uptime: Duration) -> bool {
        if peers.iter().any(|peer| peer.is_sibling && !peer.terminating) {
            self.sibling_seen_at = Some(uptime);
        }
        let has_sibling = self.sibling_seen_at.is_some_and(|at| uptime < at + SIBLING_REMEMBERED);
        !has_sibling && !peers.iter().any(Peer::is_ready)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peers::Answer;

    fn other(serving: bool, terminating: bool) -> Peer {
        Peer::new("a".into(), serving, terminating, Answer::Silent("".into()))
    }

    fn sibling(serving: bool, terminating: bool) -> Peer {
        Peer { is_sibling: true, ..other(serving, terminating) }
    }

    #[test]
    fn a_pod_of_another_release_counts_only_while_it_is_ready() {
        let mut company = Company::default();
        assert!(!company.is_sole(&[other(true, false)], Duration::ZERO));
        assert!(company.is_sole(&[other(true, true), other(false, false)], Duration::ZERO));
    }

    #[test]
    fn a_sibling_counts_while_it_starts_and_while_it_may_be_being_replaced() {
        let (mut company, second) = (Company::default(), Duration::from_secs);
        assert!(company.is_sole(&[sibling(true, true)], second(0)));
        assert!(!company.is_sole(&[sibling(false, false)], second(10)));
        assert!(!company.is_sole(&[sibling(true, true)], second(40)));
        assert!(!company.is_sole(&[], second(129)));
        assert!(company.is_sole(&[], second(130)));
    }
}
