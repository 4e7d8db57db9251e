//! Takes the steps that make the proxy the machine's resolver, or takes them back.
//!
//! The machine is pointed at the service only once that works, and away from it before it stops.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use pdns_daemon::os::Access;
use tokio::time::{Instant, sleep};

use super::journal::Journal;
use crate::commands::args::PROGRAM;
use crate::commands::control::{Request, ask_at};
use crate::commands::examine::Examination;
use crate::commands::output::print;
use crate::commands::probe;
use crate::machine::{self, Step};
use crate::observe::Status;

/// For a key to go up a slow link.
const SERVICE_PATIENCE: Duration = Duration::from_secs(60);
/// For the system's resolver to read its settings.
const SYSTEM_PATIENCE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) async fn install(plan: &[Step], is_dry_run: bool) -> Result<()> {
    if is_dry_run {
        return would(plan);
    }
    let mut journal = Journal::open(&machine::setup_state())?;
    let (noted, earlier) = (journal.pending().count(), earlier_files(plan, &journal));
    for (place, step) in plan.iter().enumerate() {
        print(format_args!("{step}\n"))?;
        let Err(error) = take(step, &mut journal).await else {
            continue;
        };
        let and_then = || format!("{error:#}; and then");
        if noted == 0 {
            print("That failed, so every step is taken back.\n")?;
            unwind(journal).with_context(and_then)?;
            return Err(error.context("the machine is as it was before the set-up"));
        }
        print("That failed, so the earlier set-up is put back.\n")?;
        let steps = plan.iter().zip(&earlier);
        // Before the failure, or needed to start the service again.
        let service = plan.iter().position(|it| *it == Step::AwaitService);
        let steps = steps.take(1 + service.unwrap_or(0).max(place));
        put_back(steps, noted, &mut journal).with_context(and_then)?;
        return Err(error.context("the earlier set-up is in force again"));
    }
    print(format_args!(
        "This machine now looks names up through PDNS. `{PROGRAM} status` shows how it goes, and `{PROGRAM} setup --undo` goes back; run both as this one was run.\n"
    ))
}

/// For each step, what it would overwrite of an earlier set-up.
fn earlier_files(plan: &[Step], journal: &Journal) -> Vec<Option<Vec<u8>>> {
    let earlier = |step: &Step| match step {
        Step::Write(path, ..) | Step::Install(path, _) => {
            journal.written(path).and_then(|_| std::fs::read(path).ok())
        }
        _ => None,
    };
    plan.iter().map(earlier).collect()
}

/// Undoes what is new since the first `noted` entries, and takes the steps again with the earlier
/// files.
fn put_back<'a>(
    steps: impl Iterator<Item = (&'a Step, &'a Option<Vec<u8>>)>,
    noted: usize,
    journal: &mut Journal,
) -> Result<()> {
    journal.unwind_to(noted, tell)?;
    for step in steps {
        match step {
            (Step::Write(path, _, access), Some(bytes)) => journal.write(path, bytes, *access)?,
            (Step::Install(path, _), Some(bytes)) => journal.write(path, bytes, Access::Program)?,
            (Step::Run(command), _) => command.perform()?,
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn undo(is_dry_run: bool) -> Result<()> {
    if !machine::setup_state().exists() {
        return print("There is no set-up to undo.\n");
    }
    let journal = Journal::open(&machine::setup_state())?;
    if is_dry_run {
        return would(journal.pending());
    }
    unwind(journal)?;
    print("The machine is as it was before the set-up.\n")
}

fn would(steps: impl IntoIterator<Item = impl Display>) -> Result<()> {
    let say = |step| print(format_args!("would {step}\n"));
    steps.into_iter().try_for_each(say)
}

fn unwind(journal: Journal) -> Result<()> {
    journal.unwind(tell).with_context(|| {
        format!("cannot go back; mend the cause, and run `{PROGRAM} setup --undo` again")
    })
}

/// A closed terminal must not end the way back halfway.
fn tell(line: &dyn Display) {
    drop(print(format_args!("{line}\n")));
}

async fn take(step: &Step, journal: &mut Journal) -> Result<()> {
    let state = machine::service_state(PROGRAM);
    match step {
        Step::Write(path, text, access) => journal.write(path, text.as_bytes(), *access),
        Step::Install(path, program) => {
            let bytes = std::fs::read(program).with_context(|| format!("cannot read {}", program.display()))?;
            journal.write(path, &bytes, Access::Program)
        }
        Step::Run(command) => command.perform(),
        Step::OnUndo(command) => journal.remember(command),
        Step::AwaitService => await_service(&state).await,
        Step::AwaitSystem => {
            patiently(SYSTEM_PATIENCE, async || {
                let is_asked = probe::system_asks(&state).await?;
                ensure!(is_asked, "the system's lookups do not reach the service; a VPN or another resolver may be taking them");
                Ok(())
            })
            .await
        }
    }
}

async fn await_service(state: &Path) -> Result<()> {
    let is_well = async || {
        let status: Status = ask_at(state, Request::Status).await?;
        // A list's host may be slow or down, and names resolve without it.
        let remote = status.lists.iter().filter(|it| it.source.contains("://"));
        let is_list = |problem: &String| remote.clone().any(|it| problem.contains(&it.source));
        let problems = Vec::from_iter(status.problems.iter().filter(|it| !is_list(it)).cloned());
        ensure!(problems.is_empty(), "{}", problems.join("; "));
        Ok(())
    };
    let waited = patiently(SERVICE_PATIENCE, is_well).await;
    waited.context("the service does not work; it cannot read files in a home folder, and needs port 53 to be free")?;
    let examination: Examination = ask_at(state, Request::Examine).await?;
    for (topic, finding) in examination.findings {
        finding.map_err(|problem| anyhow!("names would fail: {topic}: {problem}"))?;
    }
    Ok(())
}

async fn patiently(patience: Duration, attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
    let deadline = Instant::now() + patience;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => sleep(POLL_INTERVAL).await,
            outcome => return outcome,
        }
    }
}
