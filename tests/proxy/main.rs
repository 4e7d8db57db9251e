//! `pdns-proxy` as users run it: before the real server, a DNS tree, and `dig`.

mod answers;
mod auto;
mod clock;
mod commands;
mod dashboard;
mod dns64;
mod flush;
mod household;
mod lists;
mod outages;
mod privacy;
mod relayed;
mod routes;
mod rules;
mod service;
mod setup;
mod world;

const ONE: &str = "192.0.2.1";
const TWO: &str = "192.0.2.2";
