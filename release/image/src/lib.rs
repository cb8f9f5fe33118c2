//! evenkeel's container image, as an OCI archive. The same input gives the same bytes.

mod archive;
mod layer;
mod roots;

pub use archive::{Image, NAME};
pub use flate2::Compression;
pub use layer::{Layer, SYSTEM_ROOTS};
pub use roots::check_roots;
