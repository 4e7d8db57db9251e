//! What others send a resolver to fill its cache.

use hickory_proto::op::Message;
use hickory_proto::rr::Name;

use crate::Error;
use crate::codec::{Reader, VERSION, put_sized, wire_name};

/// An authoritative server's responses for one name. Nothing in it says who asked.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Push {
    /// The name that someone missed.
    pub name: Name,
    /// One response for each type, signatures and denials included.
    pub responses: Vec<Message>,
}

impl Push {
    /// Room for several signed responses, each many times what an entry can hold.
    pub const MAX_BYTES: usize = 64 * 1024;

    /// A, AAAA, HTTPS and the type asked, twice over. Each may cost the resolver a lookup.
    pub const MAX_RESPONSES: usize = 8;

    /// A push of up to [`MAX_RESPONSES`](Self::MAX_RESPONSES) responses to questions about `name`.
    pub fn new(name: Name, responses: Vec<Message>) -> Result<Self, Error> {
        if responses.len() > Self::MAX_RESPONSES {
            return Err(Error::TooLarge("push"));
        }
        let about_name = |response: &Message| match &response.queries[..] {
            [question] => question.name().eq_ignore_root(&name),
            _ => false,
        };
        if responses.is_empty() || !responses.iter().all(about_name) {
            return Err(Error::Malformed("pushed question"));
        }
        Ok(Self { name, responses })
    }

    /// Reads the wire form.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > Self::MAX_BYTES {
            return Err(Error::TooLarge("push"));
        }
        let mut reader = Reader::versioned(bytes)?;
        let name = reader.name()?;
        let mut responses = Vec::new();
        while !reader.is_empty() && responses.len() <= Self::MAX_RESPONSES {
            let response = Message::from_vec(reader.sized()?);
            responses.push(response.map_err(|_| Error::Malformed("pushed response"))?);
        }
        Self::new(name, responses)
    }

    /// The wire form. Ids, EDNS and additional records are left out.
    pub fn to_vec(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![VERSION];
        bytes.extend(wire_name(&self.name));
        for response in &self.responses {
            let mut response = response.clone();
            response.metadata.id = 0;
            response.edns = None;
            response.additionals.clear();
            let wire = response
                .to_vec()
                .map_err(|_| Error::Malformed("pushed response"))?;
            put_sized(&mut bytes, &wire);
        }
        match bytes.len() {
            ..=Self::MAX_BYTES => Ok(bytes),
            _ => Err(Error::TooLarge("push")),
        }
    }
}

/// Names that users missed, for the resolver to look up by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameBatch(Vec<Name>);

impl NameBatch {
    /// Bounds the lookups that one request can queue.
    pub const MAX_NAMES: usize = 256;

    /// The version, and that many names of the greatest length.
    pub const MAX_BYTES: usize = 1 + Self::MAX_NAMES * 255;

    /// A batch of up to [`MAX_NAMES`](Self::MAX_NAMES) names.
    pub fn new(names: Vec<Name>) -> Result<Self, Error> {
        match names.len() {
            ..=Self::MAX_NAMES => Ok(Self(names)),
            _ => Err(Error::TooLarge("batch of names")),
        }
    }

    /// The names, in the order sent.
    pub fn names(&self) -> &[Name] {
        &self.0
    }

    /// Reads the wire form.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::versioned(bytes)?;
        let mut names = Vec::new();
        while !reader.is_empty() && names.len() <= Self::MAX_NAMES {
            names.push(reader.name()?);
        }
        Self::new(names)
    }

    /// The wire form, in lower case.
    pub fn to_vec(&self) -> Vec<u8> {
        std::iter::once(VERSION)
            .chain(self.0.iter().flat_map(wire_name))
            .collect()
    }
}
