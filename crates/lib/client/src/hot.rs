//! The client's copy of the hot list, and the traffic that it may cost.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use pdns_cache::Hit;
use pdns_wire::hickory_proto::rr::{Name, RecordType};
use pdns_wire::http::HOT_PATH;
use pdns_wire::{Entry, HotList, Timestamp, VerifyingKey};

use crate::clock::ResolverClock;
use crate::link::{LONG_DEADLINE, Link};
use crate::session::Session;
use crate::{Error, Stopwatch};

const DAY: Duration = Duration::from_secs(86_400);
/// What a fetch costs beside its body: HTTP/2, TLS, TCP and IP headers, both ways.
const OVERHEAD_BYTES: u64 = 400;
/// Seconds for which a list speaks for every lasting entry, whatever its TTL.
const LEAST_TRUST: u32 = 60;

pub(crate) struct Hot {
    bytes_per_day: u64,
    held: Mutex<Option<Held>>,
    /// Locked throughout a refresh.
    spent: tokio::sync::Mutex<Spent>,
}

#[derive(Clone)]
struct Held {
    list: Arc<HotList>,
    key: VerifyingKey,
    clock: ResolverClock,
}

struct Spent {
    day: Stopwatch,
    bytes: u64,
}

impl Hot {
    pub(crate) fn new(bytes_per_day: u64) -> Self {
        let spent = Spent {
            day: Stopwatch::start(),
            bytes: 0,
        };
        Self {
            bytes_per_day,
            held: Mutex::default(),
            spent: spent.into(),
        }
    }

    pub(crate) fn find(&self, name: &Name) -> Option<Hit> {
        let Held { list, clock, .. } = self.held.lock().clone()?;
        let now = clock.now();
        let entry = entry_for(&list, name)?;
        let is_usable = !list.is_stale(now) && entry.is_live(now);
        (is_usable && is_vouched_for(entry, name, now.since(list.version())))
            .then(|| Hit::new(name.clone(), entry.clone(), now))
    }

    pub(crate) fn find_expired(&self, name: &Name) -> Option<Hit> {
        let Held { list, clock, .. } = self.held.lock().clone()?;
        let (entry, then) = (entry_for(&list, name)?, list.version());
        let is_recent = u64::from(clock.now().since(then)) < DAY.as_secs();
        (is_recent && entry.is_live(then)).then(|| Hit::new(name.clone(), entry.clone(), then))
    }

    pub(crate) fn len(&self) -> usize {
        let held = self.held.lock();
        let usable = held
            .as_ref()
            .filter(|held| !held.list.is_stale(held.clock.now()));
        usable.map_or(0, |held| held.list.entries().len())
    }

    pub(crate) async fn refresh(&self, session: &Arc<Session>) -> Result<u64, Error> {
        if self.bytes_per_day == 0 {
            return Ok(0);
        }
        let mut spent = self.spent.lock().await;
        if spent.day.elapsed() >= DAY {
            (spent.day, spent.bytes) = (Stopwatch::start(), 0);
        }
        let link = session.link().await?;
        if !link.manifest.hot_list {
            *self.held.lock() = None;
            return Ok(0);
        }
        let before = spent.bytes;
        // A change that does not apply is followed by the whole list, and so is any other failure
        // at the next refresh.
        let as_change = session.hot_list_known.swap(false, Relaxed);
        match self.fetch(&link, as_change, &mut spent).await {
            Err(Error::Invalid(pdns_wire::Error::OtherBase)) if as_change => {
                self.fetch(&link, false, &mut spent).await?
            }
            Err(error @ (Error::Connection(_) | Error::Overloaded(_) | Error::Timeout)) => {
                session.hot_list_known.store(as_change, Relaxed);
                return Err(error);
            }
            // The resolver's clock may have been set since we heard it.
            Err(error @ (Error::StaleHotList | Error::Invalid(pdns_wire::Error::RolledBack))) => {
                spent.bytes += OVERHEAD_BYTES;
                return link.catch_up().await.and(Err(error));
            }
            fetched => fetched?,
        }
        session.hot_list_known.store(true, Relaxed);
        Ok(spent.bytes - before)
    }

    async fn fetch(&self, link: &Link, as_change: bool, spent: &mut Spent) -> Result<(), Error> {
        let left = self.bytes_per_day.checked_sub(spent.bytes + OVERHEAD_BYTES);
        let left = left.ok_or(Error::HotBudget)?;
        let key = *link.manifest.layout.verifying_key();
        let held = self.held.lock().clone();
        let held = held.filter(|held| held.key == key).map(|held| held.list);
        // A list from a clock that was wrong must not make every later one look rolled back.
        let held = held.filter(|held| !held.is_stale(link.clock().now()));
        let path = match held.as_ref().filter(|_| as_change) {
            Some(held) => format!("{HOT_PATH}?since={}", held.version().as_secs()),
            None => HOT_PATH.to_owned(),
        };

        spent.bytes += OVERHEAD_BYTES;
        let limit = left.min(HotList::MAX_BYTES as u64);
        let response = match link.channel.get(&path, limit as usize, LONG_DEADLINE).await {
            Err(Error::Invalid(pdns_wire::Error::TooLarge(_))) => {
                spent.bytes = self.bytes_per_day;
                return Err(Error::HotBudget);
            }
            response => response?,
        };
        spent.bytes += response.body().len() as u64;
        if response.status() == StatusCode::NO_CONTENT {
            return Ok(());
        }

        let verify = move || HotList::verify(response.body(), held.as_deref(), &key);
        let list = tokio::task::spawn_blocking(verify)
            .await
            .map_err(Error::joining)??;
        if list.is_stale(link.clock().now()) {
            return Err(Error::StaleHotList);
        }
        let (list, clock) = (Arc::new(list), link.clock());
        *self.held.lock() = Some(Held { list, key, clock });
        Ok(())
    }
}

/// A name that has an entry, live or not, is an exception to its parent's pattern.
fn entry_for<'a>(list: &'a HotList, name: &Name) -> Option<&'a Entry> {
    let find = |name: &Name| list.find(&list.salt().digest(name));
    find(name).or_else(|| find(&name.clone().into_wildcard()))
}

/// Whether a list that is `age` seconds old still speaks for `entry`. A lasting one has no expiry,
/// but its TTL is a tenth of its name's.
fn is_vouched_for(entry: &Entry, name: &Name, age: u32) -> bool {
    if entry.expires() != Timestamp::NEVER || age <= LEAST_TRUST {
        return true;
    }
    let answer = entry.answer(name, RecordType::A, Timestamp::default());
    let ttl = answer.and_then(|answer| Some(answer.all_sections().next()?.ttl));
    ttl.is_some_and(|ttl| age <= 10 * ttl)
}
