//! Which flags are keys of the file, and what their values are.

use clap::{Arg, Command};
use toml::Value;

/// What the help calls the values that are paths.
const PATH_VALUES: [&str; 4] = ["FILE", "FILE|URL", "DIR", "PATH"];
/// Flags that say what to do with the configuration, and so cannot be part of it.
const COMMAND_LINE_ONLY: [&str; 5] = ["config", "check-config", "completions", "help", "version"];

pub(super) fn key_of(flag: &Arg) -> Option<&str> {
    flag.get_long()
        .filter(|long| !COMMAND_LINE_ONLY.contains(long))
}

pub(super) fn takes_path(flag: &Arg) -> bool {
    PATH_VALUES.contains(&value_name(flag))
}

/// Such a flag is given `{ key = "value" }`, where the file may also have `[[flag]]`.
pub(super) fn takes_table(flag: &Arg) -> bool {
    value_name(flag) == "TABLE"
}

fn value_name(flag: &Arg) -> &str {
    let name = flag.get_value_names().and_then(<[_]>::first);
    name.map_or("", |name| name.as_str())
}

pub(super) fn flag_named<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    command
        .get_arguments()
        .find(|flag| key_of(flag) == Some(key))
}

pub(super) fn all_keys(command: &Command) -> Vec<&str> {
    let own = command.get_arguments().filter_map(key_of);
    own.chain(command.get_subcommands().flat_map(all_keys))
        .collect()
}

/// The texts in a table under those keys that, as flags, take a path.
pub(super) fn paths_in<'a>(
    table: &'a mut Value,
    command: &Command,
) -> impl Iterator<Item = &'a mut String> {
    let entries = table.as_table_mut().into_iter().flatten();
    entries
        .filter(|(key, _)| flag_named(command, key).is_some_and(takes_path))
        .flat_map(|(_, value)| match value {
            Value::Array(values) => values,
            value => std::slice::from_mut(value),
        })
        .filter_map(|value| match value {
            Value::String(text) => Some(text),
            _ => None,
        })
}
