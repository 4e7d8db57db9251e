//! The user's own rules, and the names that never leave the machine.

mod devices;
mod forward;
mod hosts;
mod lists;
mod own;
mod rebinding;
mod relay;
mod remarks;
mod ruleset;
mod special;
mod words;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arc_swap::{ArcSwap, Guard};
use hickory_proto::rr::{Name, RecordType};
use parking_lot::Mutex;
use pdns_client::Stopwatch;
use pdns_daemon::StateDir;
use pdns_dns::message::alias_targets;
use pdns_lists::download::{Downloader, Source};

pub(crate) use self::devices::{Device, Devices};
pub(crate) use self::forward::{Forwards, is_outside, reaches};
use self::hosts::Hosts;
use self::lists::Copies;
pub(crate) use self::lists::{Choice, ListStatus, Role};
pub(crate) use self::own::OwnRules;
pub(crate) use self::ruleset::{Blocking, Profile, Ruleset};
pub(crate) use self::special::LOOP_PROBE_LABEL;
use crate::outcome::Outcome;
use crate::text::host_text;

/// A pause is easily forgotten.
const MAX_PAUSE: Duration = Duration::from_secs(7 * 86_400);

/// All that the configuration says of rules. Each part can change while the proxy runs.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) hosts: Vec<PathBuf>,
    pub(crate) lists: Choice,
    pub(crate) devices: Vec<Device>,
    pub(crate) forwards: Vec<(Name, SocketAddr)>,
    pub(crate) blocks_rebinding: bool,
}

/// What the rules make of a question.
pub(crate) enum Decision {
    Answer(Box<Outcome>),
    Forward(Vec<SocketAddr>),
}

pub(crate) struct Rules {
    pub(crate) forwards: Forwards,
    state: Option<StateDir>,
    current: ArcSwap<Ruleset>,
    /// Lookups never wait for it.
    editing: Mutex<()>,
}

impl Rules {
    pub(crate) fn new(
        settings: Settings,
        forwards: Forwards,
        state: Option<StateDir>,
    ) -> Result<Self> {
        let rules = Self {
            forwards,
            state,
            current: ArcSwap::default(),
            editing: Mutex::default(),
        };
        rules.load(settings).map(|()| rules)
    }

    pub(crate) fn current(&self) -> Guard<Arc<Ruleset>> {
        self.current.load()
    }

    /// `None` if the name is for the public DNS.
    pub(crate) fn decide(
        &self,
        name: &Name,
        kind: RecordType,
        blocking: Blocking,
    ) -> Option<Decision> {
        let answer = |outcome| Decision::Answer(Box::new(outcome));
        let answered =
            special::fixed(name, kind).or_else(|| self.current().answer(name, kind, blocking));
        (answered.map(answer))
            .or_else(|| self.forwards.servers(name).map(Decision::Forward))
            .or_else(|| special::unless_forwarded(name, kind).map(answer))
    }

    /// Whether the rules of any device keep `name` from the public DNS.
    pub(crate) fn claim(&self, name: &Name) -> bool {
        let claims = |profile| {
            self.decide(name, RecordType::NULL, Blocking::On(profile))
                .is_some()
        };
        self.current().profiles().any(claims)
    }

    /// The name that a hosts file makes `name` an alias of.
    pub(crate) fn alias_of(&self, name: &Name) -> Option<Name> {
        match self.decide(name, RecordType::CNAME, Blocking::OwnOnly)? {
            Decision::Answer(outcome) => alias_targets(outcome.verdict.records()?, name).pop(),
            Decision::Forward(_) => None,
        }
    }

    pub(crate) fn profile_of(&self, client: IpAddr) -> Profile {
        self.current().profile_of(client)
    }

    /// Takes these settings, and reads every file. After an error the old rules stand. A list that
    /// cannot be read is no error but a trouble, so that the house keeps its DNS.
    pub(crate) fn load(&self, settings: Settings) -> Result<()> {
        self.edit(|rules| {
            rules.hosts = Hosts::read(&settings.hosts)?.into();
            rules.devices = Devices::new(settings.devices)?.into();
            self.forwards.configure(&settings.forwards)?;
            let devices = rules.devices.all.iter().map(|device| &device.lists);
            let lists = devices.chain([&settings.lists]).flat_map(Choice::keys);
            rules.shelf = rules.shelf.stocked(lists, &self.copies());
            (rules.choice, rules.blocks_rebinding) = (settings.lists, settings.blocks_rebinding);
            if let Some(state) = &self.state {
                rules.own = rules.own.read_again(state).into();
            }
            Ok(())
        })
    }

    /// Downloads a list anew, and says whether a good one came. It blocks.
    pub(crate) fn download(&self, downloader: &Downloader, key: (Source, Role)) -> bool {
        let shelf = self.current().shelf.clone();
        let (earlier, room) = (shelf.get(&key), shelf.room_for(&key));
        let shelved = self
            .copies()
            .download(downloader, &key, earlier.clone(), room);
        let is_new = !shelved.has_rules_of(&earlier);
        let _ = self.edit(|rules| {
            rules.shelf.put(key, shelved);
            Ok(())
        });
        is_new
    }

    /// Makes the user's own rule for a name and all below it.
    pub(crate) fn set_own(&self, name: &Name, role: Role) -> Result<()> {
        self.edit_own(|own| own.set(name, Some(role)).map(drop))
    }

    /// Takes the user's own rule back, provided that it has this role.
    pub(crate) fn remove_own(&self, name: &Name, role: Option<Role>) -> Result<()> {
        self.edit_own(|own| {
            let removed = own.set(name, None)?;
            ensure!(
                removed.is_some() && role.is_none_or(|role| removed == Some(role)),
                "you have no such rule for {}; `pdns-proxy allow` and `pdns-proxy block` list yours",
                host_text(name)
            );
            Ok(())
        })
    }

    /// Lifts every block for this long, or ends the pause.
    pub(crate) fn pause(&self, time: Option<Duration>) -> Result<()> {
        ensure!(time <= Some(MAX_PAUSE), "a pause lasts a week at most");
        self.edit(|rules| {
            rules.pause = time.map(|time| (Stopwatch::start(), time));
            Ok(())
        })
    }

    /// No edit comes between, so the last report is always the true one.
    pub(crate) fn report_troubles(&self, report: impl FnOnce(Vec<String>)) {
        let _editing = self.editing.lock();
        report(self.current().troubles());
    }

    /// A rule that could not be written is not made, since a restart would lose it.
    fn edit_own(&self, change: impl FnOnce(&mut own::Own) -> Result<()>) -> Result<()> {
        let state = self
            .state
            .as_ref()
            .context("there is no state folder; give --state-dir")?;
        self.edit(|rules| {
            // The user may have edited the file.
            let mut own = rules.own.read_again(state);
            change(&mut own)?;
            own.write(state)?;
            rules.own = own.into();
            Ok(())
        })
    }

    fn edit(&self, change: impl FnOnce(&mut Ruleset) -> Result<()>) -> Result<()> {
        let _editing = self.editing.lock();
        let mut rules = Ruleset::clone(&self.current());
        change(&mut rules)?;
        rules.pick_lists();
        self.current.store(rules.into());
        Ok(())
    }

    fn copies(&self) -> Copies {
        Copies(self.state.clone())
    }
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8]) {
    let (text, mut hosts) = (String::from_utf8_lossy(bytes), Hosts::default());
    let name = crate::text::rule_name(&text).or_else(|_| crate::text::rule_name("a.b.example"));
    let name = name.unwrap_or_default();
    let _ = hosts.add(bytes, std::path::Path::new("fuzz"));
    let _ = hosts.answer(&name, RecordType::A);
    lists::fuzz(bytes, &name);
    let _ = (own::Own::parse(&text), text.parse::<Device>());
}
