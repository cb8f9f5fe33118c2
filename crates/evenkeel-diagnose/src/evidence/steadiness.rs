//! Whether a webhook is up, judged over several probes.

/// A webhook's state over time. It changes only when probes agree several times running.
#[derive(Debug, Clone, Copy, Default)]
pub struct Steadiness {
    up: Option<bool>,
    /// Probes running that have contradicted `up`.
    dissent: u32,
}

impl Steadiness {
    /// Whether it is up, once that is known.
    pub fn is_up(self) -> Option<bool> {
        self.up
    }

    /// Takes in a probe, and says whether that is news. A first success is not.
    pub fn observe(&mut self, ok: bool, threshold: u32) -> bool {
        if self.up.unwrap_or(true) == ok {
            *self = Self { up: Some(ok), dissent: 0 };
            return false;
        }
        self.dissent += 1;
        let convinced = self.dissent >= threshold;
        if convinced {
            *self = Self { up: Some(ok), dissent: 0 };
        }
        convinced
    }
}
