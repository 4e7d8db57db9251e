//! What changes the cached answers from outside a query: the user, the network and the time.

use std::time::Duration;

use anyhow::Result;
use hickory_proto::rr::Name;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::Front;
use crate::observe::Event;
use crate::resolver::Resolver;

const HOUSEKEEPING_INTERVAL: Duration = Duration::from_millis(500);

impl Front {
    /// Forgets a name and its aliases, or all names, everywhere in the proxy. What a lookup that is
    /// under way finds is not kept either.
    pub(crate) fn forget(&self, name: Option<&Name>) {
        let names = name.map(|name| self.cache.forget(name));
        self.resolver.forget(names.as_deref());
        // A lookup may have filled the cache from below in between.
        match name {
            Some(name) => drop(self.cache.forget(name)),
            None => self.cache.clear(),
        }
    }

    /// Makes a change after which the cached answers no longer hold.
    pub(crate) fn change_rules(&self, change: impl FnOnce(&Resolver) -> Result<()>) -> Result<()> {
        block_in_place(|| change(&self.resolver))?;
        self.cache.clear();
        self.report_troubles();
        Ok(())
    }

    pub(crate) fn report_troubles(&self) {
        let note = |troubles| self.resolver.observer.note(Event::Rules(troubles));
        self.resolver.rules.report_troubles(note);
    }

    /// Ends portal mode if its time is up, or `early`.
    pub(crate) fn end_portal(&self, early: bool) {
        if self.resolver.end_portal(early) {
            tracing::info!("portal mode has ended, and its answers are forgotten");
            self.forget(None);
        }
    }

    /// Follows the machine from network to network, and ends portal mode and a pause in time, for ever.
    pub(crate) async fn keep_house(&self) {
        let (mut condition, mut moves) = (self.resolver.private.condition(), 0);
        loop {
            if let Ok(Err(_)) = timeout(HOUSEKEEPING_INTERVAL, condition.changed()).await {
                return;
            }
            if self.resolver.rules.current().pause_left() == Some(Duration::ZERO) {
                let _ = self.change_rules(|it| it.rules.pause(None));
            }
            let earlier = std::mem::replace(&mut moves, condition.borrow_and_update().moves);
            // The user trusted one network's resolver, not the next one's.
            self.end_portal(moves != earlier);
            if moves != earlier {
                tracing::info!(
                    "the network or the clock has changed; starting afresh with a new key"
                );
                self.resolver.leave_network();
                self.cache.forget_local_knowledge();
            }
        }
    }

    /// Follows the network's NAT64, for ever.
    pub(crate) async fn follow_nat64(&self) {
        let (resolver, mut condition) = (&self.resolver, self.resolver.private.condition());
        loop {
            let moves = condition.borrow_and_update().moves;
            if resolver.nat64.discover(&resolver.rules).await {
                resolver.leave_network();
                self.cache.clear();
            }
            let moved = condition.wait_for(|condition| condition.moves != moves);
            if let Ok(Err(_)) = timeout(resolver.nat64.pause(), moved).await {
                return;
            }
        }
    }
}
