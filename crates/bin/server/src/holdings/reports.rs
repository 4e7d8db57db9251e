//! Applies the policy of learning to what is held, at the present time.

use hickory_proto::rr::Name;
use pdns_wire::{Digest, Entry};

use super::learning::Learning;
use super::note::{Note, has_records};
use super::origin::Origin;
use super::{Follower, Holdings};
use crate::clock::now;

impl Holdings {
    /// Takes a sender's report of a name that exists. A listed name needs no learning.
    pub(crate) fn report(&self, name: &Name, note: Note) {
        let digest = note.digest;
        let is_fetched = self
            .get(&digest)
            .is_some_and(|(_, origin)| origin != Origin::Zone);
        let may_learn = is_fetched && self.learns() && self.duties.rank_of(&digest).is_none();
        if may_learn && self.learn(digest, |learning| learning.report(name, note)) {
            self.metrics.reports.inc();
            // This gives the entry its new standing, and the note goes wherever the entry does.
            let followers = [Follower::Store, Follower::Cluster];
            self.amend(digest, &followers, |entry, origin| Some((entry, origin)));
        }
    }

    /// Lets a learned name's lease follow its new `entry`. A name that has ceased to exist has the
    /// shortest.
    pub(crate) fn reprice(&self, name: &Name, entry: &Entry) {
        let lifetime = entry.expires().since(now()) * u32::from(has_records(name, entry));
        self.learning.lock().reprice(&entry.digest(), lifetime);
    }

    /// Forgets the learned names and candidates whose time is over.
    pub(crate) fn age_learned(&self) {
        let lapsed = self.learning.lock().age(now());
        self.metrics.lapsed_names.inc_by(lapsed as u64);
    }

    pub(crate) fn learns(&self) -> bool {
        self.learning.lock().is_on()
    }

    pub(crate) fn is_learned(&self, digest: &Digest) -> bool {
        self.learning.lock().learned(digest).is_some()
    }

    pub(crate) fn learned(&self, digest: &Digest) -> Option<Note> {
        self.learning.lock().learned(digest).cloned()
    }

    pub(crate) fn learned_count(&self) -> usize {
        self.learning.lock().counts().0
    }

    /// The digests of the learned names, and of the candidates.
    pub(crate) fn noted(&self) -> Vec<Digest> {
        Vec::from_iter(self.learning.lock().notes().map(|note| note.digest))
    }

    pub(super) fn learn<T>(&self, digest: Digest, change: impl FnOnce(&mut Learning) -> T) -> T {
        let mut learning = self.learning.lock();
        let was_learned = learning.learned(&digest).is_some();
        let outcome = change(&mut learning);
        if !was_learned && learning.learned(&digest).is_some() {
            self.changes[Follower::Learner as usize].mark(digest);
        }
        outcome
    }
}
