//! What the renewal, the hot list and the cluster tell each other.

use std::sync::Arc;

use pdns_serve::{List, Rank};
use pdns_wire::Digest;
use tokio::sync::watch;

/// The names to keep fresh, and this node's part in that.
pub(crate) struct Duties {
    list: watch::Sender<Arc<List>>,
    role: watch::Sender<Role>,
    renews_learned: watch::Sender<bool>,
    warm: watch::Sender<bool>,
}

/// Whether this node looks the list up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Another node does, or it is not known yet who does.
    Wait,
    /// Another node does, and has tried every name.
    Follow,
    Resolve,
}

impl Duties {
    /// A node that is alone does everything, and one in a cluster nothing until it is assigned to.
    pub(super) fn new(clustered: bool) -> Self {
        Self {
            list: watch::Sender::default(),
            role: watch::Sender::new(if clustered { Role::Wait } else { Role::Resolve }),
            renews_learned: watch::Sender::new(!clustered),
            warm: watch::Sender::new(false),
        }
    }

    pub(crate) fn set_list(&self, list: List) {
        self.list.send_replace(Arc::new(list));
    }

    pub(crate) fn list(&self) -> watch::Receiver<Arc<List>> {
        self.list.subscribe()
    }

    pub(crate) fn rank_of(&self, digest: &Digest) -> Option<Rank> {
        self.list.borrow().rank_of(digest)
    }

    /// Returns what it replaces.
    pub(crate) fn assign(&self, role: Role, renews_learned: bool) -> (Role, bool) {
        (
            self.role.send_replace(role),
            self.renews_learned.send_replace(renews_learned),
        )
    }

    pub(crate) fn role(&self) -> watch::Receiver<Role> {
        self.role.subscribe()
    }

    pub(crate) fn renews_learned(&self) -> watch::Receiver<bool> {
        self.renews_learned.subscribe()
    }

    /// Turns true when every listed name is held or has been tried, and stays so.
    pub(crate) fn warm(&self) -> watch::Receiver<bool> {
        self.warm.subscribe()
    }

    pub(crate) fn mark_warm(&self) {
        self.warm
            .send_if_modified(|warm| !std::mem::replace(warm, true));
    }
}
