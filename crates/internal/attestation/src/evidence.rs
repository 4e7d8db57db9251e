//! A chip's report over a key, its holder's claims and some connections. The format serves twice:
//! in a certificate, with no connections, and after each handshake.

use std::time::SystemTime;

use pdns_wire::Error as Flaw;

use crate::chip::Vendors;
use crate::claims::Claims;
use crate::codec::{field, hex, read, read_field, read_hashes, sha256};
use crate::error::Error;
use crate::key::PublicKey;
use crate::platform::{Kind, Platform};

const VERSION: u8 = 1;
const LABEL: &[u8] = b"PDNS evidence 1\0";
/// A TDX quote with its chain has about 5 KiB.
pub(crate) const MAX_REPORT_BYTES: usize = 8 << 10;
/// Twice Intel's usual. With the other limits, a handshake and its evidence fit an ODoH relay's tunnel.
pub(crate) const MAX_COLLATERAL_BYTES: usize = 32 << 10;
/// In one report.
pub(crate) const MAX_CONNECTIONS: usize = 256;

/// A key that exists only in one program's memory, and what that program says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The key.
    pub key: PublicKey,
    /// The claims.
    pub claims: Claims,
}

impl Identity {
    pub(crate) fn digest(&self) -> [u8; 32] {
        self.covering(&[])
    }

    /// What the chip signs. It has 32 bytes because some TPMs take no more.
    pub(crate) fn covering(&self, connections: &[[u8; 32]]) -> [u8; 32] {
        let claims = field(&self.claims.to_bytes());
        let (key, connections) = (self.key.as_bytes(), connections.as_flattened());
        sha256(&[LABEL, key, &claims, connections].concat())
    }
}

/// What verified evidence shows. Whether that is good enough is for a policy to say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Testimony {
    /// Who speaks.
    pub identity: Identity,
    /// On which machine and software.
    pub platform: Platform,
}

/// Evidence, unverified.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Evidence {
    /// The kind of chip.
    pub kind: Kind,
    /// What the server says of itself.
    pub claims: Claims,
    /// The hashes of the channel bindings that it covers.
    pub connections: Vec<[u8; 32]>,
    /// What the chip signed.
    pub report: Vec<u8>,
    /// What the chip's maker signed. After a handshake it is empty, and the certificate's applies.
    pub collateral: Vec<u8>,
}

impl Evidence {
    /// Reads it.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        read(bytes, "the evidence", |reader| {
            let (version, kind) = (reader.u8()?, reader.u8()?);
            let kind = Kind::from_number(kind).filter(|_| version == VERSION);
            Ok(Self {
                kind: kind.ok_or(Flaw::Version(version.into()))?,
                claims: Claims::parse(read_field(reader)?).ok_or(Flaw::Malformed("claims"))?,
                connections: read_hashes(reader)?,
                report: read_field(reader)?.into(),
                collateral: read_field(reader)?.into(),
            })
        })
    }

    /// Writes it.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (claims, connections) = (self.claims.to_bytes(), self.connections.as_flattened());
        let fields = [&claims, connections, &self.report, &self.collateral];
        [vec![VERSION, self.kind as u8], fields.map(field).concat()].concat()
    }

    /// What it shows, if it is genuine at `now`, and was made for `key` and for the connection with
    /// this channel binding. Without one, it may be of any age.
    pub fn verify(
        &self,
        key: PublicKey,
        binding: Option<&[u8; 32]>,
        vendors: &Vendors,
        now: SystemTime,
    ) -> Result<Testimony, Error> {
        let platform = vendors.verify(self.kind, &self.report, &self.collateral, now)?;
        let claims = self.claims.clone();
        let identity = Identity { key, claims };
        let digest = identity.covering(&self.connections);
        if platform.data != hex(&report_data(self.kind, digest)) {
            return Err(Error::OtherKey);
        }
        if binding.is_some_and(|binding| !self.connections.contains(&sha256(binding))) {
            return Err(Error::OtherConnection);
        }
        Ok(Testimony { identity, platform })
    }
}

/// `digest` in the size that this kind of chip signs.
pub(crate) fn report_data(kind: Kind, digest: [u8; 32]) -> Vec<u8> {
    match kind {
        Kind::Tpm => digest.into(),
        Kind::Snp | Kind::Tdx => [digest, [0; 32]].concat(),
    }
}
