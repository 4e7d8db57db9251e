//! Finding a device, and trying it before it is trusted.

mod cuda;
mod trial;
pub(crate) mod vulkan;

use std::sync::OnceLock;

use cubecl::Runtime;
use cubecl::cuda::CudaRuntime;
use cubecl::wgpu::WgpuRuntime;
use pdns_pir::{Database, Error, Shape};

use crate::Fault;
use crate::card::{Card, Condition};
use crate::engine::Gpu;

/// Which devices will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// A card with memory of its own. Nothing else is faster than the processor.
    Card,
    /// Failing that, one that is part of the processor, or one in software.
    Any,
}

/// The device that this process uses. It stays open until the process ends.
pub struct Device(pub(crate) Backend);

pub(crate) enum Backend {
    Cuda(Card<CudaRuntime>),
    Vulkan(Card<WgpuRuntime>),
}

/// Works on the device at hand. A closure cannot be generic over the backend.
#[cfg(test)]
macro_rules! with_card {
    (|$card:ident| $work:expr) => {
        match &$crate::Device::find($crate::Wanted::Any).unwrap().0 {
            $crate::device::Backend::Cuda($card) => $work,
            $crate::device::Backend::Vulkan($card) => $work,
        }
    };
}
#[cfg(test)]
pub(crate) use with_card;

impl Device {
    /// Opens CUDA's first card, or else Vulkan's best. Later calls give the first one's result.
    pub fn find(wanted: Wanted) -> Result<&'static Self, Fault> {
        static FOUND: OnceLock<Result<Device, Fault>> = OnceLock::new();
        let find = || match cuda::open() {
            Ok(card) => Ok(Backend::Cuda(card)),
            Err(Fault::NoCard) => vulkan::open(wanted).map(Backend::Vulkan),
            Err(fault) => vulkan::open(Wanted::Card)
                .map(Backend::Vulkan)
                .or(Err(fault)),
        };
        let found = FOUND.get_or_init(|| Condition::new("the driver".into()).guard(find).map(Self));
        found.as_ref().map_err(Fault::clone)
    }

    /// An empty database on it, with room for up to `key_memory` bytes of keys.
    ///
    /// It has answered real queries by then. That takes seconds, for the kernels are compiled.
    pub fn database(&self, shape: Shape, key_memory: u64) -> Result<Database, Error> {
        match &self.0 {
            Backend::Cuda(card) => tried(card, shape, key_memory),
            Backend::Vulkan(card) => tried(card, shape, key_memory),
        }
    }

    /// Whether a database of that shape would fit beside those that it has.
    pub fn holds(&self, shape: Shape) -> bool {
        match &self.0 {
            Backend::Cuda(card) => card.plan(shape, 0).is_ok(),
            Backend::Vulkan(card) => card.plan(shape, 0).is_ok(),
        }
    }
}

fn tried<R: Runtime>(card: &Card<R>, shape: Shape, key_memory: u64) -> Result<Database, Error> {
    let database = Database::on(Gpu::new(card, card.plan(shape, key_memory)?)?);
    match trial::passes(&database)? {
        true => Ok(database),
        false => Err(card
            .condition
            .fail("it gave a wrong answer on trial")
            .into()),
    }
}
