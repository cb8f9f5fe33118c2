//! What a handler knows besides the object.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::review::admission::{Operation, Remarks, User};
use evenkeel_core::review::{Denial, admission, decode, misfit};
use http::HeaderMap;
use kube::Client;
use kube::core::{GroupVersionKind, GroupVersionResource};
use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::shared::Shared;
use crate::caches::{Cached, Reader, gate_of};

/// A handler that reaches its deadline is only said to be late.
const TIME_TO_SAY_WHY: Duration = Duration::from_millis(50);

/// One admission call, shared between the runtime and the handler.
pub(super) struct Invocation {
    pub request: admission::Request,
    /// The review as it came, which a patch is made against.
    pub body: Arc<String>,
    pub headers: HeaderMap,
    pub shared: Arc<Shared>,
    pub deadline: Instant,
    pub fails_open: bool,
    pub remarks: Mutex<Remarks>,
}

/// The request that an object of type `T` came with.
pub struct Request<T> {
    call: Arc<Invocation>,
    object: PhantomData<fn() -> T>,
}

impl<T> Request<T> {
    pub(super) fn new(call: Arc<Invocation>) -> Self {
        Self { call, object: PhantomData }
    }

    /// What tells this call from others. It is in the call's span too.
    pub fn uid(&self) -> &str {
        &self.call.request.uid
    }

    /// The HTTP headers that the API server sent, such as `authorization` or `traceparent`.
    pub fn headers(&self) -> &HeaderMap {
        &self.call.headers
    }

    /// The value of this type that [`Webhooks::state`](crate::Webhooks::state) was given. If there is
    /// none, the call has [failed](Denial::failed).
    pub fn state<S: Send + Sync + 'static>(&self) -> Result<&S, Denial> {
        self.call.shared.state.get().ok_or_else(|| {
            let name = std::any::type_name::<S>();
            Denial::failed(format!("the handler needs a {name}: give one to Webhooks::state"))
        })
    }

    /// The server's [cache](crate::Webhooks::cache) of `K`, once it has synced. The call has
    /// [failed](Denial::failed) if there is none, if it does not sync in time, or if it cannot read an
    /// object that could bear on the call. For the last, a hook that fails open gets a warning.
    pub async fn cache<K: Cached>(&self) -> Result<&Store<K>, Denial> {
        let Invocation { shared, deadline, .. } = &*self.call;
        let cache = shared.caches.get().map_err(Denial::failed)?;
        shared.pass(&gate_of::<K>(), *deadline - TIME_TO_SAY_WHY).await?;
        let written = &self.call.request.resource;
        let reader = Reader {
            namespace: self.namespace(),
            name: self.name(),
            is_on_the_cached_kind: written.group == K::group(&())
                && written.resource == K::plural(&()),
            is_deletion: self.operation() == Operation::Delete,
            home: &shared.namespace,
        };
        match cache.misfits.read().obstacle_to(reader) {
            // To fail would admit the request past the objects that can be read, too.
            Some(problem) if self.call.fails_open => self.warn(problem),
            Some(problem) => return Err(Denial::failed(problem)),
            None => {}
        }
        Ok(&cache.store)
    }

    /// What the client is doing.
    pub fn operation(&self) -> Operation {
        self.call.request.operation
    }

    /// Who the client is.
    pub fn user(&self) -> &User {
        &self.call.request.user_info
    }

    /// Whether nothing will be stored, so that the handler must change nothing either.
    pub fn dry_run(&self) -> bool {
        self.call.request.dry_run == Some(true)
    }

    /// The name in the request. A collection delete has none, and nor may an object that is
    /// created with `generateName`.
    pub fn name(&self) -> Option<&str> {
        non_empty(&self.call.request.name)
    }

    /// The namespace, unless the resource is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        non_empty(&self.call.request.namespace)
    }

    /// The resource being written, in the version that the webhook is registered for.
    pub fn resource(&self) -> GroupVersionResource {
        let resource = &self.call.request.resource;
        GroupVersionResource::gvr(&resource.group, &resource.version, &resource.resource)
    }

    /// The subresource, such as `status` or `exec`.
    pub fn subresource(&self) -> Option<&str> {
        non_empty(&self.call.request.sub_resource)
    }

    /// The object's kind. For `exec`, `eviction`, `binding` and `scale` it is not the resource's.
    pub fn kind(&self) -> GroupVersionKind {
        gvk(&self.call.request.kind)
    }

    /// The kind that the client sent, before the API server converted it for this webhook.
    pub fn requested_kind(&self) -> GroupVersionKind {
        let request = &self.call.request;
        gvk(request.request_kind.as_ref().unwrap_or(&request.kind))
    }

    /// The stored object, in an update or a deletion.
    ///
    /// It is decoded on each call and not before, so a stored object that no longer fits `T` can
    /// still be corrected through a handler that doesn't ask for it.
    pub fn old_object(&self) -> Result<Option<T>, Denial>
    where
        T: DeserializeOwned,
    {
        let old = self.call.request.old_object.as_deref().map(decode).transpose();
        old.map_err(|bad| misfit(bad.path, format!("in the stored object: {}", bad.cause)))
    }

    /// The request's `CreateOptions`, `UpdateOptions` or `DeleteOptions`, as any type that fits.
    pub fn options<O: DeserializeOwned>(&self) -> Result<Option<O>, Denial> {
        let options = self.call.request.options.as_deref().map(decode).transpose();
        options.map_err(|bad| Denial::failed(format!("cannot read the request's options: {bad}")))
    }

    /// The client that the server was bound with, for a handler that must look something up.
    pub fn client(&self) -> Client {
        self.call.shared.client.clone()
    }

    /// Shows the client a warning, whatever the verdict. It is put on one line.
    pub fn warn(&self, warning: impl AsRef<str>) {
        self.call.remarks.lock().warn(warning.as_ref());
    }

    /// Adds an annotation to the audit event, whatever the verdict. The key is cut to 63
    /// characters, and any but letters, digits, `-`, `_` and `.` become `-`.
    pub fn audit(&self, key: &str, value: impl Into<String>) {
        self.call.remarks.lock().annotate(key, value.into());
    }
}

impl<T> Clone for Request<T> {
    fn clone(&self) -> Self {
        Self::new(self.call.clone())
    }
}

impl<T> fmt::Debug for Request<T> {
    /// Leaves out the objects, which may be Secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("operation", &self.operation())
            .field("kind", &self.call.request.kind.kind)
            .field("namespace", &self.namespace())
            .field("name", &self.name())
            .field("user", &self.user().username)
            .finish_non_exhaustive()
    }
}

fn non_empty(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn gvk(kind: &admission::Qualified) -> GroupVersionKind {
    GroupVersionKind::gvk(&kind.group, &kind.version, &kind.kind)
}
