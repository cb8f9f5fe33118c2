//! The requests that a hook asks for at run time.

use evenkeel_core::review::admission::{Operation, name_of};
use evenkeel_core::run_time::narrowing::Pattern;

/// Requests that a hook is to be sent, for as long as [an object asks for them](crate::Hook::rules_from).
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Rule {
    group: String,
    resource: String,
    operations: Vec<Operation>,
}

impl Rule {
    /// Creating and updating a `resource` such as `deployments`, or a subresource such as
    /// `pods/eviction`, in any version. The core `group` is `""`. Any part may be `*`.
    pub fn new(group: impl Into<String>, resource: impl Into<String>) -> Self {
        let operations = vec![Operation::Create, Operation::Update];
        Self { group: group.into(), resource: resource.into(), operations }
    }

    /// These operations, in place of create and update.
    pub fn operations(self, operations: impl IntoIterator<Item = Operation>) -> Self {
        Self { operations: operations.into_iter().collect(), ..self }
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = Pattern> {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((&self.resource, ""));
        let pattern =
            move |&it| [&self.group, resource, subresource, name_of(it)].map(String::from);
        self.operations.iter().map(pattern)
    }
}
