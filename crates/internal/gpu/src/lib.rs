//! The PIR engine that runs on a graphics card, through CUDA or Vulkan.
//!
//! All four stages of Answer run on the card, which holds the matrix and the latest keys. The
//! scheme, its formats and its tests are those of [`pdns_pir`]. `docs/pir.md` has the design.
//!
//! ```no_run
//! use pdns_gpu::{Device, Wanted};
//!
//! let shape = pdns_pir::Shape::for_capacity(4 << 30)?;
//! let database = Device::find(Wanted::Card)?.database(shape, 1 << 30)?;
//! println!("on {}", database.engine());
//! # Ok::<(), pdns_pir::Error>(())
//! ```

mod batch;
mod card;
mod device;
mod engine;
mod error;
mod expand;
mod fold;
mod kernels;
mod keys;
mod matrix;
mod plan;
mod tables;

pub use device::{Device, Wanted};
pub use error::Fault;
