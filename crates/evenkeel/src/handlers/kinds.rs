//! The types that say which resource they are. That is a trait so that the compiler can name the right method.

use kube::Resource;
use serde::de::DeserializeOwned;

/// A `kube::Resource` with a type of its own, such as `Pod` or your CRD's.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say which resource it is",
    label = "this handler takes a `{Self}`",
    note = "for a `DynamicObject` or a struct of your own, use `validate_as` or `mutate_as`",
    note = "for a `Lazy`, use `validate_lazily` or `mutate_lazily`",
    note = "with either, name the resources with `Hook::resource`"
)]
pub trait Typed: Resource<DynamicType = ()> + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<K: Resource<DynamicType = ()> + DeserializeOwned> Typed for K {}
