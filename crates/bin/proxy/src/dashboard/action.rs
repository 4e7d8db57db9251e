//! What the forms ask for.

use anyhow::{Context, Error, Result, bail, ensure};
use pdns_daemon::{Source, values};
use pdns_lists::block::Purpose;

use super::away::Away;
use super::view::{Page, View};
use crate::rules::{Change, Edit, Role, Ruleset, whole_text};
use crate::secret::Secret;

/// Each use of a list: its word in a form, and its label.
pub(super) const PURPOSES: [(Purpose, &str, &str); 3] = [
    (Purpose::Block, "block", "Block its names"),
    (
        Purpose::BlockDomains,
        "block-domains",
        "Block its names, and all below",
    ),
    (Purpose::Allow, "allow", "Allow its names"),
];

pub(super) fn change(view: &View, rules: &Ruleset, can_be_away: bool) -> Result<Change> {
    let text = |key| view.entry(key).to_owned();
    let (name, device) = (text("name"), text("device"));
    let on = Some(device.clone()).filter(|it| !it.is_empty());
    let addresses = view.entry("addresses").split([' ', ',', ';']);
    let addresses = Vec::from_iter(addresses.filter(|it| !it.is_empty()).map(String::from));
    let rule = |role| Edit::SetRule {
        name: name.clone(),
        role,
        device: on.clone(),
    };
    let no_rule = |role| Edit::RemoveRule {
        name: name.clone(),
        role,
        device: on.clone(),
    };
    let listed = || {
        let found = rules
            .listings()
            .into_iter()
            .find(|it| it.id() == view.entry("list"));
        let gone = "that list has been removed";
        found.map(|it| whole_text(&it.key.0)).context(gone)
    };
    let list = |source| {
        let purpose = PURPOSES.iter().find(|it| it.1 == view.entry("as"));
        let purpose = purpose.map_or(Purpose::Block, |it| it.0);
        Edit::AddList {
            source,
            purpose,
            device: on.clone(),
        }
    };
    Ok(Change::Edit(match view.entry("do") {
        "pause" => {
            let time = values::duration(view.entry("for")).map_err(Error::msg)?;
            return Ok(Change::Pause(Some(time)));
        }
        "resume" => return Ok(Change::Pause(None)),
        "allow" => rule(Role::Allow),
        "block" => rule(Role::Block),
        "remove-allow" => no_rule(Role::Allow),
        "remove-block" => no_rule(Role::Block),
        "add-list" => list(url(view.entry("url"))?),
        "use-list" => list(listed()?),
        "remove-list" => Edit::RemoveList {
            source: listed()?,
            device: on,
        },
        action @ ("pause-list" | "resume-list") => Edit::PauseList {
            source: listed()?,
            is_paused: action == "pause-list",
        },
        "add-device" => Edit::AddDevice { name, addresses },
        "change-device" => Edit::ChangeDevice {
            device,
            name: Some(name),
            addresses: Some(addresses),
        },
        "remove-device" => Edit::RemoveDevice { device },
        "grant" => {
            ensure!(can_be_away, Away::IS_OFF);
            let secret = Some(Secret::random()?);
            Edit::SetAway { device, secret }
        }
        "withdraw" => Edit::SetAway {
            device,
            secret: None,
        },
        _ => bail!("that can no longer be done from this page"),
    }))
}

/// Where the user goes on after an action.
pub(super) fn way_back(view: &View) -> String {
    let earlier = View::at(view.field("back")).map(|it| it.link());
    match (view.entry("do"), view.page) {
        ("add-device" | "change-device", _) => {
            Page::Device.link([("name", view.entry("name").trim())])
        }
        (_, Page::Site) => earlier.unwrap_or_else(|| Page::Rules.link([])),
        _ => view.link(),
    }
}

/// A file can be added only by a command, since the token gives no right to the machine's files.
fn url(text: &str) -> Result<String> {
    match text.trim().parse() {
        Ok(source @ Source::Url(_)) => Ok(whole_text(&source)),
        _ => bail!("write the whole address of the list, beginning with https://"),
    }
}
