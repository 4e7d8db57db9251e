use std::time::{SystemTime, UNIX_EPOCH};

/// A moment on the resolver's clock, in seconds since 1970.
///
/// A client must not compare it with its own clock, which may be wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u32);

impl Timestamp {
    /// Later than any other moment.
    pub const NEVER: Self = Self(u32::MAX);

    /// The moment `seconds` after the start of 1970.
    pub const fn from_secs(seconds: u32) -> Self {
        Self(seconds)
    }

    /// Seconds since the start of 1970.
    pub const fn as_secs(self) -> u32 {
        self.0
    }

    /// The moment `seconds` later.
    pub const fn plus(self, seconds: u32) -> Self {
        Self(self.0.saturating_add(seconds))
    }

    /// Seconds from `earlier` to this moment, or zero if it is not earlier.
    pub const fn since(self, earlier: Self) -> u32 {
        self.0.saturating_sub(earlier.0)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(since_epoch.as_secs().try_into().unwrap_or(u32::MAX))
    }
}

/// Names one run of a resolver: the time of its start, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BootId(u64);

impl BootId {
    /// The run that started `millis` after the start of 1970.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the start of 1970.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// When the run started.
    pub fn started(self) -> Timestamp {
        Timestamp((self.0 / 1000).try_into().unwrap_or(u32::MAX))
    }
}

impl From<SystemTime> for BootId {
    fn from(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(since_epoch.as_millis().try_into().unwrap_or(u64::MAX))
    }
}
