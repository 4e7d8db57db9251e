use std::{collections::BTreeMap, fmt, sync::Once, thread, time::Duration};

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::{
    Cpu, Error, Kernel, PublicKey, Query, Shape, Stages,
    engine::{Engine, Plane},
    plaintext,
};

/// Slots that are stored in one turn. They bound both the memory that waits and an answer's delay.
const SLOTS_A_TURN: usize = 1024;
/// Fewer slots than this are not worth waking another thread for.
const SLOTS_A_THREAD: usize = 32;
/// The longest that the making of a turn's slots gives way to an answer.
const COURTESY: Duration = Duration::from_secs(1);

/// The server's side: slots that can be rewritten, and read without learning which.
///
/// It can be shared between threads. Answers take turns at its [`Engine`], and writes are applied
/// between them, so no answer sees half a write.
pub struct Database {
    engine: Box<dyn Engine>,
    /// The newest content of each slot that waits to be stored, so never more than all of them.
    queued: Mutex<BTreeMap<u32, Vec<Plane>>>,
    /// Held while the engine works. It keeps the times of the latest batch.
    turn: Mutex<Stages>,
}

impl Database {
    /// Starts to describe a database on the processor, whose slots are all empty.
    pub fn builder(shape: Shape) -> DatabaseBuilder {
        DatabaseBuilder {
            shape,
            threads: 0,
            kernel: Kernel::best(),
            pinned: true,
        }
    }

    /// A database that answers through `engine`.
    pub fn on(engine: impl Engine) -> Self {
        Self {
            engine: Box::new(engine),
            queued: Mutex::default(),
            turn: Mutex::default(),
        }
    }

    /// The shape that clients must be made for.
    pub fn shape(&self) -> Shape {
        self.engine.shape()
    }

    /// The name of what it runs on: on the processor, that of the [`Kernel`].
    pub fn engine(&self) -> String {
        self.engine.to_string()
    }

    /// Fails once its hardware has. The slots are lost then, and only a new database can answer.
    pub fn check(&self) -> Result<(), Error> {
        self.engine.check()
    }

    /// The number of threads that it answers on.
    pub fn threads(&self) -> usize {
        self.engine.threads()
    }

    /// The most queries that share one pass over memory.
    pub fn max_batch(&self) -> usize {
        self.engine.max_batch()
    }

    /// Replaces a slot's content, for every answer that starts from now on.
    ///
    /// This only queues the content, and does not wait for an answer that is under way.
    pub fn write(&self, slot: u32, content: &[u8]) -> Result<(), Error> {
        let planes = self.encode(slot, content)?;
        self.queued.lock().insert(slot, planes);
        Ok(())
    }

    /// Replaces each of `slots` by what `content` makes for it, on all cores, and returns when they
    /// are stored. Answers go on meanwhile, and none of them does any of this work.
    pub fn write_all(
        &self,
        slots: &[u32],
        content: impl Fn(u32) -> Vec<u8> + Sync,
    ) -> Result<(), Error> {
        for slots in slots.chunks(SLOTS_A_TURN) {
            let slots = slots.par_iter().with_min_len(SLOTS_A_THREAD);
            // An answer gets the cores to itself, but only once, so that writes go on under any load.
            let gave_way = Once::new();
            let encoded = slots.map(|&slot| {
                if self.turn.is_locked() {
                    gave_way.call_once(|| drop(self.turn.try_lock_for(COURTESY)));
                }
                Ok((slot, self.encode(slot, &content(slot))?))
            });
            let encoded = encoded.collect::<Result<Vec<_>, Error>>()?;
            self.take_turn(|_| {
                self.queued.lock().extend(encoded);
                self.store_queued()
            })?;
        }
        Ok(())
    }

    /// Stores the queued writes now, so that the next answer need not. If the engine refuses them
    /// they stay queued, and that answer says why.
    pub fn flush(&self) {
        let _ = self.take_turn(|_| Ok(()));
    }

    /// Unpacks a key now, beside any answer that is under way, so that its first answer need not.
    pub fn unpack(&self, key: &PublicKey) -> Result<(), Error> {
        if key.set != self.shape().set {
            return Err(Error::WrongParameterSet);
        }
        key.unpacked(&*self.engine).map(drop)
    }

    /// Answers one query. It blocks, for milliseconds: call it off an async runtime's threads.
    pub fn answer(&self, key: &PublicKey, query: &Query) -> Result<Vec<u8>, Error> {
        Ok(self.answer_batch(&[(key, query)])?.remove(0))
    }

    /// Answers queries in order, with one pass over memory for every [`Self::max_batch`].
    ///
    /// If one pair is refused, none is answered.
    pub fn answer_batch(&self, batch: &[(&PublicKey, &Query)]) -> Result<Vec<Vec<u8>>, Error> {
        let set = self.shape().set;
        let fits = |(key, query): &(&PublicKey, &Query)| key.set == set && query.set == set;
        if !batch.iter().all(fits) {
            return Err(Error::WrongParameterSet);
        }
        let keys = batch.iter().map(|(key, _)| key.unpacked(&*self.engine));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        let queries = batch.iter().map(|&(_, query)| query);
        let batch = Vec::from_iter(keys.iter().map(|key| &**key).zip(queries));
        let mut all = Vec::new();
        for batch in batch.chunks(self.max_batch()) {
            self.take_turn(|latest| {
                let (answers, stages) = self.engine.answer(batch)?;
                all.extend(answers);
                *latest = stages;
                Ok(())
            })?;
        }
        Ok(all)
    }

    /// Where the time of the latest batch went.
    pub fn last_stages(&self) -> Stages {
        *self.turn.lock()
    }

    /// Reads the memory that an answer scans, and does nothing with it. No answer can be faster.
    pub fn memory_wall(&self) -> Duration {
        self.take_turn(|_| Ok(self.engine.memory_wall()))
            .unwrap_or_default()
    }

    fn encode(&self, slot: u32, content: &[u8]) -> Result<Vec<Plane>, Error> {
        self.shape().locate(slot)?;
        match content.len() <= self.shape().slot_bytes() {
            true => Ok(plaintext::encode(content, rand::random())),
            false => Err(Error::SlotTooLong),
        }
    }

    /// For the holder of the turn.
    fn store_queued(&self) -> Result<(), Error> {
        let slots = Vec::from_iter(std::mem::take(&mut *self.queued.lock()));
        if !slots.is_empty()
            && let Err(error) = self.engine.write(&slots)
        {
            let mut queued = self.queued.lock();
            let newer = std::mem::replace(&mut *queued, slots.into_iter().collect());
            queued.extend(newer);
            return Err(error);
        }
        Ok(())
    }

    /// Waits for the engine, stores the queued writes and runs `work`.
    fn take_turn<T: Send>(
        &self,
        work: impl FnOnce(&mut Stages) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let turn = || {
            let mut latest = self.turn.lock();
            self.store_queued()?;
            work(&mut latest)
        };
        if rayon::current_thread_index().is_none() {
            return turn();
        }
        // A worker of the caller's own pool runs other jobs while it waits for the engine's. If one
        // of those came here too, it would wait for a lock that its own thread holds.
        thread::scope(|scope| scope.spawn(turn).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database")
            .field("shape", &self.shape())
            .field("engine", &self.engine())
            .finish_non_exhaustive()
    }
}

/// The choices for a [`Database`] on the processor.
///
/// ```
/// use pdns_pir::{Database, Kernel, Shape};
///
/// let shape = Shape::for_capacity(1 << 20)?;
/// let database = Database::builder(shape).threads(1).kernel(Kernel::portable()).build()?;
/// assert_eq!(database.threads(), 1);
/// # Ok::<(), pdns_pir::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DatabaseBuilder {
    shape: Shape,
    threads: usize,
    kernel: Kernel,
    pinned: bool,
}

impl DatabaseBuilder {
    /// The threads to answer on. Zero, the default, means one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// The kernel to run instead of [`Kernel::best`].
    pub fn kernel(self, kernel: Kernel) -> Self {
        Self { kernel, ..self }
    }

    /// Whether the threads are [pinned](Cpu::pin), which is the default.
    pub fn pinned(self, pinned: bool) -> Self {
        Self { pinned, ..self }
    }

    /// Starts the threads and reserves the memory, which becomes resident as slots fill.
    pub fn build(self) -> Result<Database, Error> {
        let cpu = Cpu::new(self.shape, self.kernel, self.threads)?;
        if self.pinned {
            cpu.pin();
        }
        Ok(Database::on(cpu))
    }
}
