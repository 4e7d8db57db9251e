//! Protocol 1's secret, which is spiral-rs's. That branches on it, and wipes nothing.

use spiral_rs::{
    client::{Client, PublicParameters},
    params::Params,
    poly::{PolyMatrix, PolyMatrixNTT},
};

use super::blank::{Blank, row_weight};
use crate::{
    Protocol,
    key::Layout,
    params::{MODULUS, ParameterSet},
    seeded,
};

pub(super) struct Secret(Client<'static>);

impl Secret {
    /// A fresh secret and its public key.
    pub(super) fn generate(set: &'static ParameterSet) -> (Self, Vec<u8>) {
        let mut client = Client::init(set.spiral());
        let key = encode_key(set, set.spiral(), &client.generate_keys());
        (Self(client), key)
    }

    /// spiral-rs's query for the first slot, less the mark of the first row.
    pub(super) fn blank(&self, set: &ParameterSet) -> Blank {
        let query = self.0.generate_query(0);
        let (seed, ciphertext) = query.seed.zip(query.ct).expect("queries are compressed");
        let values = ciphertext.get_poly(1, 0).to_vec().into();
        let mut blank = Blank { seed, values };
        blank.add_if(1.into(), 0, MODULUS - row_weight(set, Protocol::V1));
        blank
    }

    pub(super) fn decrypt(&self, answer: &[u8]) -> Vec<u8> {
        self.0.decode_response(answer)
    }

    /// The product over the integers.
    #[cfg(test)]
    pub(super) fn times_answer_secret(
        &self,
        row: usize,
        mask: &[u64],
    ) -> super::modular::Polynomial {
        let params = crate::params::SETS[0].spiral();
        let mut ciphertext = spiral_rs::poly::PolyMatrixRaw::zero(params, 3, 1);
        ciphertext.get_poly_mut(0, 0).copy_from_slice(mask);
        let products = self.0.decrypt_matrix_gsw(&ciphertext.ntt()).raw();
        let products = products.get_poly(row, 0).iter();
        Vec::from_iter(products.map(|&value| crate::torus::centre(value))).into()
    }
}

/// Those rows of spiral-rs's public parameters that the gadgets use.
pub(crate) fn encode_key(
    set: &ParameterSet,
    params: &Params,
    key: &PublicParameters<'_>,
) -> Vec<u8> {
    let expansion = key.v_expansion_left.iter().flatten();
    let conversion = key.v_conversion.iter().flatten();
    let matrices = key.v_packing.iter().chain(expansion).chain(conversion);

    let mut bytes = key.seed.expect("fresh keys have a seed").to_vec();
    let layout = Layout::spiral(set, params);
    for (part, matrix) in layout.parts().zip(matrices.map(PolyMatrixNTT::raw)) {
        for &column in &part.columns {
            for row in 1..matrix.rows {
                seeded::push_body(matrix.get_poly(row, column).iter().copied(), &mut bytes);
            }
        }
    }
    bytes
}
