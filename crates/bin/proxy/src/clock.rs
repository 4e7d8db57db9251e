//! The latest time that the proxy has verified, kept across restarts. Without it, a clock that is
//! set back would make expired certificates and signatures good again.

use std::iter::zip;
use std::time::{Duration, Instant, UNIX_EPOCH};

use pdns_daemon::StateDir;
use pdns_https::Clock;
use tokio::task::block_in_place;
use tokio::time::sleep;

/// It holds the agreed and the certified time, as seconds since 1970.
pub(crate) const FILE: &str = "time-1";
/// It is written this often, when either leaps by more than the second, and on the way out.
const INTERVAL: Duration = Duration::from_secs(3600);
const LEAP: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(500);

pub(crate) fn load(state: Option<&StateDir>) -> Clock {
    let (clock, kept) = (Clock::default(), state.and_then(|it| it.read(FILE).ok()?));
    let text = String::from_utf8(kept.unwrap_or_default()).unwrap_or_default();
    let floors = [&clock.agreed, &clock.certified];
    for (floor, word) in floors.into_iter().zip(text.split_whitespace()) {
        floor.advance(UNIX_EPOCH + Duration::from_secs(word.parse::<u32>().unwrap_or(0).into()));
    }
    clock
}

/// It never returns.
pub(crate) async fn keep(clock: Clock, state: StateDir) {
    let times = || [clock.agreed.get(), clock.certified.get()];
    let (mut written, mut since) = (times(), Instant::now());
    loop {
        sleep(GLANCE).await;
        let (now, age) = (times(), since.elapsed());
        let has_leapt = zip(now, written).any(|(now, then)| now >= then + age + LEAP);
        if age >= INTERVAL || has_leapt {
            (written, since) = (now, Instant::now());
            save(&clock, &state);
        }
    }
}

pub(crate) fn save(clock: &Clock, state: &StateDir) {
    let times = [&clock.agreed, &clock.certified].map(|it| it.get().duration_since(UNIX_EPOCH));
    let [agreed, certified] = times.map(|it| it.unwrap_or_default().as_secs());
    let text = format!("{agreed} {certified}\n");
    if let Err(error) = block_in_place(|| state.write(FILE, text.as_bytes())) {
        tracing::warn!("{error:#}; a restart will forget the verified time");
    }
}
