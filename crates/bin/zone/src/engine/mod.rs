//! CometBFT: its files, its process, and both directions of talk with it.

mod abci;
mod home;
pub(crate) mod process;
mod rescue;
mod restore;
pub(crate) mod rpc;
mod supervisor;

pub(crate) use home::{Home, chain_id};
pub(crate) use supervisor::Supervisor;
