//! Each kind of report, verified.

pub(crate) mod snp;
mod tdx;
pub(crate) mod tpm;

use std::time::SystemTime;

use crate::error::Error;
use crate::platform::{Kind, Platform};

/// The makers' roots that reports must lead to. The default is AMD's and Intel's own.
#[derive(Clone, Debug, Default)]
pub struct Vendors {
    stand_in: Option<Vec<u8>>,
}

impl Vendors {
    /// Believes one self-signed certificate, in DER, in place of both makers. It is for tests.
    pub fn stand_in(root: Vec<u8>) -> Self {
        let stand_in = Some(root);
        Self { stand_in }
    }

    /// What `report` says, if it is genuine at `now` and comes from no debug VM.
    ///
    /// The collateral is AMD's certificates as PEM, or Intel's statements as JSON. A TPM has none:
    /// its quote is only as good as the key that a policy pins.
    pub fn verify(
        &self,
        kind: Kind,
        report: &[u8],
        collateral: &[u8],
        now: SystemTime,
    ) -> Result<Platform, Error> {
        let now = now
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        let root = self.stand_in.as_deref();
        match kind {
            Kind::Tpm => tpm::TpmQuote::parse(report)?.verify(),
            Kind::Snp => snp::verify(report, collateral, root, now),
            Kind::Tdx => tdx::verify(report, collateral, root, now),
        }
    }
}
