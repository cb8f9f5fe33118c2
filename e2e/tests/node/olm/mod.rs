//! The example and the peer under the real OLM, with a Subscription.

mod changes;
mod installs;
mod operator;
mod upgrades;
