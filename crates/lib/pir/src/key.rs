//! A client's public key: for each digit of each gadget, an encryption of a function of the secret.

use std::{fmt, ops::Range, slice};

use spiral_rs::params::Params;

use crate::{
    Error, Kernel, Protocol, Shape,
    gadget::{SwitchingRow, to_row, to_switching_row},
    memory::Mapped,
    params::{BODY_BYTES, Gadget, Gadgets, ParameterSet},
    seeded::{self, Seed},
    torus::{Row, Torus},
};

/// What the server needs to answer one client's queries. It identifies that client.
pub struct PublicKey {
    pub(crate) set: &'static ParameterSet,
    protocol: Protocol,
    /// A mapping returns to the system with its key. From glibc's heap, each thread that ever
    /// unpacked keys would keep their room, and a server would grow by several times its limit.
    rows: Mapped<Row<3>>,
    packing: Vec<Range<usize>>,
    expansion: Vec<Range<usize>>,
    conversion: Range<usize>,
}

impl PublicKey {
    /// Checks and unpacks [`Client::public_key`](crate::Client::public_key), in either protocol:
    /// its length tells which. It takes milliseconds, so keep the result.
    pub fn parse(shape: Shape, bytes: &[u8]) -> Result<Self, Error> {
        let protocol = Protocol::of(bytes, |protocol| shape.key_bytes_in(protocol))?;
        let layout = match protocol {
            Protocol::V1 => Layout::spiral(shape.set, shape.set.spiral()),
            Protocol::V2 => Layout::consecutive(shape.set.gadgets(protocol)),
        };
        Self::unpack(shape.set, protocol, &layout, bytes)
    }

    /// Reads a key of the right length.
    pub(crate) fn unpack(
        set: &'static ParameterSet,
        protocol: Protocol,
        layout: &Layout,
        bytes: &[u8],
    ) -> Result<Self, Error> {
        let (seed, bodies) = bytes.split_first_chunk().expect("every key has a seed");
        let mut rows = Mapped::new(layout.parts().map(|part| part.columns.len()).sum())?;
        let mut reader = Reader {
            kernel: Kernel::best(),
            protocol,
            seed,
            bodies: bodies.as_chunks().0.iter(),
            rows: &mut rows,
            filled: 0,
        };
        let packing = layout.packing.iter().map(|part| reader.packing(part));
        let packing = packing.collect::<Result<_, _>>()?;
        let expansion = layout.expansion.iter().map(|part| reader.switching(part));
        Ok(Self {
            set,
            protocol,
            packing,
            expansion: expansion.collect::<Result<_, _>>()?,
            conversion: reader.switching(&layout.conversion)?,
            rows,
        })
    }

    /// The protocol of the queries that it answers.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// The memory that it takes.
    pub fn resident_bytes(&self) -> usize {
        size_of_val(&self.rows[..])
    }

    /// For each row of the answer's matrix, a mask and two bodies for each digit.
    pub(crate) fn packing(&self) -> impl Iterator<Item = &[Row<3>]> {
        self.packing.iter().map(|part| &self.rows[part.clone()])
    }

    /// The secret's image under a round's automorphism, for each digit.
    pub(crate) fn expansion(&self, round: usize) -> &[SwitchingRow] {
        &self.rows[self.expansion[round].clone()]
    }

    /// The secret's square, for each digit.
    pub(crate) fn conversion(&self) -> &[SwitchingRow] {
        &self.rows[self.conversion.clone()]
    }

    pub(crate) fn gadgets(&self) -> &'static Gadgets {
        self.set.gadgets(self.protocol)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublicKey")
            .field("set", self.set)
            .field("protocol", &self.protocol)
            .finish_non_exhaustive()
    }
}

/// The matrices that are sent, in order.
pub(crate) struct Layout {
    packing: Vec<Part>,
    expansion: Vec<Part>,
    conversion: Part,
}

/// The columns that are sent of one matrix.
pub(crate) struct Part {
    /// How many masks are drawn before this matrix's.
    masks_before: usize,
    pub(crate) columns: Vec<usize>,
}

impl Layout {
    /// Protocol 1 sends only some of what spiral-rs makes.
    pub(crate) fn spiral(set: &ParameterSet, params: &Params) -> Self {
        let gadgets = set.gadgets(Protocol::V1);
        let expansion_start = params.n * params.t_conv;
        let unsent_keys = (params.stop_round() + 1) * params.t_exp_right;
        let packing = (0..params.n).map(|matrix| Part {
            masks_before: matrix * params.t_conv,
            columns: gadgets.packing.rows(params.t_conv).collect(),
        });
        let rounds = gadgets.rounds.iter().enumerate();
        let expansion = rounds.map(|(round, gadget)| Part {
            masks_before: expansion_start + round * params.t_exp_left,
            columns: gadget.rows(params.t_exp_left).collect(),
        });
        let conversion = gadgets.conversion.rows(params.t_conv);
        Self {
            packing: packing.collect(),
            expansion: expansion.collect(),
            conversion: Part {
                masks_before: expansion_start + params.g() * params.t_exp_left + unsent_keys,
                // The odd columns encrypt the secret itself, which the server can do without them.
                columns: conversion.map(|row| 2 * row).collect(),
            },
        }
    }

    fn consecutive(gadgets: &Gadgets) -> Self {
        let mut masks = 0;
        let mut next = |gadget: &Gadget| {
            masks += gadget.digits;
            Part {
                masks_before: masks - gadget.digits,
                columns: (0..gadget.digits).collect(),
            }
        };
        Self {
            packing: vec![next(&gadgets.packing), next(&gadgets.packing)],
            expansion: gadgets.rounds.iter().map(&mut next).collect(),
            conversion: next(&gadgets.conversion),
        }
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        let parts = self.packing.iter().chain(&self.expansion);
        parts.chain([&self.conversion])
    }
}

struct Reader<'a> {
    kernel: Kernel,
    protocol: Protocol,
    seed: &'a Seed,
    bodies: slice::Iter<'a, [u8; BODY_BYTES]>,
    rows: &'a mut [Row<3>],
    filled: usize,
}

impl Reader<'_> {
    fn packing(&mut self, part: &Part) -> Result<Range<usize>, Error> {
        let first = self.filled;
        for &column in &part.columns {
            let polys = [self.mask(part, column), self.body()?, self.body()?];
            to_row(self.kernel, &polys.map(Torus::new), self.next_row());
        }
        Ok(first..self.filled)
    }

    fn switching(&mut self, part: &Part) -> Result<Range<usize>, Error> {
        let first = self.filled;
        for &column in &part.columns {
            let (mask, body) = (self.mask(part, column), self.body()?);
            to_switching_row(self.kernel, &mask, &body, self.next_row());
        }
        Ok(first..self.filled)
    }

    fn next_row(&mut self) -> &mut Row<3> {
        self.filled += 1;
        &mut self.rows[self.filled - 1]
    }

    fn mask(&self, part: &Part, column: usize) -> Vec<u64> {
        seeded::mask(self.protocol, self.seed, part.masks_before + column)
    }

    fn body(&mut self) -> Result<Vec<u64>, Error> {
        seeded::read_body(self.bodies.next().expect("the length was checked"))
    }
}
