//! The order in which a zone's silent servers are tried.

use std::collections::VecDeque;
use std::net::IpAddr;

/// How many servers are asked as usual before the path or their software is suspected.
const FIRST_SERVERS: usize = 2;

/// The ways to ask a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    Usual,
    Small,
    Stream,
    WithoutEdns,
}

/// Every server in every manner. First tries and second tries take turns, so that each manner
/// comes early however many servers there are.
pub(super) struct Schedule {
    untried: VecDeque<IpAddr>,
    again: VecDeque<(IpAddr, Manner)>,
    /// First tries that come before the next second try.
    lead: usize,
}

impl Schedule {
    pub(super) fn new(servers: &[IpAddr], needs_edns: bool) -> Self {
        let last = match needs_edns {
            true => Manner::Usual,
            false => Manner::WithoutEdns,
        };
        let manners = [Manner::Small, Manner::Stream, last];
        let round = |server: &IpAddr| manners.map(|manner| (*server, manner));
        Self {
            untried: servers.iter().copied().collect(),
            again: servers.iter().flat_map(round).collect(),
            lead: FIRST_SERVERS,
        }
    }

    pub(super) fn take(&mut self) -> Option<(IpAddr, Manner)> {
        let may_repeat = (self.again.front()).is_some_and(|(it, _)| !self.untried.contains(it));
        if may_repeat && (self.lead == 0 || self.untried.is_empty()) {
            self.lead = 1;
            return self.again.pop_front();
        }
        self.lead = self.lead.saturating_sub(1);
        Some((self.untried.pop_front()?, Manner::Usual))
    }

    /// Drops the tries of a server that has replied, or has no route.
    pub(super) fn remove(&mut self, server: IpAddr) {
        self.again.retain(|&(other, _)| other != server);
    }

    pub(super) fn has_untried(&self) -> bool {
        !self.untried.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.untried.is_empty() && self.again.is_empty()
    }
}
