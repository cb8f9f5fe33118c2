//! Shows the calls to a CRD's conversion webhook.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use evenkeel_versions::{Converter, Converting, Version};
use serde_json::Value;

use crate::terminal::Ticker;

/// Shows progress at each call, since one batch can take thousands if it has faults to make small.
pub(super) struct Counting {
    converter: Box<dyn Converter>,
    pub ticker: Ticker,
    calls: AtomicUsize,
}

impl Counting {
    pub fn new(converter: Box<dyn Converter>, ticker: Ticker) -> Self {
        Self { converter, ticker, calls: AtomicUsize::new(0) }
    }
}

impl Converter for Counting {
    fn replicas(&self) -> Vec<String> {
        self.converter.replicas()
    }

    fn convert<'a>(
        &'a self,
        replica: usize,
        objects: &'a [Value],
        to: &'a Version,
    ) -> Converting<'a> {
        self.ticker.show(format_args!("converting: call {}", self.calls.fetch_add(1, Relaxed) + 1));
        self.converter.convert(replica, objects, to)
    }
}
