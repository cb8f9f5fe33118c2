//! Admission policies, with their bindings.

use std::sync::Arc;

use evenkeel_core::registration::MatchCondition;
use evenkeel_objects::{Object, text};

use crate::role::Role;
use crate::scope::Scope;

/// A ValidatingAdmissionPolicy or a MutatingAdmissionPolicy.
#[derive(Debug, Clone)]
pub struct Policy {
    pub(crate) object: Arc<Object>,
    pub(crate) role: Role,
    pub(crate) scope: Scope,
    pub(crate) conditions: Vec<MatchCondition>,
    pub(crate) bindings: Vec<Binding>,
}

/// What puts a policy in force.
#[derive(Debug, Clone)]
pub(crate) struct Binding {
    pub name: String,
    pub scope: Scope,
    /// `Deny`, `Warn` or `Audit`.
    pub actions: Vec<String>,
}

impl Policy {
    /// The kinds of policy. Each has a kind of binding, whose name ends in `Binding`.
    pub const KINDS: [&str; 2] = ["MutatingAdmissionPolicy", "ValidatingAdmissionPolicy"];

    /// The policies among `objects`, each with its bindings among them.
    pub fn all_in(objects: &[Arc<Object>]) -> Vec<Self> {
        let mut policies = Vec::new();
        for (kind, role) in
            Self::KINDS.into_iter().zip([Role::MutatingPolicy, Role::ValidatingPolicy])
        {
            let of_binding = format!("{kind}Binding");
            let bindings = Vec::from_iter(objects.iter().filter(|it| it.kind() == of_binding));
            for object in objects.iter().filter(|it| it.kind() == kind) {
                let own = bindings.iter().filter(|it| it.text("/spec/policyName") == object.name());
                policies.push(Self {
                    object: object.clone(),
                    role,
                    scope: object.parse("/spec/matchConstraints").unwrap_or_default(),
                    conditions: object.parse("/spec/matchConditions").unwrap_or_default(),
                    bindings: own.map(|it| Binding::read(it)).collect(),
                });
            }
        }
        policies
    }

    pub(crate) fn fails_closed(&self) -> bool {
        self.object.text("/spec/failurePolicy") != "Ignore"
    }

    /// Whether a refusal or a warning of the API server's says that it came from here.
    pub(crate) fn is_named_in(&self, message: &str) -> bool {
        let name = self.object.name();
        match self.role {
            Role::MutatingPolicy => {
                message.contains(&format!("policy '{name}'"))
                    || message.contains(&format!("policy \"{name}\""))
            }
            _ => message.contains(&format!("ValidatingAdmissionPolicy '{name}'")),
        }
    }
}

impl Binding {
    fn read(object: &Object) -> Self {
        let scope: Scope = object.parse("/spec/matchResources").unwrap_or_default();
        let actions = object.items("/spec/validationActions").iter();
        Self {
            name: object.name().into(),
            scope: scope.or_any_resource(),
            actions: actions.map(|action| text(action).into()).collect(),
        }
    }
}
