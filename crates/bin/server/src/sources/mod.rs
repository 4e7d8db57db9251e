//! Where entries come from: zone files, the list and its renewal, and pushes.

mod errand;
pub(crate) mod fetch;
mod gate;
pub(crate) mod list;
pub(crate) mod pace;
mod pattern;
pub(crate) mod push;
pub(crate) mod renew;
pub(crate) mod zone;
