//! Reports in a confidential VM, through Linux's configfs-tsm.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use pdns_daemon::text;

use crate::chip::snp::table_to_pem;
use crate::evidence::{MAX_COLLATERAL_BYTES, report_data};
use crate::platform::Kind;

/// More than the kernel gives in any file of an entry.
const MAX_BLOB_BYTES: u64 = 1 << 20;
const ATTEMPTS: usize = 3;

#[derive(Debug)]
pub(super) struct Tsm {
    pub(super) entry: PathBuf,
    /// Read each time, since Intel's lasts a month.
    pub(super) collateral: Option<PathBuf>,
}

impl Tsm {
    pub(super) fn report(&self, digest: [u8; 32]) -> Result<(Kind, Vec<u8>)> {
        if let Err(error) = fs::create_dir(&self.entry) {
            ensure!(
                error.kind() == ErrorKind::AlreadyExists,
                "{error}; it takes an SEV-SNP or TDX guest with Linux 6.7 or later, and root to create the folder"
            );
        }
        let kind = match text::read(&self.entry.join("provider"), MAX_BLOB_BYTES)?.trim() {
            "sev_guest" => Kind::Snp,
            "tdx_guest" => Kind::Tdx,
            other => bail!("its provider is {other:?}, which is neither SEV-SNP nor TDX"),
        };
        let data = report_data(kind, digest);
        for _ in 0..ATTEMPTS {
            // The kernel takes the bytes when the file is closed.
            fs::File::options()
                .write(true)
                .open(self.entry.join("inblob"))?
                .write_all(&data)?;
            let report = text::read_bytes(&self.entry.join("outblob"), MAX_BLOB_BYTES)?;
            if report.windows(data.len()).any(|window| window == data) {
                return Ok((kind, report));
            }
        }
        bail!("another program keeps using it; give this one its own, with tsm:DIR")
    }

    /// What goes with the latest report.
    pub(super) fn collateral(&self, kind: Kind) -> Result<Vec<u8>> {
        let read = |path: &PathBuf| {
            text::read(path, MAX_COLLATERAL_BYTES as u64).context("--attest-collateral")
        };
        let given = self.collateral.as_ref().map(read).transpose()?;
        let mut collateral = given.unwrap_or_default();
        let table = self.entry.join("auxblob");
        if kind == Kind::Snp && table.exists() {
            collateral = table_to_pem(&text::read_bytes(&table, MAX_BLOB_BYTES)?)? + &collateral;
        }
        ensure!(
            !collateral.is_empty(),
            "the host supplies nothing from the chip's maker; give --attest-collateral FILE"
        );
        Ok(collateral.into())
    }
}
