//! A cache bounded in bytes whose entries expire.

use std::hash::Hash;
use std::time::Duration;

use parking_lot::RwLock;
use quick_cache::Weighter;
use tokio::time::Instant;

/// About what an entry weighs, to size the table.
const USUAL_ENTRY_BYTES: u64 = 1024;

/// When a piece of work first read a cache or the network. Unlike tokio's, this clock cannot be
/// paused, so it always orders that against a [`Cache::forget`].
pub(crate) type Began = std::time::Instant;

pub(crate) struct Cache<K, V> {
    entries: quick_cache::sync::Cache<K, Timed<V>, ByBytes>,
    forgot: RwLock<Option<Began>>,
}

#[derive(Clone)]
struct Timed<V> {
    value: V,
    expires: Instant,
    heap_bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl<K, V> Weighter<K, Timed<V>> for ByBytes {
    fn weight(&self, _: &K, entry: &Timed<V>) -> u64 {
        // The table is at times half empty.
        (2 * size_of::<(K, Timed<V>)>() + entry.heap_bytes) as u64
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub(crate) fn new(bytes: u64) -> Self {
        let count = (bytes / USUAL_ENTRY_BYTES).max(1) as usize;
        Self {
            entries: quick_cache::sync::Cache::with_weighter(count, bytes, ByBytes),
            forgot: RwLock::new(None),
        }
    }

    pub(crate) fn get(&self, key: &K) -> Option<V> {
        let entry = self.entries.get(key)?;
        (entry.expires > Instant::now()).then_some(entry.value)
    }

    pub(crate) fn insert(&self, key: K, value: V, ttl: u32, heap_bytes: usize) {
        let expires = Instant::now() + Duration::from_secs(ttl.into());
        let entry = Timed {
            value,
            expires,
            heap_bytes,
        };
        self.entries.insert(key, entry);
    }

    /// Inserts, unless it has forgotten anything since the work that found `value` began.
    pub(crate) fn learn(&self, began: Began, key: K, value: V, ttl: u32, heap_bytes: usize) {
        let forgot = self.forgot.read();
        if *forgot < Some(began) {
            self.insert(key, value, ttl, heap_bytes);
        }
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = V> {
        self.entries.iter().map(|(_, entry)| entry.value)
    }

    pub(crate) fn remove(&self, key: &K) {
        self.entries.remove(key);
    }

    /// Removes entries, so that no work now under way can [`learn`](Self::learn) them again.
    pub(crate) fn forget(&self, is_gone: impl Fn(&K, &V) -> bool) {
        let mut forgot = self.forgot.write();
        self.entries.retain(|key, it| !is_gone(key, &it.value));
        *forgot = Some(Began::now());
    }
}
