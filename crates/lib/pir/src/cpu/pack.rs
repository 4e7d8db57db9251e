//! The answer itself: the planes under one mask.

use bytemuck::Zeroable;

use super::{gadget::add_product, key::Key};
use crate::{
    Kernel,
    answer::Packed,
    params::{PACKING, PLANES},
    torus::Ciphertext,
};

pub(super) fn pack(kernel: Kernel, key: &Key, planes: &[Ciphertext; PLANES]) -> Packed {
    let mut packed = Packed::zeroed();
    for (plane, ([mask, body], rows)) in planes.iter().zip(key.packing()).enumerate() {
        add_product(kernel, &[(mask, PACKING)], rows, &mut packed);
        kernel.add(&mut packed[1 + plane], 1.0, body);
    }
    packed
}
