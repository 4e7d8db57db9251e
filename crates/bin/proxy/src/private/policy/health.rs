//! One PDNS resolver: when to connect, when to ask, and when to stop waiting for it.

use std::time::{Duration, Instant};

/// Two of the resolver's batches. A burst waits here, since the resolver would shed it.
const MAX_IN_FLIGHT: usize = 16;
/// How long one server has before the next is asked beside it.
const FAILOVER_DELAY: Duration = Duration::from_secs(1);
/// The pause after a failure is an eighth of the trouble so far, within these.
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// Uploads count as progress for no longer, or a server could hold lookups for ever by losing keys.
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(120);
/// In an outage, how long lookups wait to see whether a server has just come back.
const RETRIAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// Since then.
    Down(Instant),
    Connecting,
    Up(Instant),
}

pub(super) struct Health {
    patience: Duration,
    link: Reach,
    /// Since when it has been waited for without progress.
    stalled: Option<Instant>,
    /// Whether a query is among what is waited for. If so, a mere connection ends no trouble.
    pub(super) owes_answer: bool,
    first_upload: Option<Instant>,
    /// Nothing is sent before either. The server asked for the second.
    backoff: Instant,
    rest: Instant,
    retrial: Instant,
    /// How many queries may be in flight.
    pub(super) window: usize,
    /// Whether it has shown a fault in the set-up, and has not worked since.
    pub(super) is_unsuitable: bool,
}

impl Health {
    pub(super) fn new(patience: Duration, now: Instant) -> Self {
        Self {
            patience,
            link: Reach::Down(now),
            stalled: None,
            owes_answer: false,
            first_upload: None,
            backoff: now,
            rest: now,
            retrial: now,
            window: MAX_IN_FLIGHT,
            is_unsuitable: false,
        }
    }

    pub(super) fn is_up(&self) -> bool {
        matches!(self.link, Reach::Up(_))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_up() && self.stalled.is_none()
    }

    pub(super) fn is_due_to_connect(&self, now: Instant) -> bool {
        matches!(self.link, Reach::Down(_)) && now >= self.backoff.max(self.rest)
    }

    pub(super) fn takes_queries(&self, now: Instant) -> bool {
        self.is_up() && now >= self.rest
    }

    pub(super) fn stalled_for(&self, now: Instant) -> Duration {
        self.stalled.map_or(Duration::ZERO, |since| now - since)
    }

    pub(super) fn is_lagging(&self, now: Instant) -> bool {
        self.stalled_for(now) >= FAILOVER_DELAY.min(self.patience / 2)
    }

    /// Whether its connection may be dead, which TCP would take minutes to find out.
    pub(super) fn is_silent(&self, now: Instant) -> bool {
        let (Reach::Up(up), Some(stalled)) = (self.link, self.stalled) else {
            return false;
        };
        now >= self.by_deadline(up.max(stalled), (self.patience / 2).max(self.pause(now)))
    }

    /// The last attempt begins as patience ends, and gets a fifth as long to succeed.
    pub(super) fn is_out(&self, now: Instant) -> bool {
        self.stalled_for(now) >= self.patience + self.patience / 5
    }

    pub(super) fn is_on_retrial(&self, now: Instant) -> bool {
        now < self.retrial
    }

    /// Whether a connection is being made, or has only just been.
    pub(super) fn may_return(&self, now: Instant) -> bool {
        match self.link {
            Reach::Down(_) => false,
            Reach::Connecting => true,
            Reach::Up(since) => now < since + RETRIAL,
        }
    }

    /// Tries it again at once, unless that has just been done.
    pub(super) fn retry(&mut self, now: Instant) {
        if matches!(self.link, Reach::Down(since) if now >= self.rest.max(since + MIN_PAUSE)) {
            (self.backoff, self.retrial) = (now, now + RETRIAL);
        }
    }

    pub(super) fn connecting(&mut self, now: Instant) {
        self.link = Reach::Connecting;
        self.stalled.get_or_insert(now);
    }

    pub(super) fn uploading(&mut self, now: Instant) {
        if now < *self.first_upload.get_or_insert(now) + MAX_UPLOAD_TIME {
            self.stalled = Some(now);
        }
    }

    pub(super) fn connected(&mut self, now: Instant) {
        self.link = Reach::Up(now);
        if !self.owes_answer {
            (self.stalled, self.first_upload, self.is_unsuitable) = (None, None, false);
        }
    }

    pub(super) fn disconnected(&mut self, now: Instant) {
        // A server that hangs up on every new connection must not be dialled without pause.
        if let Reach::Up(since) = self.link {
            self.backoff = since + MIN_PAUSE;
        }
        self.link = Reach::Down(now);
    }

    pub(super) fn asked(&mut self, now: Instant) {
        self.owes_answer = true;
        self.stalled.get_or_insert(now);
    }

    pub(super) fn answered(&mut self, in_flight: usize, now: Instant) {
        self.owes_answer = in_flight > 0;
        self.stalled = (self.owes_answer || !self.is_up()).then_some(now);
        (self.first_upload, self.is_unsuitable) = (None, false);
        self.window = MAX_IN_FLIGHT.min(self.window + 1);
    }

    /// It asked for a `pause`, and had room for no more than are still `in_flight`.
    pub(super) fn refused(&mut self, pause: Duration, in_flight: usize, now: Instant) {
        self.rest = self.rest.max(now + pause.max(MIN_PAUSE));
        self.window = in_flight.max(1);
    }

    pub(super) fn failed(&mut self, now: Instant) {
        self.stalled.get_or_insert(now);
        (self.link, self.window, self.retrial) = (Reach::Down(now), 1, now);
        self.backoff = self.by_deadline(now, self.pause(now));
    }

    fn pause(&self, now: Instant) -> Duration {
        (self.stalled_for(now) / 8).clamp(MIN_PAUSE, MAX_PAUSE)
    }

    /// `pause` after `from`, or sooner if patience ends in between.
    fn by_deadline(&self, from: Instant, pause: Duration) -> Instant {
        let deadline = self.stalled.map(|since| since + self.patience);
        let deadline = deadline.filter(|&deadline| deadline > from);
        deadline.map_or(from + pause, |deadline| deadline.min(from + pause))
    }
}
