//! A change of the machine, as steps that can be shown before they are taken.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use pdns_daemon::os::Access;
use serde::{Deserialize, Serialize};

/// What the proxy's service is made of.
pub(crate) struct Service {
    /// The executable, as it now lies.
    pub(crate) program: PathBuf,
    /// The path of the configuration, and its text.
    pub(crate) configuration: (PathBuf, String),
    /// The path of the token's file, and its text.
    pub(crate) token: Option<(PathBuf, String)>,
}

/// One step of a plan. Steps are undone in the opposite order. A file's text is never shown, since it
/// may be a token.
#[derive(Clone, PartialEq, Eq, derive_more::Display)]
pub(crate) enum Step {
    /// Replaces a file. What was there comes back.
    #[display("write {}", _0.display())]
    Write(PathBuf, String, Access),
    /// The same, with a copy of the program at the second path.
    #[display("copy this program to {}", _0.display())]
    Install(PathBuf, PathBuf),
    /// Runs a command.
    #[display("run {_0}")]
    Run(Invocation),
    /// Remembers a command for the way back. It stands before what it reverses, which may
    /// therefore never have happened.
    #[display("remember for --undo: {_0}")]
    OnUndo(Invocation),
    /// Waits until the service resolves names.
    #[display("check that the service resolves names")]
    AwaitService,
    /// Waits until the system's lookups reach the service.
    #[display("check that the system asks the service")]
    AwaitSystem,
}

/// A program and its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Invocation {
    words: Vec<String>,
    /// Whether it fails merely because there is nothing to do.
    may_fail: bool,
}

impl Service {
    /// The steps that put the files in place, with the program at `program`.
    pub(super) fn files(self, program: &Path) -> Vec<Step> {
        let install =
            (self.program != program).then(|| Step::Install(program.into(), self.program));
        let write = |(path, text), access| Step::Write(path, text, access);
        let token = self.token.map(|token| write(token, Access::Private));
        let configuration = write(self.configuration, Access::Public);
        Vec::from_iter(install.into_iter().chain(token).chain([configuration]))
    }
}

impl Invocation {
    pub(super) fn new<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            words: words.into_iter().map(String::from).collect(),
            may_fail: false,
        }
    }

    pub(super) fn may_fail(mut self) -> Self {
        self.may_fail = true;
        self
    }

    /// Runs it for its effect.
    pub(crate) fn perform(&self) -> Result<()> {
        match self.run() {
            Err(error) if !self.may_fail => Err(error),
            _ => Ok(()),
        }
    }

    /// Runs it, and returns what it printed.
    pub(super) fn run(&self) -> Result<String> {
        let (program, arguments) = self.words.split_first().context("a command is empty")?;
        let output = Command::new(program)
            .args(arguments)
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run {program}"))?;
        let said = String::from_utf8_lossy(&output.stdout);
        let complaint = String::from_utf8_lossy(&output.stderr);
        let (status, words) = (output.status, [said.trim(), complaint.trim()].concat());
        ensure!(status.success(), "`{self}` ended with {status}: {words}");
        Ok(said.into())
    }
}

impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |word: &String| match word.contains(|it: char| !it.is_ascii_graphic()) {
            true => format!("{word:?}"),
            false => word.clone(),
        };
        f.write_str(&Vec::from_iter(self.words.iter().map(quote)).join(" "))
    }
}

#[cfg(test)]
impl Service {
    pub(super) fn example() -> Self {
        Self {
            program: "/downloads/pdns-proxy".into(),
            configuration: ("/etc/pir-dns/pdns-proxy.toml".into(), String::new()),
            token: Some(("/etc/pir-dns/pdns-proxy.token".into(), "secret".into())),
        }
    }
}

/// The steps that follow the check of the service, as they are shown.
#[cfg(test)]
pub(super) fn pointing(plan: &[Step]) -> Vec<String> {
    let after = plan.iter().skip_while(|&step| *step != Step::AwaitService);
    after.skip(1).map(Step::to_string).collect()
}
