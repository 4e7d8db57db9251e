//! Name compression that starts from the entry's own name, which is never sent.

use crate::Error;
use crate::codec::{MAX_LABEL_BYTES, MAX_NAME_BYTES, Reader, put_varint};
use crate::labels::suffixes;

/// Numbers below this are the lengths of labels; the others point into the table.
const FIRST_POINTER: usize = MAX_LABEL_BYTES + 1;

/// Every suffix of every name so far, in wire form: first seen first, then longest first.
pub(super) struct NameTable(Vec<Vec<u8>>);

impl NameTable {
    pub(super) fn new(own_name: &[u8]) -> Self {
        let mut table = Self(Vec::new());
        table.learn(own_name, own_name.len());
        table
    }

    pub(super) fn write(&mut self, name: &[u8], out: &mut Vec<u8>) {
        let (suffix, index) = suffixes(name)
            .find_map(|suffix| Some((suffix, self.0.iter().position(|known| known == suffix)?)))
            .expect("every name ends in the root, which is in the table");
        let spelled = name.len() - suffix.len();
        out.extend_from_slice(&name[..spelled]);
        put_varint(out, (FIRST_POINTER + index) as u64);
        self.learn(name, spelled);
    }

    pub(super) fn read(&mut self, reader: &mut Reader<'_>) -> Result<Vec<u8>, Error> {
        let mut name = Vec::new();
        let suffix = loop {
            match reader.varint::<usize>()? {
                0 => return Err(Error::Malformed("name")),
                length @ ..FIRST_POINTER => {
                    name.push(length as u8);
                    name.extend_from_slice(reader.take(length)?);
                }
                pointer => break self.0.get(pointer - FIRST_POINTER),
            }
        };
        let spelled = name.len();
        name.extend_from_slice(suffix.ok_or(Error::Malformed("name"))?);
        if name.len() > MAX_NAME_BYTES {
            return Err(Error::TooLarge("name"));
        }
        self.learn(&name, spelled);
        Ok(name)
    }

    /// Adds the suffixes that start within the first `spelled` bytes.
    fn learn(&mut self, name: &[u8], spelled: usize) {
        let new = suffixes(name).take_while(|suffix| name.len() - suffix.len() < spelled);
        self.0.extend(new.map(<[u8]>::to_vec));
    }
}
