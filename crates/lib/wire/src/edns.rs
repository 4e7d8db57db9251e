//! EDNS-PR: the three options between a client and an authoritative server. None of them holds the
//! client's address, and they belong only on an encrypted connection.

use std::net::{IpAddr, SocketAddr};

use hickory_proto::op::Message;
use hickory_proto::rr::Name;
use hickory_proto::rr::rdata::opt::{EdnsCode, EdnsOption};

use crate::Error;
use crate::codec::{Reader, VERSION, wire_name};

/// Gives an option's type its code, and the ways into and out of a DNS message.
macro_rules! edns_option {
    ($name:ident, $code:literal) => {
        impl $name {
            /// The option's code.
            pub const CODE: u16 = $code;

            /// Reads the option from `message`, if it has one.
            pub fn find(message: &Message) -> Option<Result<Self, Error>> {
                match message.edns.as_ref()?.option(EdnsCode::from(Self::CODE))? {
                    EdnsOption::Unknown(_, data) => Some(Self::parse(data)),
                    _ => None,
                }
            }

            /// The option, to be added to a message's EDNS record.
            pub fn to_option(&self) -> EdnsOption {
                EdnsOption::Unknown(Self::CODE, self.to_vec())
            }
        }
    };
}

edns_option!(PushRequest, 65301);
edns_option!(Challenge, 65302);
edns_option!(MissProof, 65303);

/// Asks an authoritative server to push its answer to the client's resolver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PushRequest {
    /// Where the resolver listens.
    pub address: SocketAddr,
    /// The resolver's host name.
    pub host: Name,
}

impl PushRequest {
    /// A request for a push to the resolver `host` at `address`.
    pub fn new(address: SocketAddr, host: Name) -> Self {
        Self { address, host }
    }

    /// Reads the option's data.
    pub fn parse(data: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::versioned(data)?;
        let port = reader.u16()?;
        let address = match reader.u8()? {
            4 => IpAddr::from(reader.array::<4>()?),
            16 => IpAddr::from(reader.array::<16>()?),
            _ => return Err(Error::Malformed("address")),
        };
        let host = reader.name()?;
        reader.finish()?;
        Ok(Self::new((address, port).into(), host))
    }

    /// The option's data.
    pub fn to_vec(&self) -> Vec<u8> {
        let address = match self.address.ip() {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        let port = self.address.port().to_be_bytes();
        let (length, host) = ([address.len() as u8], wire_name(&self.host));
        [&[VERSION][..], &port, &length, &address, &host].concat()
    }
}

/// Tells a client that the name was pushed already: it must prove its miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Challenge {
    /// Random bytes that the proof repeats.
    pub nonce: [u8; 16],
}

impl Challenge {
    /// A challenge with the given random bytes.
    pub fn new(nonce: [u8; 16]) -> Self {
        Self { nonce }
    }

    /// Reads the option's data.
    pub fn parse(data: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::versioned(data)?;
        let nonce = reader.array()?;
        reader.finish()?;
        Ok(Self { nonce })
    }

    /// The option's data.
    pub fn to_vec(&self) -> Vec<u8> {
        [&[VERSION][..], &self.nonce].concat()
    }
}

/// Answers a [`Challenge`] with the signed slot that the client's query returned.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissProof {
    /// The challenge that it answers.
    pub challenge: Challenge,
    /// The slot, for [`Acknowledgement::judge`](crate::Acknowledgement::judge).
    pub slot: Vec<u8>,
}

impl MissProof {
    /// A proof for `challenge`.
    pub fn new(challenge: Challenge, slot: Vec<u8>) -> Self {
        Self { challenge, slot }
    }

    /// Reads the option's data.
    pub fn parse(data: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::versioned(data)?;
        let challenge = Challenge::new(reader.array()?);
        Ok(Self::new(challenge, reader.rest().to_vec()))
    }

    /// The option's data.
    pub fn to_vec(&self) -> Vec<u8> {
        [&[VERSION][..], &self.challenge.nonce, &self.slot].concat()
    }
}

impl std::fmt::Debug for MissProof {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "MissProof({} bytes)", self.slot.len())
    }
}
