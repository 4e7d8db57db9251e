//! `pdns-proxy`, a machine's DNS resolver. This crate is internal to PDNS: only the program's flags
//! are stable, and `docs/proxy.md` and `docs/household.md` describe them.
//!
//! A question flows one way through these rooms, and each knows only those below it.
//!
//! | room | its job |
//! |---|---|
//! | `commands` | turns flags and files into settings; no other room sees the command line |
//! | `dashboard` | the web pages, and the devices' addresses for away from home |
//! | `upkeep` | changes from outside a query: the user's, downloads, portal mode, and a new network |
//! | `front` | who may ask, and the local cache |
//! | `resolver` | the order: rules, forwarding, private path, miss, aliases |
//! | `rules` | the user's own rules, hosts files, lists, devices, the suffixes of `--forward` and the special-use names |
//! | `private` | the hot list, and one encrypted query to the resolver |
//! | `miss` | the route of `--on-miss` |
//! | `observe` | counts, problems and the query log |
//! | `machine` | each system's resolvers, and the plan that `commands::setup` carries out |
//!
//! All of them speak of an `outcome`.

mod archive;
mod clients;
mod clock;
mod commands;
mod dashboard;
mod fault;
mod front;
mod machine;
mod miss;
mod observe;
mod outcome;
mod private;
mod resolver;
mod roster;
mod rules;
mod secret;
mod site;
mod text;
mod upkeep;

pub use commands::main;

/// One entry point for each parser, for the fuzzers.
#[cfg(fuzzing)]
pub mod fuzz {
    /// A hosts file, a list, a device, the user's own rules and a pasted URL.
    pub fn lists(bytes: &[u8]) {
        crate::rules::fuzz(bytes);
    }

    /// The counts of the last days, and what a browser sends the dashboard.
    pub fn household(bytes: &[u8]) {
        crate::observe::fuzz(bytes);
        crate::dashboard::fuzz(bytes);
    }

    /// A list of the directory of relays, with its signature.
    pub fn directory(bytes: &[u8]) {
        crate::miss::fuzz(bytes);
    }
}
