//! The user's own rules, and the names that never leave the machine. It opens no socket.

mod devices;
mod forward;
mod hosts;
mod listing;
mod members;
mod own;
mod rebinding;
mod receipt;
mod ruleset;
mod special;

use std::net::SocketAddr;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use arc_swap::{ArcSwap, Guard};
use hickory_proto::rr::{Name, RecordType};
use parking_lot::Mutex;
use pdns_daemon::{Source, StateDir};
use pdns_dns::message::alias_targets;
use pdns_dns::text::parse_name;
use pdns_lists::block::{Choice, Shelf, Shelved};
use serde::{Deserialize, Serialize};

pub(crate) use self::devices::{Device, address_text};
pub(crate) use self::forward::{is_outside, reaches};
use self::hosts::Hosts;
pub(crate) use self::listing::{Listing, whom};
pub(crate) use self::members::Member;
use self::own::Own;
pub(crate) use self::own::{Edit, Role, Share, whole_text};
pub(crate) use self::receipt::{Account, Receipt, Standing};
use self::receipt::{Deed, Effect, Memento};
use self::ruleset::Pause;
pub(crate) use self::ruleset::{Blocking, Profile, Ruleset};
pub(crate) use self::special::{LOOP_PROBE_LABEL, check_rulable};
use crate::clients::Client;
use crate::outcome::Outcome;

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

/// What the user changes while the proxy runs, and can undo.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    /// Lifts every block for this long, or ends the pause.
    Pause(Option<Duration>),
    Edit(Edit),
}

/// A change to the suffixes that are forwarded until the proxy stops.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Forward {
    Add(Vec<(String, SocketAddr)>),
    Remove(String),
}

/// What the rules make of a question.
pub(crate) enum Decision {
    Answer(Box<Outcome>),
    Forward(Vec<SocketAddr>),
}

pub(crate) struct Rules {
    /// No name is forwarded to these, which are the proxy's own.
    listening: Vec<SocketAddr>,
    state: Option<StateDir>,
    current: ArcSwap<Ruleset>,
    /// Lookups never wait for it.
    editing: Mutex<()>,
}

impl Rules {
    pub(crate) fn new(
        settings: Settings,
        listening: Vec<SocketAddr>,
        state: Option<StateDir>,
    ) -> Result<Self> {
        let rules = Self {
            listening,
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
        let rules = self.current();
        let answered = special::fixed(name, kind).or_else(|| rules.answer(name, kind, blocking));
        (answered.map(answer))
            .or_else(|| rules.forwards.servers(name).map(Decision::Forward))
            .or_else(|| special::unless_forwarded(name, kind).map(answer))
    }

    /// Whether the rules of any device keep `name` from the public DNS.
    pub(crate) fn claim(&self, name: &Name) -> bool {
        let decide = |profile| self.decide(name, RecordType::NULL, Blocking::On(profile));
        self.current().profiles().any(|it| decide(it).is_some())
    }

    /// Whether a hosts file has `name`, or a name below it.
    pub(crate) fn is_hosted(&self, name: &Name) -> bool {
        self.current().hosts.knows(name)
    }

    /// The name that a hosts file makes `name` an alias of.
    pub(crate) fn alias_of(&self, name: &Name, profile: Profile) -> Option<Name> {
        match self.decide(name, RecordType::CNAME, Blocking::OwnOnly(profile))? {
            Decision::Answer(outcome) => alias_targets(outcome.verdict.records()?, name).pop(),
            Decision::Forward(_) => None,
        }
    }

    pub(crate) fn profile_of(&self, client: Client) -> Profile {
        self.current().profile_of(client)
    }

    /// Takes these settings, and reads every file. After an error the old rules stand. A list that
    /// cannot be read is no error but a trouble, so that the house keeps its DNS.
    pub(crate) fn load(&self, settings: Settings) -> Result<()> {
        self.edit(|rules| {
            devices::check(&settings.devices)?;
            rules.configured = settings.devices.into();
            let forwards = &mut rules.forwards;
            forwards.configure(&settings.forwards, &self.listening)?;
            (rules.choice, rules.blocks_rebinding) = (settings.lists, settings.blocks_rebinding);
            self.read_own(rules);
            let lists = rules.wanted_lists().into_iter();
            let stock = || rules.shelf.stocked(lists, self.state.clone());
            let (hosts, shelf) = thread::scope(|scope| {
                let hosts = scope.spawn(|| Hosts::read(&settings.hosts));
                let shelf = stock();
                (hosts.join().unwrap_or_else(|it| resume_unwind(it)), shelf)
            });
            (rules.hosts, rules.shelf) = (hosts?.into(), shelf);
            Ok(())
        })
    }

    pub(crate) fn shelf(&self) -> Shelf {
        self.current().shelf.clone()
    }

    /// Takes what a download came to.
    pub(crate) fn shelve(&self, list: Shelved) {
        let _ = self.edit(|rules| {
            rules.shelf.put(list);
            Ok(())
        });
    }

    pub(crate) fn forward(&self, change: Forward) -> Result<()> {
        self.edit(|rules| match change {
            Forward::Add(added) => {
                let parse = |(suffix, server): (String, _)| Ok((parse_name(&suffix)?, server));
                let added = added.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
                rules.forwards.add(&added, &self.listening)
            }
            Forward::Remove(suffix) => rules.forwards.remove(&parse_name(&suffix)?),
        })
    }

    pub(crate) fn change(&self, change: Change) -> Result<Receipt> {
        self.edit(|rules| match change {
            Change::Pause(time) => {
                ensure!(time <= Some(MAX_PAUSE), "a pause lasts a week at most");
                let title = time.map_or("ending the pause", |_| "pausing").into();
                let effect = Effect::Pause;
                let pause = Memento::Pause(time.map(Pause::begin));
                self.enact(rules, pause, Deed { title, effect })
            }
            Change::Edit(edit) => {
                // The user may have edited the file.
                self.read_own(rules);
                let (own, deed) = edit.apply(rules)?;
                self.enact(rules, Memento::Own(own.into()), deed)
            }
        })
    }

    /// Puts back what a change replaced, unless that would take a later change back too.
    pub(crate) fn undo(&self, receipt: &Receipt) -> Result<Receipt> {
        self.edit(|rules| {
            self.read_own(rules);
            let title = receipt.title();
            ensure!(
                receipt.is_current(rules),
                "something has changed since {title}, so that cannot be undone"
            );
            let deed = Deed::plain(format!("undoing {title}"), format!("Undone: {title}."));
            self.enact(rules, receipt.before.clone(), deed)
        })
    }

    fn enact(&self, rules: &mut Ruleset, after: Memento, deed: Deed) -> Result<Receipt> {
        let before = after.same_part_of(rules);
        match &after {
            Memento::Pause(pause) => rules.pause = *pause,
            Memento::Own(own) => self.keep_own(rules, own.clone())?,
        }
        Ok(Receipt {
            deed,
            before,
            after,
        })
    }

    /// What could not be written is not put in force, since a restart would lose it.
    fn keep_own(&self, rules: &mut Ruleset, own: Arc<Own>) -> Result<()> {
        let state = self.state.as_ref();
        let state = state.context("there is no state folder; give --state-dir")?;
        let earlier = rules.sources();
        rules.set_own(own);
        rules.pick_lists();
        let is_new_file = |it: &Source| matches!(it, Source::File(_)) && !earlier.contains(it);
        let mut new_files = rules
            .listings()
            .into_iter()
            .filter(|it| is_new_file(&it.key.0));
        if let Some(error) = new_files.find_map(|it| it.status.error) {
            bail!(error);
        }
        rules.own.write(state)?;
        rules.own_trouble = None;
        for source in earlier.difference(&rules.sources()) {
            if let Err(error) = rules.shelf.discard(source) {
                tracing::warn!("cannot delete the copy of {source}: {error}");
            }
        }
        Ok(())
    }

    /// A file that cannot be used leaves the user's own part as it is.
    fn read_own(&self, rules: &mut Ruleset) {
        let read = self.state.as_ref().map(Own::read).transpose();
        rules.own_trouble = read.as_ref().err().cloned();
        let own = read.ok().flatten().map_or(rules.own.clone(), Arc::new);
        rules.set_own(own);
    }

    /// No edit comes between, so the last report is always the true one.
    pub(crate) fn report_troubles(&self, report: impl FnOnce(Vec<String>)) {
        let _editing = self.editing.lock();
        report(self.current().troubles());
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Ruleset) -> Result<T>) -> Result<T> {
        let _editing = self.editing.lock();
        let mut rules = Ruleset::clone(&self.current());
        let made = change(&mut rules)?;
        rules.pick_lists();
        self.current.store(rules.into());
        Ok(made)
    }
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8]) {
    let (text, mut hosts) = (String::from_utf8_lossy(bytes), Hosts::default());
    let name = crate::text::rule_name(&text).or_else(|_| crate::text::rule_name("a.b.example"));
    let name = name.unwrap_or_default();
    let _ = hosts.add(bytes, std::path::Path::new("fuzz"));
    let _ = hosts.answer(&name, RecordType::A);
    pdns_lists::block::fuzz(bytes, &name);
    let _ = (text.parse::<Device>(), crate::site::without_front(&name));
    if let Ok(own) = Own::parse(&text) {
        let written = own.to_text().expect("what was read can be written");
        assert!(Own::parse(&written).is_ok_and(|it| it == own));
    }
}
