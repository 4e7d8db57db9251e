//! Listeners. One loop accepts for all of them.

mod accept;
mod bind;
mod doh;
pub mod https;
mod listener;
pub mod plain_http;
mod preface;
mod stream;
mod udp;

pub use accept::{Accept, accept_each, accept_seated};
pub use bind::{Port, bind_plain, bind_tcp};
pub use listener::{Handler, Immediate, Limits, Listener, Peer};
pub use preface::{Preface, channel_binding};
