//! The engine that runs on the processor's cores.

mod expand;
mod fold;
pub(crate) mod gadget;
mod key;
mod matrix;
mod memory;
mod pack;
mod scan;
mod stages;
#[cfg(test)]
mod tests;

use std::{
    fmt, io,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
#[cfg(target_os = "linux")]
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use self::{key::Key, matrix::Matrix, stages::Workspace};
use crate::{
    Error, Kernel, Query, Shape, Stages,
    engine::{Engine, KeyRows, Plane, UnpackedKey, downcast},
};

/// The most queries that share one pass over memory. More would delay each and gain little.
pub(crate) const MAX_BATCH: usize = 8;
/// Expansion and folding keep a 32 KiB ciphertext in each frame, and stolen work nests such recursions.
const STACK_BYTES: usize = 16 << 20;

/// The [`Engine`] that [`Database::builder`](crate::Database::builder) makes. Each answer runs on
/// all of its threads.
pub struct Cpu {
    shape: Shape,
    kernel: Kernel,
    threads: ThreadPool,
    memory: Mutex<(Matrix, Workspace)>,
}

impl Cpu {
    /// Starts the threads, one for each core if `threads` is zero, and reserves the memory, which
    /// becomes resident as slots fill.
    pub fn new(shape: Shape, kernel: Kernel, threads: usize) -> Result<Self, Error> {
        let threads = ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_BYTES)
            .thread_name(|index| format!("pir-{index}"))
            .build()
            .map_err(|error| Error::Resources(io::Error::other(error)))?;
        let memory = Mutex::new((Matrix::new(shape)?, Workspace::new(shape, MAX_BATCH)?));
        Ok(Self {
            shape,
            kernel,
            threads,
            memory,
        })
    }

    /// Keeps each thread on a core of its own, on Linux and if there is one for each core.
    ///
    /// After an idle gap the system tends to wake them all on one core, where they take turns. But a
    /// pinned thread cannot leave a core that another program keeps busy.
    pub fn pin(&self) {
        #[cfg(target_os = "linux")]
        if let Ok(allowed) = sched_getaffinity(None)
            && allowed.count() as usize == self.threads()
        {
            let cores = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&it| allowed.is_set(it)));
            self.threads.broadcast(|thread| {
                let mut own = CpuSet::new();
                own.set(cores[thread.index()]);
                // Where that is forbidden, answers are only slower.
                let _ = sched_setaffinity(None, &own);
            });
        }
    }

    fn run<T: Send>(&self, work: impl FnOnce(&mut Matrix, &mut Workspace) -> T + Send) -> T {
        let (matrix, workspace) = &mut *self.memory.lock();
        self.threads.install(|| work(matrix, workspace))
    }
}

impl Engine for Cpu {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn max_batch(&self) -> usize {
        MAX_BATCH
    }

    fn threads(&self) -> usize {
        self.threads.current_num_threads()
    }

    fn unpack(&self, key: KeyRows<'_>) -> Result<Box<dyn UnpackedKey>, Error> {
        Ok(Box::new(Key::new(self.kernel, self.shape.set, key)?))
    }

    fn write(&self, slots: &[(u32, Vec<Plane>)]) -> Result<(), Error> {
        self.run(|matrix, _| matrix.write(self.kernel, slots));
        Ok(())
    }

    fn answer(
        &self,
        batch: &[(&dyn UnpackedKey, &Query)],
    ) -> Result<(Vec<Vec<u8>>, Stages), Error> {
        let batch = downcast(batch)?;
        Ok(self.run(|matrix, workspace| workspace.answer(self.kernel, matrix, &batch)))
    }

    fn memory_wall(&self) -> Duration {
        self.run(|matrix, _| {
            let start = Instant::now();
            matrix.touch(self.kernel);
            start.elapsed()
        })
    }
}

/// Writes the kernel's name.
impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernel.fmt(f)
    }
}
