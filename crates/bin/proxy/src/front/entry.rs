//! An answer or a failure, encoded once for all the queries that it serves.

use std::sync::Arc;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};
use pdns_client::Stopwatch;
use pdns_dns::message::alias_targets;
use pdns_dns::{Encoded, Note, Reply};

use crate::observe::Summary;
use crate::outcome::{Outcome, Route, note};
use crate::rules::Ruleset;

/// Applications retry at once, and the retries must not each cost a lookup (RFC 9520).
const FAILURE_SECONDS: u64 = 5;
/// How long an expired answer is kept for want of a better one, and its TTL then (RFC 8767 §5).
const STALE_SECONDS: u64 = 86_400;
const STALE_TTL: u32 = 30;

pub(super) struct Answer {
    encoded: Encoded,
    /// For clients that validate, if `encoded` is made up for a NAT64.
    original: Option<Box<Encoded>>,
    note: Option<Note>,
    aliases: Box<[Name]>,
    /// Whether it holds only on this network.
    is_of_network: bool,
    /// Whether it holds for every device.
    is_shared: bool,
    is_abridged: bool,
    since: Stopwatch,
    summary: Arc<Summary>,
}

pub(super) struct Failure {
    note: Note,
    /// The data that failed validation, for clients that set CD.
    unchecked: Option<Encoded>,
    stale: Option<Arc<Answer>>,
    since: Stopwatch,
    summary: Arc<Summary>,
}

#[derive(Clone)]
pub(super) enum Cached {
    Answer(Arc<Answer>),
    Failure(Arc<Failure>),
}

impl Cached {
    pub(super) fn new(
        name: &Name,
        kind: RecordType,
        outcome: Outcome,
        stale: Option<Arc<Answer>>,
        rules: &Ruleset,
    ) -> Self {
        let (records, since) = (outcome.verdict.records(), Stopwatch::start());
        let encoded = records.and_then(|response| Encoded::new(name, kind, response));
        let aliases: Box<[Name]> =
            records.map_or_else(Box::default, |it| alias_targets(it, name).into());
        let (note, mut summary) = (outcome.note(), Summary::new(name, kind, &outcome));
        match encoded {
            Some(encoded) if !outcome.verdict.is_failure() => {
                let original = outcome.original.as_deref();
                let original = original.and_then(|it| Encoded::new(name, kind, it));
                let is_of_network = outcome.route == Route::Forward || original.is_some();
                // A block leaves out the aliases that led to it.
                let is_alike = |name| rules.is_alike_for_all(name);
                let is_shared =
                    summary.block.is_none() && aliases.iter().chain([name]).all(is_alike);
                Self::Answer(Arc::new(Answer {
                    encoded,
                    original: original.map(Box::new),
                    note,
                    aliases,
                    is_of_network,
                    is_shared,
                    is_abridged: outcome.is_abridged,
                    since,
                    summary: summary.into(),
                }))
            }
            // Bogus data is an answer of a kind, which an old one must not cover up.
            unchecked => {
                let stale = stale.filter(|_| unchecked.is_none());
                summary.code =
                    (stale.as_ref()).map_or(ResponseCode::ServFail, |it| it.summary.code);
                let note = note.unwrap_or(note::UNSUPPORTED);
                summary.failure = Some(note.clone().into());
                Self::Failure(Arc::new(Failure {
                    note,
                    stale,
                    unchecked,
                    since,
                    summary: summary.into(),
                }))
            }
        }
    }

    pub(super) fn summary(&self) -> &Arc<Summary> {
        match self {
            Self::Answer(answer) => &answer.summary,
            Self::Failure(failure) => &failure.summary,
        }
    }

    /// The names that its answer, fresh or stale, leads through.
    pub(super) fn aliases(&self) -> &[Name] {
        match self {
            Self::Answer(answer) => &answer.aliases,
            Self::Failure(failure) => failure.stale.as_ref().map_or(&[], |stale| &stale.aliases),
        }
    }

    pub(super) fn is_shared(&self) -> bool {
        matches!(self, Self::Answer(answer) if answer.is_shared)
    }

    /// Whether it lacks signatures that a client with DO must get.
    pub(super) fn is_abridged(&self) -> bool {
        matches!(self, Self::Answer(answer) if answer.is_abridged)
    }

    /// Whether it is still good on another network.
    pub(super) fn holds_anywhere(&self) -> bool {
        matches!(self, Self::Answer(answer) if !answer.is_of_network)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let (answer, unchecked) = match self {
            Self::Answer(answer) => (Some(answer), None),
            Self::Failure(failure) => (failure.stale.as_ref(), failure.unchecked.as_ref()),
        };
        let original = answer.and_then(|answer| answer.original.as_deref());
        let encoded = [answer.map(|answer| &answer.encoded), original, unchecked];
        let encoded: usize = encoded.into_iter().flatten().map(Encoded::heap_bytes).sum();
        encoded + size_of_val(self.aliases()) + self.summary().heap_bytes()
    }

    /// The seconds that it has left, or `None` once it has expired.
    pub(super) fn remaining(&self) -> Option<u32> {
        let (since, lifetime) = match self {
            Self::Answer(answer) => (answer.since, answer.encoded.ttl.into()),
            Self::Failure(failure) => (failure.since, FAILURE_SECONDS),
        };
        let left = lifetime.saturating_sub(since.elapsed().as_secs());
        (left > 0).then_some(left as u32)
    }

    /// The answer to fall back on.
    pub(super) fn stale(&self) -> Option<Arc<Answer>> {
        let answer = match self {
            Self::Answer(answer) => answer,
            Self::Failure(failure) => failure.stale.as_ref()?,
        };
        let ttl = u64::from(answer.encoded.ttl);
        (ttl > 0 && answer.since.elapsed().as_secs() < ttl + STALE_SECONDS)
            .then(|| Arc::clone(answer))
    }

    pub(super) fn write(&self, ttl: u32, reply: Reply<'_>) {
        match self {
            Self::Answer(answer) => {
                let encoded = answer.encoded_for(&reply);
                reply.answer(encoded, ttl, answer.note.as_ref())
            }
            Self::Failure(failure) => match (&failure.unchecked, &failure.stale) {
                (Some(unchecked), _) if reply.takes_unchecked() => {
                    reply.answer(unchecked, ttl.min(unchecked.ttl), None)
                }
                (_, Some(stale)) => stale.write_stale(reply),
                _ => reply.error(ResponseCode::ServFail, Some(&failure.note)),
            },
        }
    }
}

impl Answer {
    pub(super) fn write_stale(&self, reply: Reply<'_>) {
        let encoded = self.encoded_for(&reply);
        reply.answer(encoded, STALE_TTL, Some(&note::STALE));
    }

    fn encoded_for(&self, reply: &Reply<'_>) -> &Encoded {
        let original = self.original.as_deref().filter(|_| reply.validates());
        original.unwrap_or(&self.encoded)
    }
}
