//! Every other device. CubeCL would panic if there were none, so one is looked for first.

use std::sync::Arc;

use cubecl::Runtime;
use cubecl::future::block_on;
use cubecl::wgpu::{Vulkan, WgpuDevice, WgpuRuntime, init_setup};
use wgpu::{Adapter, Backends, DeviceType, Features, Instance, InstanceDescriptor};

use super::Wanted;
use crate::Fault;
use crate::card::{Card, Condition};

pub(super) fn open(wanted: Wanted) -> Result<Card<WgpuRuntime>, Fault> {
    let instance = Instance::new(InstanceDescriptor {
        backends: Backends::VULKAN,
        ..InstanceDescriptor::new_without_display_handle()
    });
    let adapters = block_on(instance.enumerate_adapters(Backends::VULKAN));
    let best_first = [
        (
            DeviceType::DiscreteGpu,
            WgpuDevice::DiscreteGpu(0),
            Wanted::Card,
        ),
        (
            DeviceType::VirtualGpu,
            WgpuDevice::VirtualGpu(0),
            Wanted::Any,
        ),
        (
            DeviceType::IntegratedGpu,
            WgpuDevice::IntegratedGpu(0),
            Wanted::Any,
        ),
        (DeviceType::Cpu, WgpuDevice::Cpu, Wanted::Any),
    ];
    let found = best_first.into_iter().find_map(|(kind, device, serves)| {
        let adapter = adapters
            .iter()
            .find(|it| it.get_info().device_type == kind)?;
        (serves == Wanted::Card || wanted == Wanted::Any).then_some((adapter, device))
    });
    let (adapter, device) = found.ok_or(Fault::NoCard)?;
    match adapter
        .features()
        .contains(Features::SHADER_F64 | Features::SHADER_INT64)
    {
        true => Ok(start(&device).0),
        false => Err(Fault::TooNarrow(adapter.get_info().name)),
    }
}

pub(crate) fn start(device: &WgpuDevice) -> (Card<WgpuRuntime>, wgpu::Device) {
    let setup = init_setup::<Vulkan>(device, Default::default());
    let condition = Condition::new(format!("{} through Vulkan", setup.adapter.get_info().name));
    let (erred, lost, heap) = (condition.clone(), condition.clone(), heap(&setup.adapter));
    setup
        .device
        .on_uncaptured_error(Arc::new(move |error| drop(erred.fail(error))));
    setup
        .device
        .set_device_lost_callback(move |_, why| drop(lost.fail(format!("it was lost. {why}"))));
    let card = Card {
        client: WgpuRuntime::client(device),
        condition,
        free: Arc::new(move || heap),
    };
    (card, setup.device)
}

/// The size of the device's own memory. Beyond it a driver would take the host's, and not refuse.
#[expect(unsafe_code)]
fn heap(adapter: &Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: the handles are only read, and `adapter` keeps both alive meanwhile.
    let memory = unsafe {
        let adapter = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = adapter.shared_instance().raw_instance();
        instance.get_physical_device_memory_properties(adapter.raw_physical_device())
    };
    let heaps = memory.memory_heaps_as_slice().iter();
    let own = heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0);
    own.map(|heap| heap.size).max()
}
