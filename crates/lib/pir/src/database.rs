use std::{
    collections::BTreeMap,
    fmt, io, thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Kernel, PublicKey, Query, Shape, Stages, answer::Workspace, matrix::Matrix};

/// Expansion and folding keep a 32 KiB ciphertext in each frame, and stolen work nests such recursions.
const STACK_BYTES: usize = 16 << 20;

/// The server's side: slots that can be rewritten, and read without learning which.
///
/// It can be shared between threads. Answers take turns, each on all of the database's own
/// threads, and writes are applied between them, so no answer sees half a write.
pub struct Database {
    shape: Shape,
    kernel: Kernel,
    threads: ThreadPool,
    /// The newest content of each slot that waits to be stored, so never more than all of them.
    queued: Mutex<BTreeMap<u32, Vec<u8>>>,
    engine: Mutex<Engine>,
}

struct Engine {
    matrix: Matrix,
    workspace: Workspace,
}

impl Database {
    /// The most queries that share one pass over memory. More would delay each and gain little.
    pub const MAX_BATCH: usize = 8;

    /// Starts to describe a database whose slots are all empty.
    pub fn builder(shape: Shape) -> DatabaseBuilder {
        DatabaseBuilder {
            shape,
            threads: 0,
            kernel: Kernel::best(),
        }
    }

    /// The shape that clients must be made for.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The kernel that it runs.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// The number of threads that it answers on.
    pub fn threads(&self) -> usize {
        self.threads.current_num_threads()
    }

    /// Replaces a slot's content, for every answer that starts from now on.
    ///
    /// This only queues the content, and does not wait for an answer that is under way.
    pub fn write(&self, slot: u32, content: &[u8]) -> Result<(), Error> {
        self.shape.locate(slot)?;
        if content.len() > self.shape.slot_bytes() {
            return Err(Error::SlotTooLong);
        }
        self.queued.lock().insert(slot, content.to_vec());
        Ok(())
    }

    /// Stores the queued writes now, so that the next answer need not.
    pub fn flush(&self) {
        self.take_turn(|_| ());
    }

    /// Answers one query. It blocks, for milliseconds: call it off an async runtime's threads.
    pub fn answer(&self, key: &PublicKey, query: &Query) -> Result<Vec<u8>, Error> {
        Ok(self.answer_batch(&[(key, query)])?.remove(0))
    }

    /// Answers queries in order, with one pass over memory for every [`Self::MAX_BATCH`].
    ///
    /// A batch may mix protocols. If one pair is refused, none is answered.
    pub fn answer_batch(&self, batch: &[(&PublicKey, &Query)]) -> Result<Vec<Vec<u8>>, Error> {
        let set = self.shape.set;
        if batch
            .iter()
            .any(|(key, query)| key.set != set || query.set != set)
        {
            return Err(Error::WrongParameterSet);
        }
        if batch
            .iter()
            .any(|(key, query)| key.protocol() != query.protocol())
        {
            return Err(Error::ProtocolMismatch);
        }
        let answer = |batch| {
            self.take_turn(|engine| engine.workspace.answer(self.kernel, &engine.matrix, batch))
        };
        Ok(batch.chunks(Self::MAX_BATCH).flat_map(answer).collect())
    }

    /// Where the time of the latest batch went.
    pub fn last_stages(&self) -> Stages {
        self.engine.lock().workspace.stages
    }

    /// Reads the memory that an answer scans, and does nothing with it. No answer can be faster.
    pub fn memory_wall(&self) -> Duration {
        self.take_turn(|engine| {
            let start = Instant::now();
            engine.matrix.touch(self.kernel);
            start.elapsed()
        })
    }

    /// Waits for the engine, stores the queued writes and runs `work` on the database's threads.
    fn take_turn<T: Send>(&self, work: impl FnOnce(&mut Engine) -> T + Send) -> T {
        let turn = || {
            let engine = &mut *self.engine.lock();
            let queued = std::mem::take(&mut *self.queued.lock());
            self.threads.install(|| {
                engine.matrix.write(self.kernel, &Vec::from_iter(queued));
                work(engine)
            })
        };
        if rayon::current_thread_index().is_none() {
            return turn();
        }
        // A worker of the caller's own pool runs other jobs while it waits for ours. If one of
        // those came here too, it would wait for a lock that its own thread holds.
        thread::scope(|scope| scope.spawn(turn).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database")
            .field("shape", &self.shape)
            .field("kernel", &self.kernel)
            .finish_non_exhaustive()
    }
}

/// The choices for a [`Database`].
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

    /// Starts the threads and reserves the memory, which becomes resident as slots fill.
    pub fn build(self) -> Result<Database, Error> {
        let Self {
            shape,
            threads,
            kernel,
        } = self;
        let threads = ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_BYTES)
            .thread_name(|index| format!("pir-{index}"))
            .build()
            .map_err(|error| Error::Resources(io::Error::other(error)))?;
        let engine = Engine {
            matrix: Matrix::new(shape)?,
            workspace: Workspace::new(shape, Database::MAX_BATCH)?,
        };
        Ok(Database {
            shape,
            kernel,
            threads,
            queued: Mutex::default(),
            engine: Mutex::new(engine),
        })
    }
}
