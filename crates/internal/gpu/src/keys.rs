//! Clients' keys. Each is kept in the host's memory, and the latest on the card too.

use std::sync::atomic::{AtomicU64, Ordering};

use cubecl::prelude::*;
use hashlink::LruCache;
use pdns_pir::Kernel;
use pdns_pir::engine::scheme::Torus;
use pdns_pir::engine::{KeyRows, UnpackedKey};

use crate::Fault;
use crate::card::{Buffer, Card, cube, grid};
use crate::kernels::LENGTH;
use crate::kernels::digits::{KEY_WIDTH, KeysLaunch, analyse};
use crate::plan::Plan;
use crate::tables::Tables;

pub(crate) struct Key {
    serial: u64,
    rows: Vec<[Torus; KEY_WIDTH]>,
}

impl Key {
    pub(crate) fn new(rows: KeyRows<'_>) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let kernel = Kernel::best();
        let mut rows = Vec::from_iter(rows.map(|row| row.fractions(kernel)));
        rows.shrink_to_fit();
        let serial = SERIALS.fetch_add(1, Ordering::Relaxed);
        Self { serial, rows }
    }
}

impl UnpackedKey for Key {
    fn resident_bytes(&self) -> usize {
        size_of_val(&self.rows[..])
    }
}

/// The keys on the card, as spectra. It has room for at least a batch.
pub(crate) struct Rack {
    spectra: Buffer<[f64; 2]>,
    /// Each key's first row, by its serial.
    starts: LruCache<u64, usize>,
}

/// The keys of a batch, all on the card.
pub(crate) struct Resident<'a>(&'a Rack, Buffer<u32>);

impl Rack {
    pub(crate) fn new<R: Runtime>(card: &Card<R>, plan: &Plan) -> Result<Self, Fault> {
        let rows = plan.keys * plan.shape.parameters().key_rows();
        Ok(Self {
            spectra: card.reserve(rows * KEY_WIDTH * LENGTH)?,
            starts: LruCache::new(plan.keys),
        })
    }

    /// Uploads those of `keys` that it lacks, in place of the longest unused.
    pub(crate) fn load<'a, R: Runtime>(
        &mut self,
        card: &Card<R>,
        tables: &Tables,
        keys: impl Iterator<Item = &'a Key>,
    ) -> Resident<'_> {
        let starts = Vec::from_iter(keys.map(|key| self.place(card, tables, key) as u32));
        Resident(self, card.upload(&starts))
    }

    fn place<R: Runtime>(&mut self, card: &Card<R>, tables: &Tables, key: &Key) -> usize {
        if let Some(&start) = self.starts.get(&key.serial) {
            return start;
        }
        let (held, is_full) = (
            self.starts.len(),
            self.starts.len() == self.starts.capacity(),
        );
        let evicted = is_full.then(|| self.starts.remove_lru()).flatten();
        let start = evicted.map_or(held * key.rows.len(), |(_, start)| start);
        self.starts.insert(key.serial, start);
        analyse::launch(
            &card.client,
            grid(key.rows.len() * KEY_WIDTH, 1, 1),
            cube(),
            card.upload::<f64>(bytemuck::cast_slice(&key.rows)).all(),
            tables.fourier(),
            self.spectra.all(),
            start * KEY_WIDTH,
        );
        start
    }
}

impl Resident<'_> {
    pub(crate) fn all<R: Runtime>(&self) -> KeysLaunch<R> {
        KeysLaunch::new(self.0.spectra.all(), self.1.all())
    }
}
