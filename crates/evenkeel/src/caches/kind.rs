//! The kinds that can be cached.

use std::fmt::Debug;

use kube::Resource;
use serde::de::DeserializeOwned;

/// A kind that a server can [cache](crate::Webhooks::cache): any `kube::Resource` with a type of its own.
pub trait Cached:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static
{
}

impl<K> Cached for K where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static
{
}

/// The gate that opens when the cache of `K` has synced.
pub(crate) fn gate_of<K: Cached>() -> String {
    format!("cache of {}.{}", K::plural(&()), K::group(&())).trim_end_matches('.').into()
}
