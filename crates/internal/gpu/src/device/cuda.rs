//! NVIDIA's cards. CubeCL would panic at each thing that is missing, so it is looked for first.

use std::sync::Arc;

use cubecl::Runtime;
use cubecl::cuda::{CudaDevice, CudaRuntime, install};
use cudarc::driver::result as driver;

use crate::Fault;
use crate::card::{Card, Condition};

#[expect(unsafe_code)]
pub(super) fn open() -> Result<Card<CudaRuntime>, Fault> {
    // SAFETY: this loads NVIDIA's library and so runs its initialisers, as any use of CUDA does.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        return Err(Fault::NoCard);
    }
    let first = driver::init().and_then(|()| driver::device::get(0));
    let name = first
        .and_then(driver::device::get_name)
        .or(Err(Fault::NoCard))?;
    let has_headers =
        install::cuda_path().is_some_and(|it| it.join("include/cuda_runtime.h").exists());
    // SAFETY: as above.
    if !has_headers || !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
        return Err(Fault::NoToolkit(name));
    }
    Ok(Card {
        client: CudaRuntime::client(&CudaDevice::new(0)),
        condition: Condition::new(format!("{name} through CUDA")),
        free: Arc::new(|| driver::mem_get_info().ok().map(|(free, _)| free as u64)),
    })
}
