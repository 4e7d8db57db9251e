//! The name server of every domain. It makes each answer up when asked, so addresses can change.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hickory_proto::op::{Edns, Message, OpCode};
use hickory_proto::rr::rdata::{NS, SOA};
use hickory_proto::rr::{Name, RData, Record, RecordType};

use super::{domain, site};
use crate::host::Host;
use crate::tree::{self, SERVER_LABEL};

const DELEGATION_TTL: u32 = 86_400;

/// Serves at each address of `host`. The sites' times count from `began`.
pub(super) fn serve(host: &Host, began: Instant) -> Result<()> {
    for own in tree::addresses(host) {
        let respond = move |query| answer(&query, own, began.elapsed()).context("no such zone");
        host.serve(own, move |query| std::future::ready(respond(query)))?;
    }
    Ok(())
}

/// Every name has IPv4 addresses, and no other type.
fn answer(query: &Message, own: Ipv4Addr, now: Duration) -> Option<Message> {
    let question = query.queries.first()?;
    let text = question.name().to_ascii().to_ascii_lowercase();
    let text = text.trim_end_matches('.');
    let apex = Name::from_ascii(format!("{}.", domain::of(text)?)).ok()?;
    let server = apex.prepend_label(SERVER_LABEL).ok()?;
    let (name, ttl) = (question.name(), site::ttl(text));
    let record = |ttl, data| Record::from_rdata(name.clone(), ttl, data);

    let mut reply = Message::response(query.metadata.id, OpCode::Query);
    reply.metadata.authoritative = true;
    reply.edns = query.edns.as_ref().map(|_| Edns::new());
    reply.add_query(question.clone());
    match question.query_type() {
        RecordType::A if *name == server => {
            reply.add_answer(record(DELEGATION_TTL, RData::A(own.into())))
        }
        RecordType::A => {
            reply.add_answers(site::addresses(text, now).map(|it| record(ttl, RData::A(it.into()))))
        }
        RecordType::NS if *name == apex => {
            reply.add_answer(record(DELEGATION_TTL, RData::NS(NS(server))))
        }
        _ => {
            let soa = SOA::new(server.clone(), server, 1, 3600, 600, 86_400, ttl);
            reply.add_authority(Record::from_rdata(apex, ttl, RData::SOA(soa)))
        }
    };
    Some(reply)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contender::question;

    #[test]
    fn a_host_has_its_addresses_in_any_letter_case_and_its_domain_denies_other_types() {
        let ask = |kind| {
            let query = question("WWW.Shop.co.uk.", kind).unwrap();
            answer(&query, Ipv4Addr::LOCALHOST, Duration::ZERO).unwrap()
        };
        let found = ask(RecordType::A).answers;
        let found = Vec::from_iter(found.iter().filter_map(|record| record.data.ip_addr()));
        assert_eq!(found, site::addresses("www.shop.co.uk", Duration::ZERO));
        let denial = ask(RecordType::HTTPS);
        assert!(denial.answers.is_empty());
        assert_eq!(denial.authorities[0].name.to_ascii(), "shop.co.uk.");
    }
}
