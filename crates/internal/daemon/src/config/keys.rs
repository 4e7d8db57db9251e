//! Which flags are keys of the file, and what their values are.

use std::any::TypeId;
use std::path::PathBuf;

use clap::{Arg, Command};
use toml::Value;

use crate::source::Source;

/// Flags that say what to do with the configuration, and so cannot be part of it.
const COMMAND_LINE_ONLY: [&str; 5] = ["config", "check-config", "completions", "help", "version"];

pub(super) fn key_of(flag: &Arg) -> Option<&str> {
    flag.get_long()
        .filter(|long| !COMMAND_LINE_ONLY.contains(long))
}

pub(super) fn takes_path(flag: &Arg) -> bool {
    parses_to::<PathBuf>(flag) || parses_to::<Source>(flag)
}

/// A table goes to the flag's parser as `{ key = "value" }`, which these would take for a text.
pub(super) fn may_take_table(flag: &Arg) -> bool {
    !takes_path(flag) && !parses_to::<String>(flag)
}

fn parses_to<T: 'static>(flag: &Arg) -> bool {
    flag.get_value_parser().type_id() == TypeId::of::<T>()
}

pub(super) fn flag_named<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|it| key_of(it) == Some(key))
}

pub(super) fn all_keys(command: &Command) -> Vec<&str> {
    let mut keys = Vec::from_iter(command.get_arguments().filter_map(key_of));
    keys.extend(command.get_subcommands().flat_map(all_keys));
    keys
}

/// The texts in a flag's `value` that are paths. In a table, a key takes what its flag would.
pub(super) fn paths_in<'a>(
    value: &'a mut Value,
    flag: &Arg,
    root: &Command,
) -> Vec<&'a mut String> {
    match value {
        Value::String(text) if takes_path(flag) && !text.contains("://") => vec![text],
        Value::Array(all) => Vec::from_iter(all.iter_mut().flat_map(|it| paths_in(it, flag, root))),
        Value::Table(table) => (table.iter_mut())
            .filter_map(|(key, value)| Some(paths_in(value, flag_named(root, key)?, root)))
            .flatten()
            .collect(),
        _ => Vec::new(),
    }
}
