//! Where a hook's rules come from.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::rule::Rule;
use crate::caches::{Cached, Caches, Declared};

/// The objects of one kind, and the rules that each asks for.
#[derive(Clone)]
pub(crate) struct Source {
    pub cache: Declared,
    /// A [`Hook`](crate::Hook) is unwind safe, and a panic in this function only widens the rules.
    pub(super) rules: Arc<AssertUnwindSafe<Box<Rules>>>,
}

/// Gives nothing while an object cannot be read, since that may ask for any rule.
type Rules = dyn Fn(&Caches) -> Option<Vec<Rule>> + Send + Sync;

impl Source {
    pub fn new<K: Cached, I: IntoIterator<Item = Rule>>(
        rules_of: impl Fn(&K) -> I + Send + Sync + 'static,
    ) -> Self {
        let rules = move |caches: &Caches| {
            let cache = caches.get::<K>().ok()?;
            if cache.misfits.read().problem().is_some() {
                return None;
            }
            Some(cache.store.state().iter().flat_map(|object| rules_of(object)).collect())
        };
        let cache = Declared::new::<K>(Default::default());
        Self { cache, rules: Arc::new(AssertUnwindSafe(Box::new(rules))) }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cache.fmt(f)
    }
}
