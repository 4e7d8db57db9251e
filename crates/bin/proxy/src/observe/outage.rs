//! One outage: when it was, what still worked, and who saw what.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::counts::Counts;
use crate::outcome::{Exposure, Route};
use crate::text::{clock, counted, roughly};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Outage {
    pub(super) began: Timestamp,
    /// Its end, or the last moment at which it was known to go on.
    pub(super) until: Timestamp,
    pub(super) state: State,
    /// The names that the local cache could not answer meanwhile.
    pub(crate) counts: Counts,
    /// Those by which any of them left the house.
    pub(super) routes: Vec<Route>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Ongoing,
    Over,
    /// The proxy stopped during it.
    Interrupted,
}

impl Outage {
    pub(super) fn begin(now: Timestamp) -> Self {
        Self {
            began: now,
            until: now,
            state: State::Ongoing,
            counts: Counts::default(),
            routes: Vec::new(),
        }
    }

    pub(crate) fn is_ongoing(&self) -> bool {
        self.state == State::Ongoing
    }

    pub(super) fn note_restart(&mut self) {
        if self.is_ongoing() {
            self.state = State::Interrupted;
        }
    }

    pub(crate) fn when(&self) -> String {
        let (began, until) = (clock(self.began), clock(self.until));
        let time = roughly(self.until.duration_since(self.began).unsigned_abs());
        match self.state {
            State::Ongoing => format!("No resolver has answered since {began}."),
            State::Over => format!("No resolver answered for {time}, from {began} to {until}."),
            State::Interrupted => {
                format!(
                    "No resolver answered from {began} until the proxy stopped, at about {until}."
                )
            }
        }
    }

    /// What became of the names, a sentence for each fate.
    pub(crate) fn effects(&self) -> Vec<String> {
        let (counts, answered) = (self.counts, self.counts.answered());
        let seen_by = |exposure| {
            let routes = self.routes.iter().filter(|it| it.exposure() == exposure);
            Vec::from_iter(routes.map(|it| it.seen_by())).join("; and ")
        };
        let mut effects = vec![String::from(
            "Blocking, the house's own names and all that the proxy remembered kept working.",
        )];
        let mut tell = |count, fate: &str| {
            effects.extend((count > 0).then(|| format!("{} {fate}.", counted(count, "name"))));
        };
        tell(answered.private, "got an answer, seen by nobody");
        tell(counts.refused, "got no answer, and stayed unseen");
        let [relayed, exposed] = [Exposure::Relayed, Exposure::WithAddress].map(seen_by);
        tell(
            answered.relayed,
            &format!("left without your address, seen by {relayed}"),
        );
        tell(
            answered.exposed,
            &format!("left with your address, seen by {exposed}"),
        );
        tell(
            counts.failed - counts.refused,
            "of those that left got no answer either",
        );
        if answered.exposed == 0 {
            effects.push("Nobody saw a name with your address.".into());
        }
        effects
    }
}
