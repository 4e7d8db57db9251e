//! Parsers for the values of flags, for clap's `value_parser`.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use ipnet::IpNet;

/// In seconds.
pub const DAY: u64 = 86_400;
/// No setting needs more, and any clock can add this much without overflow.
const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * DAY);

/// A size with a unit, such as `64MiB`.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.0)
        .map_err(|_| "write a size with its unit, such as 64MiB")
}

/// A duration with a unit, such as `300s`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => Err("that is more than ten years"),
        Err(_) => Err("write a duration with its unit, such as 250ms, 300s or 1h"),
    }
}

/// A [`duration`] in this range.
pub fn duration_in(text: &str, allowed: RangeInclusive<Duration>) -> Result<Duration, String> {
    let [least, most] = [allowed.start(), allowed.end()].map(|&it| humantime::format_duration(it));
    let time = Some(duration(text)?).filter(|time| allowed.contains(time));
    time.ok_or_else(|| format!("it must be from {least} to {most}"))
}

/// A [`duration`] from `LEAST` to `MOST` seconds.
pub fn seconds<const LEAST: u64, const MOST: u64>(text: &str) -> Result<Duration, String> {
    duration_in(text, Duration::from_secs(LEAST)..=Duration::from_secs(MOST))
}

/// A prefix such as `192.0.2.0/24`, or one address.
pub fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let address = |_| text.parse::<IpAddr>().map(IpNet::from);
    let prefix = text.parse().or_else(address);
    prefix.map_err(|_| "write an address or a prefix, such as 192.0.2.0/24")
}
