//! The recursor against whole trees: in memory under a paused clock, and on NSD.

mod delegations;
mod forgeries;
mod forgetting;
mod links;
mod nsd;
mod odd_servers;
mod odd_signers;
mod poor_servers;
mod privacy;
mod rollover;
mod sources;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;
use pdns_recursor::{Reason, Recursor, Resolution};
use pdns_testbed::{Memory, Plan, Zone, name};

const ONE: &str = "192.0.2.1";
const TWO: &str = "192.0.2.2";

fn tree(zones: impl IntoIterator<Item = Zone>) -> (Memory, Recursor) {
    let memory = zones
        .into_iter()
        .fold(Plan::new(), Plan::zone)
        .in_memory()
        .unwrap();
    let recursor = memory.recursor().build(memory.clone());
    (memory, recursor)
}

fn texts(resolution: &Resolution) -> Vec<String> {
    resolution
        .addresses()
        .map(|address| address.to_string())
        .collect()
}

async fn addresses(recursor: &Recursor, host: &str) -> Vec<String> {
    texts(
        &recursor
            .resolve(&name(host), RecordType::A)
            .await
            .unwrap_or_else(|failure| panic!("{host}: {failure}")),
    )
}

async fn failure(recursor: &Recursor, host: &str) -> Reason {
    recursor
        .resolve(&name(host), RecordType::A)
        .await
        .unwrap_err()
        .reason
}

/// `reply` with nothing but its question and this code.
fn error(mut reply: Message, code: ResponseCode) -> Option<Message> {
    reply.take_all_sections().for_each(drop);
    reply.metadata.response_code = code;
    reply.metadata.authoritative = false;
    Some(reply)
}
