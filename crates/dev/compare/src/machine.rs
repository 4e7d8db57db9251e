//! The hardware that a run's figures are from.

use std::fs::read_to_string;

use anyhow::Result;

use crate::host::number_after;

/// One sentence.
pub(crate) fn describe() -> Result<String> {
    let processors = read_to_string("/proc/cpuinfo")?;
    let model = processors
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    let vectors = [("avx512f", ", AVX-512"), ("avx2", ", AVX2")];
    let vectors = vectors.iter().find(|(flag, _)| processors.contains(flag));
    Ok(format!(
        "The latest run of `scripts/compare` had {} cores ({model}{}) and {:.0} GiB of memory.\n",
        std::thread::available_parallelism()?,
        vectors.map_or("", |(_, name)| name),
        number_after(&read_to_string("/proc/meminfo")?, "MemTotal:")? / f64::from(1 << 20)
    ))
}
