//! What the programs say of their own commands and flags.

use std::process::Command;

use anyhow::{Result, ensure};
use pdns_testbed::{PROGRAMS, binary};

use crate::page::Page;
use crate::shell::Call;

/// The subcommands that run until they are stopped, as a program with none does.
const SERVERS: [&str; 6] = ["gateway", "relay", "resolver", "run", "service", "target"];

pub(crate) fn help(program: &str, subcommands: &[&str]) -> Result<String> {
    let mut command = Command::new(binary(program)?);
    let output = command.args(subcommands).arg("--help").output()?;
    ensure!(output.status.success(), "{program} gives no help");
    Ok(String::from_utf8(output.stdout)?)
}

pub(crate) fn subcommands(help: &str) -> Vec<&str> {
    let section = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    Vec::from_iter(section.map_while(|line| line.split_whitespace().next()))
}

/// Its first subcommand, or nothing.
pub(crate) fn subcommand(call: &Call) -> Result<String> {
    let help = help(&call.program, &[])?;
    let (known, mut words) = (subcommands(&help), call.arguments.iter());
    let found = words.find(|word| known.contains(&word.as_str()));
    Ok(found.cloned().unwrap_or_default())
}

pub(crate) fn is_server(subcommand: &str) -> bool {
    subcommand.is_empty() || SERVERS.contains(&subcommand)
}

/// A command inside a sentence may lack values or hold placeholders, so no parser would take it.
fn check_mention(span: &str) -> Result<()> {
    let words = span.split(|it: char| it.is_whitespace() || "[]".contains(it));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty() && *word != "sudo"));
    for call in words.split(|word| *word == "|") {
        let [program, rest @ ..] = call else { continue };
        if !PROGRAMS.contains(program) || rest.is_empty() {
            continue;
        }
        let mut text = help(program, &[])?;
        for (index, word) in rest.iter().enumerate() {
            let known = subcommands(&text);
            if known.is_empty() || !word.starts_with(char::is_lowercase) {
                break;
            }
            ensure!(known.contains(word), "`{span}`: no command {word}");
            text = help(program, &rest[..=index])?;
        }
        for flag in rest.iter().filter(|word| word.starts_with("--")) {
            let flag = flag.split('=').next();
            let is_known = text.split_whitespace().any(|word| Some(word) == flag);
            ensure!(is_known, "`{span}`: no flag {}", flag.unwrap_or_default());
        }
    }
    Ok(())
}

#[test]
fn every_command_inside_a_sentence_has_only_real_subcommands_and_flags() -> Result<()> {
    let mut faults = Vec::new();
    for page in Page::current()? {
        let errors = page.spans().filter_map(|span| check_mention(span).err());
        faults.extend(errors.map(|error| format!("{}: {error}", page.path.display())));
    }
    assert_eq!(faults, [""; 0]);
    Ok(())
}

#[test]
fn a_made_up_subcommand_or_flag_inside_a_sentence_is_found() -> Result<()> {
    check_mention("sudo pdns-proxy forward add RULE [--config FILE]")?;
    for span in [
        "pdns-proxy forward undo",
        "sudo pdns-server invite --us NAME",
    ] {
        let error = check_mention(span).expect_err(span).to_string();
        assert!(error.contains("`: no "), "{error}");
    }
    Ok(())
}
