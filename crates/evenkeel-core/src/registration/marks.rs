//! The names of what the library puts into a registration.

/// The match condition that narrows a webhook's static rules.
pub const NARROWING_CONDITION: &str = "evenkeel.dev/rules";

/// On a configuration, a line for each rule that is phased in.
pub const PHASE_IN_ANNOTATION: &str = "evenkeel.dev/phase-in";

/// The match condition that turns a webhook off while a laptop answers in its place, and the annotation
/// of a CRD whose conversion the laptop has taken over.
pub const LAPTOP_MARK: &str = "evenkeel.dev/laptop";

/// The match condition that lets the replicas write their CRDs' bundles past their own webhook.
pub const NOT_OWN_REPAIR: &str = "evenkeel.dev/not-own-repair";

/// The match condition that lets an install create its CRDs past its own webhook.
pub const NOT_OWN_INSTALL: &str = "evenkeel.dev/not-own-install";
