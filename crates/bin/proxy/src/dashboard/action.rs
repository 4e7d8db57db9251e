//! What the forms ask for.

use std::collections::HashMap;

use anyhow::{Error, Result, bail};
use pdns_daemon::values;
use pdns_dns::text::parse_name;
use url::form_urlencoded;

use crate::front::Front;
use crate::rules::Role;
use crate::text::rule_name;

/// Each action, and what the page says afterwards.
const DONE: [(&str, &str); 5] = [
    (
        "allow",
        "Allowed, with all names below it. Reload the site in ten seconds.",
    ),
    (
        "block",
        "Blocked, with all names below it. A device may remember the address for a while.",
    ),
    ("remove", "Your rule is removed."),
    (
        "pause",
        "Blocking is paused. Reload the site in ten seconds.",
    ),
    ("resume", "Blocking is on again."),
];

/// Does what a form says, and returns the action's name.
pub(super) fn perform(front: &Front, form: &[u8]) -> Result<String> {
    let fields: HashMap<_, _> = form_urlencoded::parse(form).collect();
    let field = |key| fields.get(key).map_or("", |value| value);
    // A name from the log may look like a URL, of a host that its sender has chosen.
    let name = || match field("exact") {
        "" => rule_name(field("name")).map_err(Error::msg),
        exact => Ok(parse_name(exact)?),
    };
    front.change_rules(|resolver| match (field("do"), &resolver.rules) {
        ("allow", rules) => rules.set_own(&name()?, Role::Allow),
        ("block", rules) => rules.set_own(&name()?, Role::Block),
        ("remove", rules) => rules.remove_own(&name()?, None),
        ("pause", rules) => rules.pause(Some(values::duration(field("for")).map_err(Error::msg)?)),
        ("resume", rules) => rules.pause(None),
        _ => bail!("there is no such action"),
    })?;
    Ok(field("do").into())
}

pub(super) fn confirmation(action: &str) -> Option<&'static str> {
    let done = DONE.iter().find(|(name, _)| *name == action);
    done.map(|&(_, text)| text)
}
