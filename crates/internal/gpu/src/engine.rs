//! Spiral's Answer on a card, stage by stage.

#[cfg(test)]
mod tests;

use std::fmt;
use std::time::{Duration, Instant};

use cubecl::prelude::*;
use parking_lot::Mutex;
use pdns_pir::engine::scheme::{Packed, encode_answer};
use pdns_pir::engine::{Engine, KeyRows, Plane, UnpackedKey, downcast};
use pdns_pir::{Error, Query, Shape, Stages};

use crate::Fault;
use crate::batch::Batch;
use crate::card::Card;
use crate::expand::Expansion;
use crate::fold::Fold;
use crate::keys::{Key, Rack};
use crate::matrix::Matrix;
use crate::plan::Plan;
use crate::tables::Tables;

pub(crate) struct Gpu<R: Runtime> {
    card: Card<R>,
    plan: Plan,
    tables: Tables,
    matrix: Matrix,
    rack: Mutex<Rack>,
    expansion: Expansion,
    fold: Fold,
}

impl<R: Runtime> Gpu<R> {
    pub(crate) fn new(card: &Card<R>, plan: Plan) -> Result<Self, Fault> {
        card.run(|| {
            Ok(Self {
                card: card.clone(),
                plan,
                tables: Tables::new(card, plan.shape.parameters()),
                matrix: Matrix::new(card, &plan)?,
                rack: Mutex::new(Rack::new(card, &plan)?),
                expansion: Expansion::new(card, &plan)?,
                fold: Fold::new(card, &plan)?,
            })
        })
    }

    /// Loads the keys, and launches the expansion.
    fn expand<'a>(&'a self, rack: &'a mut Rack, asked: &[(&Key, &Query)]) -> Batch<'a, R> {
        let batch = Batch {
            card: &self.card,
            plan: &self.plan,
            tables: &self.tables,
            keys: rack.load(&self.card, &self.tables, asked.iter().map(|&(key, _)| key)),
            queries: asked.len(),
        };
        self.expansion
            .expand(&batch, asked.iter().map(|&(_, query)| query));
        batch
    }

    /// What is done slab by slab counts as the scan: to wait between slabs would cost time.
    fn stages(&self, asked: &[(&Key, &Query)]) -> Result<(Vec<Packed>, Stages), Fault> {
        let (mut stages, mut start) = (Stages::default(), Instant::now());
        let mut lap = || {
            self.card.wait()?;
            Ok(std::mem::replace(&mut start, Instant::now()).elapsed())
        };
        let (mut rack, bits) = (self.rack.lock(), self.plan.early_bits(asked.len()));
        let batch = self.expand(&mut rack, asked);
        stages.expand = lap()?;
        let gathered = self
            .fold
            .gather(&batch, &self.expansion, &self.matrix, bits);
        stages.scan = lap()?;
        let last = self.fold.finish(&batch, &self.expansion, gathered, bits);
        stages.fold = lap()?;
        let packed = self.fold.pack(&batch, last)?;
        stages.pack = lap()?;
        Ok((packed, stages))
    }
}

impl<R: Runtime> Engine for Gpu<R> {
    fn shape(&self) -> Shape {
        self.plan.shape
    }

    fn max_batch(&self) -> usize {
        self.plan.batch
    }

    fn threads(&self) -> usize {
        1
    }

    fn unpack(&self, key: KeyRows<'_>) -> Result<Box<dyn UnpackedKey>, Error> {
        Ok(Box::new(Key::new(key)))
    }

    fn write(&self, slots: &[(u32, Vec<Plane>)]) -> Result<(), Error> {
        let write = || {
            self.matrix
                .write(&self.card, &self.plan, &self.tables, slots)
        };
        Ok(self.card.run(write)?)
    }

    fn answer(
        &self,
        batch: &[(&dyn UnpackedKey, &Query)],
    ) -> Result<(Vec<Vec<u8>>, Stages), Error> {
        let own = downcast(batch)?;
        let (packed, stages) = self.card.run(|| self.stages(&own))?;
        Ok((packed.iter().map(encode_answer).collect(), stages))
    }

    fn memory_wall(&self) -> Duration {
        let read = || {
            let start = Instant::now();
            self.matrix.touch(&self.card);
            self.card.wait().map(|()| start.elapsed())
        };
        self.card.run(read).unwrap_or_default()
    }

    fn check(&self) -> Result<(), Error> {
        Ok(self.card.condition.check()?)
    }
}

impl<R: Runtime> fmt::Display for Gpu<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.card.condition.name)
    }
}
