//! One member's secrets, and what it states with them. The time and randomness are arguments.

mod dealing;
mod identity;
mod signer;

pub(crate) use identity::{Identity, Purpose};
pub(crate) use signer::Signer;
