//! Asks every replica, and believes only what validates and a majority says.
//!
//! A signature alone would not do: a corrupt replica may serve one from before the last update.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{Name, Record, RecordType};
use pdns_daemon::Flags;
use pdns_dns::text::record_to_text;
use pdns_dns::zonefile::Reader;
use pdns_dns::{Roots, TrustAnchors, message};
use pdns_net::{Error, Network};
use pdns_recursor::{Forwarder, Recursor};

use crate::files::group::Group;
use crate::zone::dnssec::Dnskey;
use crate::zone::{Owner, Rr, kind};

const DEADLINE: Duration = Duration::from_secs(3);

/// One replica, as the only source of a validator.
#[derive(Clone)]
struct Source(Network, SocketAddr);

impl Forwarder for Source {
    fn forward<'a>(&'a self, query: &'a Message) -> BoxFuture<'a, Result<Message, Error>> {
        self.0.tcp(self.1, query, DEADLINE).boxed()
    }
}

/// The DS record for the key that most replicas serve.
pub(super) async fn ds(flags: &Flags, group: &Group) -> Result<String> {
    let query = &message::query(&group.apex.name(), RecordType::DNSKEY, None);
    let ask = async |source: Source| {
        let reply = source.forward(query).await?;
        let mut records = reply.answers.iter().map(Rr::from);
        let key = records.find(|it| it.kind == kind::DNSKEY);
        Ok(Dnskey(key.context("it has no key yet")?.data).ds(&group.apex))
    };
    Ok(majority(flags, group, ask).await?.0)
}

pub(super) async fn query(
    flags: &Flags,
    group: &Group,
    name: &Name,
    kind: RecordType,
) -> Result<String> {
    let (apex, owner) = (&group.apex, Owner::from(name));
    ensure!(owner.is_within(apex), "{owner} is not in the zone {apex}");
    let anchors = match &flags.trust_anchor {
        Some(path) => {
            let anchors = flags.roots()?.anchors;
            let is_for_zone = anchors.0.iter().any(|it| Owner::from(&it.name) == *apex);
            ensure!(
                is_for_zone,
                "{}: it has no key for {apex}; `pdns-zone ds` prints one",
                path.display()
            );
            anchors
        }
        None => {
            TrustAnchors(Reader::from_text(&ds(flags, group).await?).collect::<Result<_, _>>()?)
        }
    };
    let roots = &Roots {
        anchors,
        ..Roots::default()
    };
    let ask = async |source: Source| {
        let reply = source.forward(&message::query(name, kind, None)).await?;
        if let Some(cut) = reply.authorities.first().filter(|_| !reply.authoritative) {
            let cut = Owner::from(&cut.name);
            let remark = format!("; not validated: {cut} is delegated, so ask its own servers\n");
            return Ok(remark);
        }
        let apex = apex.clone();
        let validator = Recursor::builder(roots.clone())
            .stop_at(move |target| !Owner::from(target).is_within(&apex))
            .build_forwarding(Arc::new(source));
        let found = validator.resolve(name, kind).await?;
        ensure!(found.secure, "its answer is not signed");
        let is_data = |it: &&Record| it.record_type() != RecordType::RRSIG;
        let records = found.answers.iter().filter(is_data);
        let mut lines = Vec::from_iter(records.map(|record| {
            // The validator counts a TTL down, which must not tell two answers apart.
            let mut record = record.clone();
            record.ttl = signed_ttl(&found.answers, &record).unwrap_or(0);
            record_to_text(&record) + "\n"
        }));
        match found.code {
            ResponseCode::NXDomain => lines.push("; no such name\n".into()),
            _ if lines.is_empty() => lines.push("; no records of this type\n".into()),
            _ => {}
        }
        Ok(lines.concat())
    };
    let (answer, remarks) = majority(flags, group, ask).await?;
    Ok(answer + &remarks)
}

/// The TTL in the signature on `record`.
fn signed_ttl(answers: &[Record], record: &Record) -> Option<u32> {
    let covered = u16::from(record.record_type()).to_be_bytes();
    let neighbours = answers.iter().filter(|it| it.name == record.name);
    let covers = |it: &Rr| it.kind == kind::RRSIG && it.data.starts_with(&covered);
    let signature = neighbours.map(Rr::from).find(covers)?;
    Some(u32::from_be_bytes(*signature.data.get(4..)?.first_chunk()?))
}

/// What more than half of all members say, and remarks on the rest.
async fn majority(
    flags: &Flags,
    group: &Group,
    ask: impl AsyncFn(Source) -> Result<String>,
) -> Result<(String, String)> {
    let (network, members) = (flags.network(), group.members.iter());
    let answers = join_all(members.map(|it| ask(Source(network.clone(), it.dns)))).await;
    let mut votes = BTreeMap::<&str, usize>::new();
    for answer in answers.iter().flatten() {
        *votes.entry(answer).or_default() += 1;
    }
    let (leading, count) = votes.into_iter().max_by_key(|it| it.1).unwrap_or_default();
    let mut remarks = format!("; {count} of {} replicas agree\n", answers.len());
    for (member, answer) in group.members.iter().zip(&answers) {
        remarks += &match answer {
            Ok(answer) if answer == leading => continue,
            Ok(_) => format!("; {} gives another answer\n", member.dns),
            Err(error) => format!("; {} fails: {error}\n", member.dns),
        };
    }
    if 2 * count <= answers.len() {
        bail!("no answer has a majority\n{}", remarks.trim_end());
    }
    Ok((leading.into(), remarks))
}
