use std::{
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::Error;

/// A zeroed slice that takes memory only once it is written, on huge pages where there are any.
pub(super) struct Mapped<T> {
    map: MmapMut,
    item: PhantomData<T>,
}

impl<T: Pod> Mapped<T> {
    pub(super) fn new(length: usize) -> Result<Self, Error> {
        let map = MmapMut::map_anon(length.saturating_mul(size_of::<T>()));
        let map = map.map_err(Error::Resources)?;
        // A kernel without huge pages refuses the advice, and Answer is only slower for it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self {
            map,
            item: PhantomData,
        })
    }
}

impl<T: Pod> Deref for Mapped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map)
    }
}

impl<T: Pod> DerefMut for Mapped<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map)
    }
}
