/// Why a card cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// There is no card, or none with a driver.
    #[error(
        "no graphics card was found; NVIDIA's need their driver and the CUDA toolkit, and others a Vulkan driver"
    )]
    NoCard,
    /// CUDA has a card, and cannot compile for it.
    #[error(
        "{0} lacks NVRTC or CUDA's headers; install the CUDA toolkit, and name its folder in CUDA_PATH"
    )]
    NoToolkit(String),
    /// The device lacks a kind of number.
    #[error("{0} cannot compute with 64-bit numbers")]
    TooNarrow(String),
    /// The device has too little memory.
    #[error("the cache needs {} MiB on the card, which has {} MiB; choose a smaller one", .needed >> 20, .free >> 20)]
    TooSmall {
        /// The least that would do, in bytes.
        needed: u64,
        /// What there is.
        free: u64,
    },
    /// The driver reported a failure, or the card gave a wrong answer.
    #[error("{device} has failed: {cause}")]
    Broken {
        /// Its name.
        device: String,
        /// What went wrong.
        cause: String,
    },
}

impl From<Fault> for pdns_pir::Error {
    fn from(fault: Fault) -> Self {
        Self::Hardware(fault.into())
    }
}
