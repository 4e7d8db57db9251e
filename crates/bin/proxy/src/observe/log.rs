//! The last queries. It is off unless the user asks for it, and only ever in memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};
use parking_lot::Mutex;
use pdns_dns::Note;
use serde::{Deserialize, Serialize};

use crate::clients::Client;
use crate::outcome::{Block, Detour, Outcome, Route, Verdict};
use crate::text::host_text;

/// What the log says of a lookup. All queries that the cache answers from it share one.
pub(crate) struct Summary {
    pub(crate) name: Box<str>,
    pub(crate) kind: RecordType,
    pub(crate) route: Route,
    pub(crate) detour: Option<Detour>,
    pub(crate) code: ResponseCode,
    pub(crate) has_records: bool,
    pub(crate) block: Option<Box<Block>>,
    /// Why it brought no answer. Unless `code` is SERVFAIL, an expired one stood in.
    pub(crate) failure: Option<Box<Note>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Served {
    Fresh,
    Cached,
    /// The lookup ended after the client had been given an expired answer, or SERVFAIL.
    Late,
}

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) time: SystemTime,
    pub(crate) client: Client,
    pub(crate) served: Served,
    pub(crate) summary: Arc<Summary>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Filter {
    #[default]
    All,
    Blocked,
    /// Those that got no answer.
    Failed,
    /// Those whose name somebody outside the house has learned.
    Exposed,
    /// Those whose name would have stayed private, had the resolver's list held it.
    Missed,
}

#[derive(Default)]
pub(crate) struct Log {
    capacity: AtomicUsize,
    ring: Mutex<Ring>,
}

#[derive(Default)]
struct Ring {
    records: VecDeque<Record>,
    /// The number of the first. They are counted from the start.
    first: u64,
}

impl Summary {
    pub(crate) fn new(name: &Name, kind: RecordType, outcome: &Outcome) -> Self {
        Self {
            name: host_text(name).into(),
            kind,
            route: outcome.route,
            detour: outcome.detour,
            code: outcome.verdict.code(),
            block: outcome.verdict.block().cloned().map(Box::new),
            has_records: matches!(outcome.verdict, Verdict::Answer(_)),
            failure: (outcome.note().filter(|_| outcome.verdict.is_failure())).map(Box::new),
        }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let block = self.block.as_deref().map_or(0, |it| {
            let alias = it.alias.as_deref().map_or(0, str::len);
            size_of::<Block>() + it.rule.len() + it.list.len() + alias
        });
        let failure = self.failure.as_deref().map_or(0, size_of_val);
        size_of::<Self>() + self.name.len() + block + failure
    }

    pub(crate) fn is(&self, filter: Filter) -> bool {
        match filter {
            Filter::All => true,
            Filter::Blocked => self.block.is_some(),
            Filter::Failed => self.code == ResponseCode::ServFail,
            Filter::Exposed => {
                let is_forwarded =
                    (self.route, self.detour) == (Route::Forward, Some(Detour::Forwarded));
                !self.route.is_private() && !is_forwarded
            }
            // A list holds only hosts that exist, and only these types.
            Filter::Missed => {
                use RecordType::{A, AAAA, HTTPS};
                let is_plain = |it: u8| it.is_ascii_alphanumeric() || b"-_.".contains(&it);
                self.detour == Some(Detour::Miss)
                    && self.code != ResponseCode::NXDomain
                    && matches!(self.kind, A | AAAA | HTTPS)
                    && self.name.bytes().all(is_plain)
            }
        }
    }
}

impl Log {
    /// How many queries are kept; none if the log is off.
    pub(crate) fn capacity(&self) -> usize {
        self.capacity.load(Ordering::Relaxed)
    }

    pub(crate) fn set_capacity(&self, capacity: usize) {
        let mut ring = self.ring.lock();
        self.capacity.store(capacity, Ordering::Relaxed);
        ring.keep(capacity);
        ring.records.shrink_to(capacity);
    }

    #[inline]
    pub(super) fn add(&self, client: Client, summary: &Arc<Summary>, served: Served) {
        if self.capacity() == 0 {
            return;
        }
        let record = Record {
            time: SystemTime::now(),
            client,
            served,
            summary: Arc::clone(summary),
        };
        let mut ring = self.ring.lock();
        ring.records.push_back(record);
        ring.keep(self.capacity());
    }

    /// The numbers of the records that are kept.
    pub(crate) fn numbers(&self) -> Range<u64> {
        let ring = self.ring.lock();
        ring.first..ring.first + ring.records.len() as u64
    }

    /// Those of these records that are still kept. A search locks the log for one at a time, so
    /// that it holds up no query.
    pub(crate) fn read(
        &self,
        numbers: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = (u64, Record)> {
        let kept = self.numbers();
        (numbers.start.max(kept.start)..numbers.end.min(kept.end)).filter_map(|number| {
            let ring = self.ring.lock();
            let index = usize::try_from(number.checked_sub(ring.first)?).ok()?;
            Some((number, ring.records.get(index)?.clone()))
        })
    }
}

impl Ring {
    fn keep(&mut self, count: usize) {
        while self.records.len() > count {
            self.records.pop_front();
            self.first += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    #[test]
    fn it_keeps_the_last_queries_and_none_while_it_is_off() {
        let (log, name) = (Log::default(), Name::root());
        let summary = Arc::new(Summary::new(
            &name,
            RecordType::A,
            &Outcome::local(&name, []),
        ));
        let add = |host| {
            log.add(
                IpAddr::from([10, 0, 0, host]).into(),
                &summary,
                Served::Fresh,
            )
        };
        let kept = || {
            Vec::from_iter(
                log.read(0..u64::MAX)
                    .map(|(_, it)| it.client.address.to_string()),
            )
        };
        add(1);
        assert!(kept().is_empty());
        log.set_capacity(2);
        (2..=4).for_each(add);
        assert_eq!(kept(), ["10.0.0.3", "10.0.0.4"]);
        log.set_capacity(0);
        assert!(kept().is_empty() && Arc::strong_count(&summary) == 1);
    }
}
