//! The product by digits, on which expansion, folding and packing all rest.

use std::cell::RefCell;

use bytemuck::{Zeroable, zeroed_box};

use crate::{
    Kernel,
    params::Gadget,
    torus::{Ciphertext, Row, Spectrum, TOP_UNIT, Torus},
};

/// A row of a key that switches between secrets: the two parts of its mask, and its body.
pub(crate) type SwitchingRow = Row<3>;

#[derive(Zeroable)]
struct Scratch {
    digits: [Spectrum; Gadget::MAX_DIGITS],
    products: [Spectrum; 3],
}

thread_local! {
    static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(zeroed_box());
}

/// Adds each digit of each of `polys` times its row to `sums`.
///
/// If the rows encrypt m times each digit's weight, that adds an encryption of m times the
/// polynomial, with noise that grows with the digits' size and not with the modulus.
pub(crate) fn add_product<const N: usize>(
    kernel: Kernel,
    polys: &[(&Torus, Gadget)],
    rows: &[Row<N>],
    sums: &mut [Torus; N],
) {
    multiply(kernel, polys, rows, |at, product| {
        kernel.accumulate(product, 0.0, &mut sums[at])
    });
}

/// [`add_product`] with a key, in full precision.
pub(crate) fn add_switched(
    kernel: Kernel,
    poly: (&Torus, Gadget),
    rows: &[SwitchingRow],
    [mask, body]: &mut Ciphertext,
) {
    multiply(kernel, &[poly], rows, |at, product| match at {
        0 => kernel.accumulate(product, TOP_UNIT, mask),
        1 => kernel.accumulate(product, 0.0, mask),
        _ => kernel.accumulate(product, 0.0, body),
    });
}

fn multiply<const N: usize>(
    kernel: Kernel,
    polys: &[(&Torus, Gadget)],
    rows: &[Row<N>],
    mut take: impl FnMut(usize, &Spectrum),
) {
    SCRATCH.with_borrow_mut(|scratch| {
        let Scratch { digits, products } = &mut **scratch;
        let mut unused = digits.iter_mut();
        for &(poly, gadget) in polys {
            for (at, digit) in (0..gadget.digits).zip(&mut unused) {
                kernel.digit(gadget, at, poly, digit);
                kernel.analyse(digit);
            }
        }
        let products = products.first_chunk_mut().expect("no row is wider");
        kernel.dot(digits, rows, products);
        for (at, product) in products.iter_mut().enumerate() {
            kernel.synthesise(product);
            take(at, product);
        }
    });
}

/// Prepares polynomials to be multiplied by a digit.
pub(crate) fn to_row<const N: usize>(kernel: Kernel, polys: &[Torus; N], row: &mut Row<N>) {
    SCRATCH.with_borrow_mut(|scratch| {
        let spectra = scratch.products.first_chunk_mut().expect("no row is wider");
        for (poly, spectrum) in polys.iter().zip(&mut *spectra) {
            kernel.arrange(poly, spectrum);
            kernel.analyse(spectrum);
        }
        kernel.interleave(spectra, row);
    });
}
