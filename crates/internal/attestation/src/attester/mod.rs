//! Asking this machine's chip for evidence. All of it blocks.

mod tpm;
mod tsm;

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use self::tpm::Tpm;
#[cfg(fuzzing)]
pub(crate) use self::tpm::fuzz_tpm_replies;
use self::tsm::Tsm;
use crate::chip::tpm::Pcrs;
use crate::codec::sha256;
use crate::evidence::{
    Evidence, Identity, MAX_COLLATERAL_BYTES, MAX_CONNECTIONS, MAX_REPORT_BYTES,
};
use crate::platform::Kind;

/// Programs may share it: a report that another's request has overtaken is asked for again.
const TSM_ENTRY: &str = "/sys/kernel/config/tsm/report/pdns";

/// Where evidence comes from, written `tpm:PATH`, `tsm` or `tsm:DIR`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A TPM's device, or a Unix socket that leads to one.
    Tpm(PathBuf),
    /// An entry of the kernel's configfs-tsm, in an SEV-SNP or TDX guest. It is created if absent.
    Tsm(PathBuf),
}

impl FromStr for Source {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, path) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        match (kind.to_ascii_lowercase().as_str(), path) {
            ("tsm", "") => Ok(Self::Tsm(TSM_ENTRY.into())),
            ("tsm", path) => Ok(Self::Tsm(path.into())),
            ("tpm", path) if !path.is_empty() => Ok(Self::Tpm(path.into())),
            _ => Err("write tpm:PATH, such as tpm:/dev/tpmrm0, or tsm in a confidential VM"),
        }
    }
}

/// Makes evidence.
#[derive(Debug)]
pub struct Attester(Chip);

#[derive(Debug)]
enum Chip {
    Tpm(Tpm),
    Tsm(Tsm),
}

impl Attester {
    /// A TPM quotes `pcrs`. A confidential VM adds the `collateral` file to what its host supplies.
    pub fn new(source: Source, pcrs: Pcrs, collateral: Option<PathBuf>) -> Self {
        Self(match source {
            Source::Tpm(path) => Chip::Tpm(Tpm::new(path, pcrs)),
            Source::Tsm(entry) => Chip::Tsm(Tsm { entry, collateral }),
        })
    }

    /// One report over `identity` and the connections with these channel bindings. With none, it is
    /// for a certificate, and comes with the collateral.
    pub fn attest(&mut self, identity: &Identity, bindings: &[[u8; 32]]) -> Result<Evidence> {
        ensure!(
            bindings.len() <= MAX_CONNECTIONS,
            "one report covers at most {MAX_CONNECTIONS} connections"
        );
        let connections = Vec::from_iter(bindings.iter().map(|binding| sha256(binding)));
        let digest = identity.covering(&connections);
        let (kind, report, collateral) = match &mut self.0 {
            Chip::Tpm(tpm) => (Kind::Tpm, tpm.quote(digest)?.to_bytes(), Vec::new()),
            Chip::Tsm(tsm) => {
                let entry = tsm.entry.display();
                let place = || format!("cannot get a report from {entry} (--attest)");
                let (kind, report) = tsm.report(digest).with_context(place)?;
                let collateral = bindings.is_empty().then(|| tsm.collateral(kind));
                (kind, report, collateral.transpose()?.unwrap_or_default())
            }
        };
        ensure!(
            report.len() <= MAX_REPORT_BYTES,
            "the chip's report is larger than the limit of 8 KiB"
        );
        ensure!(
            collateral.len() <= MAX_COLLATERAL_BYTES,
            "the collateral is larger than the limit of 32 KiB"
        );
        let claims = identity.claims.clone();
        Ok(Evidence {
            kind,
            claims,
            connections,
            report,
            collateral,
        })
    }
}
