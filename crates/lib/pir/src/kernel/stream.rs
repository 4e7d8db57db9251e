//! Fetching memory before a loop reads it.

use std::hint::black_box;

use super::{
    simd::Simd,
    tile::{TileRow, Word},
};

const LINE: usize = size_of::<Word>();
const PAGE: usize = 4096;
/// Pages that are fetched side by side. A processor runs ahead within each page that is being
/// read, and never beyond its end, so one page at a time leaves much of the bandwidth unused.
const PAGES: usize = 8;
const WINDOW: usize = PAGES * PAGE;
/// A window is complete some time before its first line is read.
const LEAD: usize = WINDOW + 2 * PAGE;

/// Keeps ahead of a loop that works through memory from start to end.
pub(super) struct Ahead {
    position: *const Word,
    pace: usize,
}

impl Ahead {
    /// For a loop that takes `visits` steps for each of `words`, and then goes on to what follows.
    #[inline(always)]
    pub(super) fn new(words: &[Word], visits: usize) -> Self {
        Self {
            position: words.as_ptr().wrapping_byte_add(LEAD),
            pace: LINE.div_ceil(visits),
        }
    }

    #[inline(always)]
    pub(super) fn step<S: Simd>(&mut self, simd: S) {
        // Successive lines go to successive pages of the window, and one line on after each round.
        let address = self.position.addr();
        let offset = (address / LINE).wrapping_mul(PAGE + LINE / PAGES) % WINDOW;
        simd.prefetch(self.position.with_addr(address / WINDOW * WINDOW + offset));
        self.position = self.position.wrapping_byte_add(self.pace);
    }
}

/// As [`Ahead`], but one line after another, for a loop that has no instructions to spare.
pub(super) struct Straight {
    position: *const Word,
    pace: usize,
}

impl Straight {
    /// For a loop that takes `visits` steps for each row of `tile`.
    #[inline(always)]
    pub(super) fn new(tile: &[TileRow], visits: usize) -> Self {
        Self {
            position: tile.as_ptr_range().end.cast(),
            pace: size_of::<TileRow>().div_ceil(visits),
        }
    }

    #[inline(always)]
    pub(super) fn step<S: Simd>(&mut self, simd: S) {
        simd.prefetch(self.position);
        self.position = self.position.wrapping_byte_add(self.pace);
    }
}

/// Reads one number from each word, as fast as the scan could.
#[inline(always)]
pub(super) fn touch<S: Simd>(simd: S, words: &[Word]) {
    let (mut ahead, mut all) = (Ahead::new(words, 1), 0);
    for word in words {
        ahead.step(simd);
        all ^= word[0];
    }
    black_box(all);
}
