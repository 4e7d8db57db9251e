//! The challenges that are open on one connection, and the pushes that they hold back.
//!
//! They belong to the connection and not to its address, and never delay an answer, so a client
//! that proves nothing costs its neighbours behind a NAT nothing.

use std::time::{Duration, Instant};

use pdns_wire::Challenge;

/// An honest client proves its miss within a round trip.
const LIFETIME: Duration = Duration::from_secs(30);
/// Of open challenges, and of held pushes: more than a page load asks of one server.
const MOST: usize = 32;

/// Challenges about subjects `S`, and held pushes `P`.
pub(crate) struct Challenges<S, P> {
    open: Vec<(S, Challenge, Instant)>,
    held: Vec<P>,
}

impl<S, P> Default for Challenges<S, P> {
    fn default() -> Self {
        Self {
            open: Vec::new(),
            held: Vec::new(),
        }
    }
}

impl<S: PartialEq, P> Challenges<S, P> {
    /// The open challenge about `subject`. If there is none, and room, `fresh` becomes it.
    pub(crate) fn open(&mut self, subject: S, fresh: Challenge, now: Instant) -> Option<Challenge> {
        self.lapse(now);
        if let Some((_, challenge, _)) = self.open.iter().find(|(open, ..)| *open == subject) {
            return Some(*challenge);
        }
        (self.open.len() < MOST).then(|| {
            self.open.push((subject, fresh, now + LIFETIME));
            fresh
        })
    }

    pub(crate) fn is_open(&mut self, subject: &S, challenge: Challenge, now: Instant) -> bool {
        self.lapse(now);
        self.open
            .iter()
            .any(|open| (&open.0, open.1) == (subject, challenge))
    }

    /// Gives `push` back if nothing holds it.
    pub(crate) fn admit(&mut self, push: P, now: Instant) -> Option<P> {
        self.lapse(now);
        if self.open.is_empty() {
            return Some(push);
        }
        if self.held.len() < MOST {
            self.held.push(push);
        }
        None
    }

    /// Closes the challenge about `subject`, and returns the pushes that nothing holds any more.
    pub(crate) fn close(&mut self, subject: &S) -> Vec<P> {
        self.open.retain(|(open, ..)| open != subject);
        match self.open.is_empty() {
            true => std::mem::take(&mut self.held),
            false => Vec::new(),
        }
    }

    /// What waited behind an unanswered challenge is dropped with it.
    fn lapse(&mut self, now: Instant) {
        let expired = self.open.extract_if(.., |(.., until)| *until <= now);
        if expired.count() > 0 {
            self.held.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nonce(byte: u8) -> Challenge {
        Challenge::new([byte; 16])
    }

    #[test]
    fn pushes_wait_until_every_challenge_is_answered() {
        let (mut challenges, now) = (Challenges::default(), Instant::now());
        assert_eq!(challenges.admit("free", now), Some("free"));
        assert_eq!(challenges.open("a", nonce(1), now), Some(nonce(1)));
        assert_eq!(challenges.open("a", nonce(2), now), Some(nonce(1)));
        challenges.open("b", nonce(3), now);
        assert_eq!(challenges.admit("held", now), None);
        assert!(
            challenges.is_open(&"a", nonce(1), now) && !challenges.is_open(&"a", nonce(3), now)
        );
        assert!(challenges.close(&"a").is_empty());
        assert_eq!(challenges.close(&"b"), ["held"]);
    }

    #[test]
    fn an_unanswered_challenge_lapses_with_what_it_held() {
        let (mut challenges, now) = (Challenges::default(), Instant::now());
        challenges.open("a", nonce(1), now);
        challenges.admit("held", now);
        assert!(!challenges.is_open(&"a", nonce(1), now + LIFETIME));
        assert!(challenges.close(&"a").is_empty());
        assert_eq!(challenges.admit("free", now + LIFETIME), Some("free"));
    }

    #[test]
    fn a_connection_holds_only_so_much() {
        let (mut challenges, now) = (Challenges::default(), Instant::now());
        for number in 0..1000 {
            challenges.open(number, nonce(1), now);
            challenges.admit(number, now);
        }
        assert_eq!((challenges.open.len(), challenges.held.len()), (MOST, MOST));
    }
}
