//! What can be learnt of a webhook in a cluster: which requests are harmless, what their answers and
//! the API server's counts show, and how all that is weighed.

mod counts;
mod dropped;
mod dry_run;
mod explain;
mod made;
mod probed;
mod reviews;
mod steadiness;
mod stored;
mod trial;
mod verdict;

pub use counts::{Calls, Counts, Latency};
pub use dropped::dropped_fields;
pub use dry_run::{Answer, DryRun, Learnt, is_misfit};
pub use explain::is_rbac_refusal;
pub use probed::{Broken, Layer, Probed, Route, Symptom};
pub use reviews::reviews_for;
pub use steadiness::Steadiness;
pub use stored::{Culprit, ListFailure, Managed, OwnerKind, Stored};
pub use trial::{Plan, Request, Trial, made_up_objects};
pub use verdict::{Evidence, Verdict};
