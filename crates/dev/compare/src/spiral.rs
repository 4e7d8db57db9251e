//! Our PIR engine beside stock spiral-rs, which `stock-spiral` times.

use std::path::Path;

use anyhow::{Context, Result};

use crate::answer::bench;
use crate::host::shell;
use crate::report::{Report, Table, progress};

/// Where `scripts/compare` builds it, from the project's root.
const PROGRAM: &str = "target/native/release/stock-spiral";

pub(crate) fn run(bin: &Path, report: &Report) -> Result<()> {
    let mut table = Table::new(
        "cache | stock spiral-rs, ms | our speed over it, for one query | with eight waiting",
    );
    for &mib in progress("cache sizes in spiral-rs", &[64, 512]) {
        let stock = shell(Path::new("."), &format!("{PROGRAM} {mib}"))?;
        let stock: f64 = stock.parse().context(stock)?;
        let (alone, batched) = (bench(bin, mib, "")?, bench(bin, mib, "--batch 8")?);
        table.row(format!(
            "{mib} MiB | {stock:.0} | {:.0}× | {:.0}×",
            stock / alone.answer_ms,
            stock * batched.queries_per_second / 1000.0
        ));
    }
    report.table("spiral", &table)
}
