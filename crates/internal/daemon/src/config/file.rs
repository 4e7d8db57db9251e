//! The configuration file: its settings, each of which knows its line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Command, Error};
use toml::{Spanned, Value};

use super::keys::{may_take_table, paths_in, takes_path};
use crate::text;

/// The most that a `--config` file may have: a thousand times a commented one.
pub const MAX_CONFIG_BYTES: u64 = 8 << 20;
/// Enough for ten thousand forwarded suffixes.
pub(super) const MAX_CONFIG_MARKS: usize = 200_000;

pub(super) struct Setting<'a> {
    file: &'a Path,
    line: usize,
    pub(super) key: String,
    value: Value,
}

/// The settings in the file's order.
pub(super) fn read(path: &Path) -> Result<Vec<Setting<'_>>, Error> {
    let text = text::read(path, MAX_CONFIG_BYTES).map_err(|error| mistake(format!("{error:#}")))?;
    // The parser takes up to a kilobyte for each of these.
    if text.matches([',', '=', '[', '.']).count() > MAX_CONFIG_MARKS {
        return Err(mistake(format!(
            "{}: it has more than the limit of {MAX_CONFIG_MARKS} commas, dots, brackets and equals signs; is it a configuration?",
            path.display()
        )));
    }
    let line_ends = Vec::from_iter(text.match_indices('\n').map(|(offset, _)| offset));
    let line = |offset: usize| 1 + line_ends.partition_point(|&end| end < offset);
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(|error| {
        let line = line(error.span().map_or(0, |span| span.start));
        let (path, problem) = (path.display(), error.message());
        mistake(format!("{path}, line {line}: {problem}"))
    })?;
    let setting = |(key, value): (Spanned<String>, _)| Setting {
        file: path,
        line: line(key.span().start),
        key: key.into_inner(),
        value,
    };
    let mut settings = Vec::from_iter(table.into_iter().map(setting));
    settings.sort_by_key(|setting| setting.line);
    Ok(settings)
}

impl Setting<'_> {
    pub(super) fn to_arguments(&self, flag: &Arg, root: &Command) -> Result<Vec<OsString>, Error> {
        let values = match &self.value {
            Value::Array(values) if matches!(flag.get_action(), ArgAction::Append) => &values[..],
            Value::Array(_) => return Err(self.mistake("takes one value, not a list")),
            value => std::slice::from_ref(value),
        };
        let mut arguments = Vec::new();
        for value in values {
            let mut argument = OsString::from(format!("--{}", self.key));
            match (value, flag.get_action().takes_values()) {
                (Value::Boolean(false), false) => continue,
                (Value::Boolean(true), false) => {}
                (_, false) => return Err(self.mistake("takes true or false")),
                (_, true) => argument.extend(["=".into(), self.to_text(value, flag, root)?]),
            }
            arguments.push(argument);
        }
        Ok(arguments)
    }

    fn to_text(&self, value: &Value, flag: &Arg, root: &Command) -> Result<OsString, Error> {
        Ok(match value {
            Value::String(text) if takes_path(flag) => self.find(text).into(),
            Value::String(text) => text.into(),
            Value::Table(_) if may_take_table(flag) => {
                let mut table = value.clone();
                for path in paths_in(&mut table, flag, root) {
                    *path = self.find(path).to_string_lossy().into();
                }
                table.to_string().into()
            }
            Value::Float(number) => number.to_string().into(),
            Value::Integer(_) | Value::Boolean(_) => value.to_string().into(),
            _ => return Err(self.mistake("takes a string or a number")),
        })
    }

    /// A relative path that leads nowhere from the working folder may lead on from the file's.
    fn find(&self, text: &str) -> PathBuf {
        let beside = self.file.with_file_name("").join(text);
        match !text.is_empty() && !Path::new(text).exists() && beside.exists() {
            true => beside,
            false => text.into(),
        }
    }

    fn place(&self) -> String {
        format!("{}, line {}", self.file.display(), self.line)
    }

    pub(super) fn unknown(&self, keys: &[&str]) -> Error {
        let respelled = self.key.to_ascii_lowercase().replace('_', "-");
        match keys.contains(&respelled.as_str()) {
            true => self.mistake(&format!("is spelled {respelled:?}")),
            false => self.mistake("is not a setting; --help lists them"),
        }
    }

    fn mistake(&self, problem: &str) -> Error {
        mistake(format!("{}: {:?} {problem}", self.place(), self.key))
    }
}

/// Points an error about a flag to the line that the flag came from.
pub(super) fn blame(error: Error, used: &[Setting<'_>]) -> Error {
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    let flag = flag.unwrap_or_default();
    let key = flag.trim_start_matches('-').split(' ').next();
    let Some(setting) = used.iter().find(|it| Some(it.key.as_str()) == key) else {
        return error;
    };
    let text = error.to_string();
    let problem = text.trim_start_matches("error: ").trim_end();
    mistake(format!("{}: {problem}", setting.place()))
}

pub(super) fn mistake(message: String) -> Error {
    Error::raw(ErrorKind::ValueValidation, message + "\n")
}
