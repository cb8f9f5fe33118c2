//! Gets an object through a conversion between types without losing what those cannot hold.
//!
//! What a version has no place for is kept in an annotation, and put back on the way home. Any client
//! can write that annotation, so nothing comes back from it unchecked. Start at [`Keeper`].

mod absent;
mod cuts;
mod items;
#[cfg(feature = "cel")]
mod journey;
#[cfg(feature = "cel")]
mod keeper;
pub(crate) mod merge;
mod notes;
mod parts;
mod provenance;
mod record;
#[cfg(feature = "cel")]
mod restore;
mod seal;
mod steps;
mod unrestored;

#[cfg(feature = "cel")]
pub use keeper::{Converted, Keeper};
pub use notes::{ANNOTATIONS_LIMIT, is_bookkeeping, size_of_annotations};
pub use provenance::Caller;
pub use seal::{SEAL, make_room_for_seals};
pub use steps::Typed;
pub use unrestored::unrestored;
