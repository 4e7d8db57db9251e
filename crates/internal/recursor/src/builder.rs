use std::sync::Arc;
use std::time::SystemTime;

use hickory_proto::rr::Name;
use pdns_dns::{AnchorLog, Roots};
use pdns_https::Floor;

use crate::Pacer;

/// Holds the delegations and keys behind a household's browsing.
const DEFAULT_CACHE_BYTES: u64 = 8 << 20;

/// The settings of a [`Recursor`](crate::Recursor).
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) roots: Roots,
    pub(crate) anchor_log: Option<Arc<dyn AnchorLog>>,
    pub(crate) opportunistic_tls: bool,
    pub(crate) certified_tls: bool,
    pub(crate) cache_bytes: u64,
    pub(crate) pacer: Option<Arc<dyn Pacer>>,
    pub(crate) clock: fn() -> SystemTime,
    pub(crate) floor: Option<Floor>,
    pub(crate) stops_at: Arc<dyn Fn(&Name) -> bool + Send + Sync>,
}

impl Builder {
    pub(crate) fn new(roots: Roots) -> Self {
        Self {
            roots,
            anchor_log: None,
            opportunistic_tls: false,
            certified_tls: false,
            cache_bytes: DEFAULT_CACHE_BYTES,
            pacer: None,
            clock: SystemTime::now,
            floor: None,
            stops_at: Arc::new(|_| false),
        }
    }

    /// Where the anchors' successors and revocations (RFC 5011) are kept across restarts.
    pub fn anchor_log(mut self, log: impl AnchorLog + 'static) -> Self {
        self.anchor_log = Some(Arc::new(log));
        self
    }

    /// Changes what it starts from.
    pub fn roots(mut self, change: impl FnOnce(&mut Roots)) -> Self {
        change(&mut self.roots);
        self
    }

    /// Whether DoT is tried before a name goes out in clear (RFC 9539). Off by default.
    pub fn opportunistic_tls(mut self, is_tried: bool) -> Self {
        self.opportunistic_tls = is_tried;
        self
    }

    /// Asks only over DoT, and only a server with a certificate for one of its zone's name servers.
    /// A zone that has none is unreachable.
    pub fn certified_tls(mut self) -> Self {
        self.certified_tls = true;
        self
    }

    /// The memory for answers, delegations, keys and round-trip times together; 8 MiB by default.
    /// A delegation takes about 1 KiB, and half of the memory is for them.
    pub fn cache_bytes(mut self, bytes: u64) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// What every query to an authoritative server waits for.
    pub fn pacer(mut self, pacer: Arc<dyn Pacer>) -> Self {
        self.pacer = Some(pacer);
        self
    }

    /// Alias targets that must not be looked up here. The answer then ends with the alias. Each
    /// call adds to the earlier ones.
    pub fn stop_at(mut self, is_elsewhere: impl Fn(&Name) -> bool + Send + Sync + 'static) -> Self {
        let earlier = self.stops_at;
        self.stops_at = Arc::new(move |name| earlier(name) || is_elsewhere(name));
        self
    }

    /// The clock that signatures are checked against.
    pub fn clock(self, clock: fn() -> SystemTime) -> Self {
        Self { clock, ..self }
    }

    /// A signature that expired before `floor` is never good again.
    pub fn not_before(self, floor: Floor) -> Self {
        let floor = Some(floor);
        Self { floor, ..self }
    }
}
