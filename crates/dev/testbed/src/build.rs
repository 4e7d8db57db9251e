//! Builds the programs that a test or an example runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};

/// The programs that users run.
pub const PROGRAMS: [&str; 6] = [
    "pdns-attested",
    "pdns-auth",
    "pdns-oblivious",
    "pdns-proxy",
    "pdns-server",
    "pdns-zone",
];

static FOLDER: OnceLock<Result<PathBuf, String>> = OnceLock::new();

/// The path of one of the workspace's programs, built in the running test's or example's profile.
pub fn binary(name: &str) -> Result<PathBuf> {
    Ok(built(&PROGRAMS, &["--quiet", "--workspace"])?.join(name))
}

/// For an example, before it runs any program: builds only these, and shows the progress.
pub fn build(programs: &[&str]) -> Result<()> {
    built(programs, &[]).map(drop)
}

/// For a benchmark: whether `cargo bench` was asked for the one of that name. If so, it builds.
pub fn start_bench(name: &str, programs: &[&str]) -> Result<bool> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let mut filters = arguments.iter().filter(|it| !it.starts_with('-'));
    if !arguments.contains(&"--bench".into()) || !filters.all(|it| name.contains(it.as_str())) {
        return Ok(false);
    }
    build(programs).map(|()| true)
}

/// For a test, before it runs any program: its `pdns-server` has the feature `gpu`.
pub fn build_with_gpu() -> Result<()> {
    built(
        &PROGRAMS,
        &["--quiet", "--workspace", "--features=pdns-server/gpu"],
    )
    .map(drop)
}

fn built(programs: &[&str], flags: &[&str]) -> Result<&'static PathBuf> {
    let folder = FOLDER.get_or_init(|| cargo(programs, flags).map_err(|it| format!("{it:#}")));
    folder.as_ref().map_err(|error| anyhow!("{error}"))
}

fn cargo(programs: &[&str], flags: &[&str]) -> Result<PathBuf> {
    // This process is TARGET/PROFILE/{deps,examples}/NAME.
    let own = std::env::current_exe()?;
    let folder = own.ancestors().nth(2).context("this is not run by cargo")?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.."));
    // With an example among the targets, the libraries get the same features as for this process,
    // and so are not built a second time.
    cargo.args(["build", "--example", "demo"]).args(flags);
    cargo.args(programs.iter().flat_map(|program| ["--bin", program]));
    cargo.arg("--target-dir").arg(folder.join(".."));
    if let Some(profile) = folder.file_name().filter(|&profile| profile != "debug") {
        cargo.arg("--profile").arg(profile);
    }
    // Build scripts watch the variables that cargo sets for a test, and would all run again.
    for (variable, _) in std::env::vars_os() {
        let name = variable.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(variable);
        }
    }
    ensure!(
        cargo.status().context("cannot run cargo")?.success(),
        "the programs do not build"
    );
    Ok(folder.to_owned())
}
