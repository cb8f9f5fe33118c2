//! The operator's own metrics.

use std::sync::Arc;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// Clones share their values.
#[derive(Clone)]
pub struct Metrics {
    pub(crate) injected: Counter,
    leading: Gauge,
    registry: Arc<Registry>,
}

/// Shows that this replica leads, until it is dropped.
pub(crate) struct Lead(Gauge);

impl Drop for Lead {
    fn drop(&mut self) {
        self.0.set(0);
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let (injected, leading) = (Counter::default(), Gauge::default());
        let mut registry = Registry::with_prefix("proxy");
        registry.register("injected_pods", "Pods that were given the proxy", injected.clone());
        registry.register("leading", "1 while this replica runs the controller", leading.clone());
        Self { injected, leading, registry: Arc::new(registry) }
    }
}

impl Metrics {
    pub(crate) fn show_lead(&self) -> Lead {
        self.leading.set(1);
        Lead(self.leading.clone())
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a `String` cannot fail.
        _ = encode(&mut text, &self.registry);
        text
    }
}
