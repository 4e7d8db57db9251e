//! The command line. No other module sees a flag.

mod args;
mod dispatch;
mod query;
mod run;
mod status;

pub use dispatch::main;
