//! Asks for each page's names at their own times, and notes what the page cost.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::{try_join_all, try_join3};
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;
use itertools::Itertools;
use parking_lot::Mutex;

use super::page::Page;
use super::site;
use super::world::World;
use crate::capture::{Packet, Role};
use crate::contender::{Client, Contender};
use crate::host::at_once;
use crate::network::USER_ROUND_TRIP;
use crate::relays::Relays;
use crate::report::progress_bar;
use crate::statistics::millis;

/// What a browser asks of each host.
pub(super) const KINDS: [RecordType; 3] = [RecordType::A, RecordType::AAAA, RecordType::HTTPS];
/// Before a page: long enough for TCP to count the connection as idle, and to shrink its window.
const GAP: Duration = Duration::from_secs(1);
/// For the acknowledgements that follow an answer.
const SETTLE: Duration = Duration::from_millis(50);

pub(super) struct Visit {
    /// How long at least one of the page's names was unanswered.
    pub(super) wait_millis: f64,
    pub(super) bytes: usize,
    /// One for each name.
    pub(super) fates: Vec<Fate>,
}

/// The most that any party could read of a name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    /// Nobody read it, and its answer came sooner than any packet could have.
    Hot,
    /// Nobody read it.
    Pir,
    /// A server read it, but not the user's address.
    Relayed,
    /// A resolver read both.
    WithAddress,
    /// It crossed the user's link in clear text.
    Clear,
}

/// Each crowd has the users of one resolver, who share the pages out. All crowds browse at once.
pub(super) fn run(
    world: &World,
    pages: &[Page],
    crowds: &[Vec<Contender>],
) -> Result<Vec<Vec<Visit>>> {
    let bar = progress_bar("visits", pages.len() * crowds.len());
    // Each crowd begins elsewhere, so that one's burst does not meet the same burst of another.
    let queues = Vec::from_iter((0..crowds.len()).map(|at| {
        let first = at * pages.len() / crowds.len();
        Mutex::new(pages[first..].iter().chain(&pages[..first]))
    }));
    let browse = |contender: &Contender, next: &dyn Fn() -> Option<Page>| {
        let mut visits = Vec::new();
        while let Some(page) = next() {
            // After one user's failure the others take no further page.
            let stop = |_: &_| {
                queues
                    .iter()
                    .for_each(|it| it.lock().by_ref().for_each(drop))
            };
            visits.push((visit(world, contender, &page).inspect_err(stop)?, page));
            bar.inc(1);
        }
        conclude(contender, visits)
    };
    at_once(crowds.iter().zip(&queues), |(crowd, queue)| {
        let visits = at_once(crowd, |user| browse(user, &|| queue.lock().next().cloned()))?;
        Ok(visits.into_iter().concat())
    })
}

/// The lookup of each of a page's names, and the user's packets meanwhile.
type Trace = (Vec<Range<Instant>>, Vec<Packet>);

fn visit(world: &World, contender: &Contender, page: &Page) -> Result<Trace> {
    world.prepare(contender)?;
    std::thread::sleep(GAP);
    let network = &world.services.network;
    network.take_packets_of(&contender.user);
    let (client, page, began) = (contender.client.clone(), page.clone(), world.began);
    let lookups = contender.run(async move {
        let start = tokio::time::Instant::now();
        let lookups = page.hosts().iter().map(|(name, time)| {
            let (client, name, due) = (Arc::clone(&client), name.clone(), start + *time);
            tokio::spawn(async move {
                tokio::time::sleep_until(due).await;
                look_up(&client, &name, began).await.context(name)
            })
        });
        try_join_all(lookups).await?.into_iter().collect()
    })?;
    std::thread::sleep(SETTLE);
    let packets = network.take_packets_of(&contender.user);
    Ok((lookups, packets))
}

/// From the questions to the last of their answers, which are checked.
async fn look_up(client: &Client, name: &str, began: Instant) -> Result<Range<Instant>> {
    let (start, absolute) = (Instant::now(), format!("{name}."));
    let [a, aaaa, https] = KINDS.map(|kind| client.ask(&absolute, kind));
    let (a, aaaa, https) = try_join3(a, aaaa, https).await?;
    let end = Instant::now();
    let is_its_own = |address| matches!(address, std::net::IpAddr::V4(it) if site::has_had(name, it, end - began));
    let mut addresses = a.answers.iter().filter_map(|record| record.data.ip_addr());
    ensure!(addresses.any(is_its_own), "a wrong answer: {a}");
    for denial in [aaaa, https] {
        let is_right = denial.response_code == ResponseCode::NoError && denial.answers.is_empty();
        ensure!(is_right, "a wrong answer: {denial}");
    }
    Ok(start..end)
}

/// The time that lies in at least one of `spans`.
fn covered(mut spans: Vec<Range<Instant>>) -> Duration {
    spans.sort_by_key(|span| span.start);
    let (mut total, mut counted_until) = (Duration::ZERO, None);
    for Range { start, end } in spans {
        let from = counted_until.map_or(start, |until| start.max(until));
        total += end.saturating_duration_since(from);
        counted_until = Some(end.max(from));
    }
    total
}

fn conclude(contender: &Contender, visits: Vec<(Trace, Page)>) -> Result<Vec<Visit>> {
    let resolver = &contender.resolver;
    let relayed = (resolver.relays.as_ref()).map_or(Ok(String::new()), Relays::log)?;
    let relayed = asked_by(&relayed, Ipv4Addr::LOCALHOST);
    let log = resolver.log()?;
    let logged = asked_by(&log, contender.user.address());
    let conclude = |((lookups, packets), page): (Trace, Page)| {
        let sent = || packets.iter().filter(|packet| packet.to_role != Role::User);
        let fate = |(name, lookup): (_, &Range<Instant>)| match name {
            _ if sent().any(|packet| packet.reveals(name)) => Fate::Clear,
            _ if logged.contains(name) => Fate::WithAddress,
            _ if resolver.peer.is_some() || relayed.contains(name) => Fate::Relayed,
            _ if lookup.end - lookup.start < USER_ROUND_TRIP => Fate::Hot,
            _ => Fate::Pir,
        };
        let fates = Vec::from_iter(page.names().zip(&lookups).map(fate));
        let (label, has_leaked) = (&contender.label, fates.contains(&Fate::Clear));
        ensure!(!has_leaked, "{label} sent a name in clear text");
        let bytes = packets.iter().map(|packet| packet.bytes.len()).sum();
        Ok(Visit {
            wait_millis: millis(covered(lookups)),
            bytes,
            fates,
        })
    };
    visits.into_iter().map(conclude).collect()
}

/// The names whose address `asker` has asked an Unbound for, by its log.
fn asked_by(log: &str, asker: Ipv4Addr) -> HashSet<&str> {
    let asker = format!("info: {asker} ");
    let questions = log
        .lines()
        .filter_map(|line| Some(line.split_once(&asker)?.1));
    questions
        .filter_map(|it| it.strip_suffix(". A IN"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookups_that_overlap_count_once_and_the_pauses_between_them_not_at_all() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let spans = [(500, 520), (0, 100), (10, 30), (90, 150)];
        let spans = spans.map(|(from, to)| at(from)..at(to));
        assert_eq!(covered(spans.into()), Duration::from_millis(170));
    }
}
