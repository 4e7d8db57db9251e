//! An open device, whose every failure becomes a [`Fault`].

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use cubecl::future::block_on;
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;
use pdns_pir::Shape;

use crate::Fault;
use crate::plan::{Limits, Plan};

/// Each thread would otherwise get a stream of its own, with its own pools of memory.
const STREAM: StreamId = StreamId { value: 0 };

/// A device's name, and its first failure. Nothing is trusted to it after one.
#[derive(Debug)]
pub(crate) struct Condition {
    pub(crate) name: String,
    fault: OnceLock<Fault>,
}

impl Condition {
    pub(crate) fn new(name: String) -> Arc<Self> {
        let fault = OnceLock::new();
        Arc::new(Self { name, fault })
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn fail(&self, cause: impl ToString) -> Fault {
        // CubeCL's run to pages, with a backtrace for each launch and the source of a kernel.
        let cause = cause.to_string();
        let words = cause.split_whitespace().take(60);
        let cause = Vec::from_iter(words.take_while(|&word| word != "Backtrace")).join(" ");
        let device = self.name.clone();
        self.fault
            .get_or_init(|| Fault::Broken { device, cause })
            .clone()
    }

    /// CubeCL and the drivers' bindings report many failures by a panic.
    pub(crate) fn guard<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.check()?;
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            Err(self.fail(message.unwrap_or("its driver gave up")))
        });
        self.check().and(result)
    }
}

#[derive(Clone)]
pub(crate) struct Card<R: Runtime> {
    pub(crate) client: ComputeClient<R>,
    pub(crate) condition: Arc<Condition>,
    /// The bytes that it can still give, if its driver tells.
    pub(crate) free: Arc<dyn Fn() -> Option<u64> + Send + Sync>,
}

impl<R: Runtime> Card<R> {
    /// Runs `work`, which alone may use the device meanwhile, and waits for what it launched.
    ///
    /// It runs on CubeCL's own thread. From another, calls would wait in a queue, and one that
    /// failed would be dropped unreported, which could leave a wrong answer.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Fault> + Send,
    ) -> Result<T, Fault> {
        let whole = || work().and_then(|result| self.wait().map(|()| result));
        let result = STREAM.executes(|| self.client.exclusive(|| self.condition.guard(whole)));
        result.map_err(|error| self.condition.fail(error))?
    }

    pub(crate) fn wait(&self) -> Result<(), Fault> {
        block_on(self.client.sync()).map_err(|error| self.condition.fail(error))?;
        self.condition.check()
    }

    /// How a shape would fit what is free now.
    pub(crate) fn plan(&self, shape: Shape, key_memory: u64) -> Result<Plan, Fault> {
        self.run(|| {
            self.client.memory_cleanup(); // of the engines that were dropped
            self.wait()?;
            let buffer = self.client.properties().memory.max_page_size;
            let memory = (self.free)().unwrap_or(u64::MAX);
            Plan::new(shape, Limits { buffer, memory }, key_memory)
        })
    }

    /// A lasting buffer of exactly that length, outside the pools, whose pages are gigabytes.
    pub(crate) fn reserve<T>(&self, length: usize) -> Result<Buffer<T>, Fault> {
        let empty = |bytes| Buffer(self.client.empty(bytes), PhantomData);
        let buffer = self
            .client
            .memory_persistent_allocation(length * size_of::<T>(), empty);
        buffer.map_err(|error| self.condition.fail(error))
    }

    pub(crate) fn upload<T: Pod>(&self, values: &[T]) -> Buffer<T> {
        let handle = self.client.create_from_slice(bytemuck::cast_slice(values));
        Buffer(handle, PhantomData)
    }

    /// The first `count` values of a buffer, read as `U`.
    pub(crate) fn download<T, U: Pod>(
        &self,
        from: &Buffer<T>,
        count: usize,
    ) -> Result<Vec<U>, Fault> {
        self.wait()?;
        let rest = from.0.size_in_used() - (count * size_of::<U>()) as u64;
        let bytes = self.client.read_one(from.0.clone().offset_end(rest));
        let bytes = bytes.map_err(|error| self.condition.fail(error))?;
        Ok(bytemuck::pod_collect_to_vec(&bytes))
    }
}

/// Memory on the card. A `T` is a number, or an array that stands for a vector.
pub(crate) struct Buffer<T>(Handle, PhantomData<fn() -> T>);

impl<T> Buffer<T> {
    #[expect(unsafe_code)]
    pub(crate) fn all<R: Runtime>(&self) -> ArrayArg<R> {
        // CubeCL counts numbers and not vectors, and an array is aligned as one of its numbers.
        let length = self.0.size_in_used() as usize / align_of::<T>();
        // SAFETY: that is the buffer's own length, against which kernels check every index.
        unsafe { ArrayArg::from_raw_parts(self.0.clone(), length) }
    }
}

pub(crate) fn grid(x: usize, y: usize, z: usize) -> CubeCount {
    CubeCount::new_3d(x as u32, y as u32, z as u32)
}

/// The cube that works on a polynomial.
pub(crate) fn cube() -> CubeDim {
    CubeDim::new_1d(crate::kernels::UNITS as u32)
}
