//! A power cut. A kill alone leaves what was written in the kernel's cache, so `strace` notes each
//! write and sync, and what was written to a file after its last sync is then taken off its end.

use std::collections::HashMap;
use std::fs::{self, File};

use anyhow::{Result, ensure};
use pdns_testbed::{Founding, Replicas, eventually};

pub(crate) fn traced(founding: Founding) -> Result<Founding> {
    let folder = founding.replicas().path("traces");
    fs::create_dir(&folder)?;
    // A trace gets its last name once the replica and its CometBFT have both ended.
    let output = format!("--output=|cd {folder:?} && cat >$$ && mv $$ $$.whole");
    let calls = "--trace=write,fsync,fdatasync,/rename";
    Ok(founding.under(&["strace", "-Dfqqzys0", "--seccomp-bpf", calls, &output]))
}

pub(crate) async fn cut(replicas: &mut Replicas) -> Result<()> {
    replicas.members.iter_mut().for_each(|member| member.kill());
    let traces = eventually("the traces are whole", async || {
        let files = replicas.path("traces").read_dir().ok()?.flatten();
        let whole = files
            .map(|it| it.path())
            .filter(|it| it.extension().is_some());
        Some(Vec::from_iter(whole)).filter(|it| it.len() == replicas.members.len())
    });
    for trace in traces.await? {
        let trace = fs::read_to_string(trace)?;
        ensure!(trace.contains("blockstore.db"), "CometBFT was not traced");
        for (path, bytes) in unsynced(&trace) {
            if path.contains("/state/")
                && let Ok(file) = File::options().write(true).open(path)
            {
                file.set_len(file.metadata()?.len().saturating_sub(bytes))?;
            }
        }
    }
    Ok(())
}

/// From lines like `7 write(3</a>, ""..., 5) = 5` and `7 rename("/a", "/b") = 0`. CometBFT renames by
/// relative paths, which this does not follow; it opens those files with `O_SYNC`.
fn unsynced(trace: &str) -> HashMap<&str, u64> {
    let mut files = HashMap::new();
    for line in trace.lines() {
        let file = line.split(['<', '>']).nth(1).unwrap_or_default();
        let result = line.rsplit(' ').next().and_then(|it| it.parse().ok());
        match Vec::from_iter(line.split('"'))[..] {
            [call, ..] if call.contains(" write(") => {
                *files.entry(file).or_default() += result.unwrap_or(0)
            }
            [call] if call.contains("sync(") => drop(files.remove(file)),
            [call, from, _, to, _] if call.contains(" rename") => {
                let bytes = files.remove(from).unwrap_or(0);
                files.insert(to, bytes);
            }
            _ => {}
        }
    }
    files
}
