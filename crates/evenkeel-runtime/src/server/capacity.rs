//! How much a replica takes on at once, so that the worst of it fits in its memory.

use crate::settings::Settings;

/// The program, its targets and its client.
const AT_REST: usize = 40 << 20;

/// A connection that stalls with full buffers on the webhook's port, and one on the health port.
const STALLED_PAIR: usize = 224 << 10;

/// A body in hand takes up to this many times its size, with what is made from it.
const BODY_GROWTH: usize = 3;

const BODIES_AT_THE_LIMIT: usize = 8;
const MOST_CONNECTIONS: usize = 2048;

/// More than one API server keeps open for two webhooks.
const FEWEST_CONNECTIONS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Capacity {
    /// The connections that stay open on each port.
    pub connections: usize,
    /// The bytes of all the bodies in hand.
    pub bodies: usize,
}

impl Capacity {
    /// Three eighths of the spare memory are for bodies, and the rest for connections.
    pub fn of(settings: &Settings) -> Self {
        let Settings { memory_limit, body_limit, .. } = *settings;
        let spare = memory_limit.saturating_sub(AT_REST);
        let bodies = (spare / 8).clamp(body_limit, body_limit.saturating_mul(BODIES_AT_THE_LIMIT));
        let open = spare.saturating_sub(bodies.saturating_mul(BODY_GROWTH)) / STALLED_PAIR;
        // One in five of those is leaving.
        Self { connections: (open / 5 * 4).clamp(FEWEST_CONNECTIONS, MOST_CONNECTIONS), bodies }
    }

    /// The connections that are being parted from, on top of those that stay.
    pub fn leaving(self) -> usize {
        self.connections / 4
    }

    /// The retry replies that are held back. Each keeps its connection open, so with no limit a flood
    /// would reach the limit on those, past which the oldest are cut off with no reply.
    pub fn held_replies(self) -> usize {
        self.connections / 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_shrinks_with_the_memory_but_never_to_nothing() {
        for (memory_limit, connections, bodies) in
            [(usize::MAX, 2048, 64 << 20), (256 << 20, 492, 27 << 20), (0, 64, 8 << 20)]
        {
            let settings = Settings { memory_limit, body_limit: 8 << 20, ..Settings::default() };
            assert_eq!(Capacity::of(&settings), Capacity { connections, bodies });
        }
    }
}
