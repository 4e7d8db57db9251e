//! Passes on what a LAN's or a VPN's resolver says, in the form that applications expect.

use std::net::SocketAddr;

use hickory_proto::op::Message;
use hickory_proto::op::ResponseCode::{NXDomain, NoError};
use hickory_proto::rr::{Name, Record, RecordType};
use pdns_dns::message::{alias_targets, recursive_query};
use pdns_net::ask_resolvers;

use crate::machine;
use crate::outcome::{Outcome, Route, note};
use crate::rules::is_outside;

pub(crate) struct Forwarding {
    /// The proxy's own addresses.
    pub(crate) listening: Vec<SocketAddr>,
    /// Suffixes that a validating server is told not to validate.
    pub(crate) insecure: Vec<Name>,
}

impl Forwarding {
    /// Asks `servers`, and takes their word: nothing is validated.
    pub(super) async fn ask(
        &self,
        servers: &[SocketAddr],
        name: &Name,
        kind: RecordType,
    ) -> Outcome {
        let mut query = recursive_query(name, kind);
        query.metadata.checking_disabled = self.insecure.iter().any(|it| it.zone_of(name));
        let outcome = match ask_resolvers(servers, &query).await {
            Ok(mut reply) if is_answer(&reply) => {
                reply.metadata.authentic_data = false;
                (reply.authorities).retain(|it| it.record_type() != RecordType::NS);
                put_in_order(&mut reply, name);
                Outcome::response(Route::Forward, reply)
            }
            _ => Outcome::failure(Route::Forward, note::FORWARD_FAILED),
        };
        let servers = Vec::from_iter(servers.iter().map(SocketAddr::to_string));
        outcome.because(format!("forwarded to {}", servers.join(" or ")))
    }

    /// Those of the network's resolvers that do not lead back here, as a stub on loopback may.
    pub(super) async fn network_resolvers(&self) -> Vec<SocketAddr> {
        let servers = tokio::task::spawn_blocking(machine::network_resolvers).await;
        let mut servers = servers.unwrap_or_default();
        servers.retain(|&server| is_outside(server, &self.listening));
        servers
    }
}

/// A server that does not recurse for us names the root's servers, and nothing else.
fn is_answer(reply: &Message) -> bool {
    let names_root = |it: &Record| it.record_type() == RecordType::NS && it.name.is_root();
    match reply.response_code {
        NoError => !reply.answers.is_empty() || !reply.authorities.iter().any(names_root),
        code => code == NXDomain,
    }
}

/// The C library reads the answers once, and skips those that it has not yet been led to.
fn put_in_order(reply: &mut Message, name: &Name) {
    let mut chain = vec![name.clone()];
    chain.extend(alias_targets(reply, name));
    reply.answers.sort_by_cached_key(|record| {
        // A DNAME comes before the alias that it makes.
        let is_dname = record.record_type() == RecordType::DNAME;
        let link = chain.iter().position(|link| match is_dname {
            true => record.name.zone_of(link),
            false => record.name == *link,
        });
        (link.unwrap_or(chain.len()), !is_dname)
    });
}

#[cfg(test)]
mod tests {
    use pdns_dns::text::parse_name;
    use pdns_dns::zonefile::Reader;

    use super::*;

    #[test]
    fn a_chain_is_put_in_order_from_any_other() {
        let chain = "a.x. CNAME b.old.\nold. DNAME new.\nb.old. CNAME b.new.\nb.new. A 192.0.2.1";
        let chain: Vec<_> = Reader::from_text(chain).map(Result::unwrap).collect();
        for turn in 0..chain.len() {
            let mut reply = Message::query();
            reply.answers = chain.iter().rev().cloned().collect();
            reply.answers.rotate_left(turn);
            put_in_order(&mut reply, &parse_name("A.x").unwrap());
            assert_eq!(reply.answers, chain);
        }
    }
}
