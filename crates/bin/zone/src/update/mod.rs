//! Dynamic updates (RFC 2136), and who may make them.

mod refusal;
mod request;
mod rules;
pub(crate) mod sig0;

pub(crate) use refusal::{Refusal, Verdict};
pub(crate) use request::{Grant, UpdateId, authorise};
pub(crate) use rules::apply;
