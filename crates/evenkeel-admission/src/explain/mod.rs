//! What happens to one write. The API server's dry run is the judge, and a replay of the chain shows
//! each webhook's share in it.

mod applied;
mod changes;
mod conclusion;
mod default_tables;
mod defaults;
mod explanation;
mod plugins;
mod policies;
mod replay;
mod reply;
mod secrets;
mod write;

pub use applied::{applied_to, without_server_fields};
pub use changes::Change;
pub use explanation::{Explanation, Outcome, Step, Verdict};
pub use replay::explain;
pub use reply::Reply;
pub use write::{Surroundings, Write};
