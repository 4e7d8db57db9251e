//! Hosts in network namespaces, joined by a router in this process that delays every packet and
//! limits the users' links.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::{Condvar, Mutex};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use tun_rs::{DeviceBuilder, SyncDevice};

use crate::capture::{Packet, Role, WEB_HOST, ends};
use crate::host::{Host, namespace, shell};

/// From a user to a resolver or a relay, and nothing is nearer.
pub(crate) const USER_ROUND_TRIP: Duration = Duration::from_millis(22);

fn round_trip(ends: [Role; 2]) -> Duration {
    let is_far = |role| matches!(role, Role::Authority | Role::Tld | Role::Web);
    match ends {
        _ if ends.into_iter().any(is_far) => Duration::from_millis(30),
        _ if ends.contains(&Role::User) => USER_ROUND_TRIP,
        _ => Duration::from_millis(35),
    }
}

/// A user's link, in bits a second.
const UPLINK: u32 = 10_000_000;
const DOWNLINK: u32 = 50_000_000;
/// Of the packets on a lossy link, each way.
pub(crate) const LOST_PERCENT: u32 = 1;

/// One direction of a link, which carries a packet at a time.
#[derive(Default)]
struct Line {
    busy_until: Option<Instant>,
}

impl Line {
    /// When the last of `bytes`, which are ready at `now`, has passed.
    fn carry(&mut self, bytes: usize, rate: u32, now: Instant) -> Instant {
        let start = self.busy_until.map_or(now, |until| until.max(now));
        *self
            .busy_until
            .insert(start + Duration::from_secs(8 * bytes as u64) / rate)
    }
}

/// A packet, and the port that it leaves by.
type Delivery = (Arc<SyncDevice>, Vec<u8>);

#[derive(Default)]
struct Router {
    ports: Mutex<HashMap<u8, (Role, Arc<SyncDevice>)>>,
    /// By time of arrival, then by order of sending.
    under_way: Mutex<BTreeMap<(Instant, u64), Delivery>>,
    /// By the number of the user, and the rate.
    lines: Mutex<HashMap<(u8, u32), Line>>,
    /// The hosts whose links lose packets, each with its own draws.
    lossy: Mutex<HashMap<u8, StdRng>>,
    sent: Condvar,
    captured: Mutex<Option<Vec<Packet>>>,
}

impl Router {
    fn receive(&self, role: Role, device: &SyncDevice) {
        let mut buffer = [0; 1500];
        for order in 0.. {
            let Ok(length) = device.recv(&mut buffer) else {
                return;
            };
            let (now, bytes) = (Instant::now(), &buffer[..length]);
            let Some([from, to]) = ends(bytes) else {
                continue;
            };
            let Some((to_role, port)) = self.ports.lock().get(&to).cloned() else {
                continue;
            };
            if self.loses(from) || self.loses(to) {
                continue;
            }
            let mut arrival = now;
            for (role, user, rate) in [(role, from, UPLINK), (to_role, to, DOWNLINK)] {
                if role == Role::User {
                    let mut lines = self.lines.lock();
                    let line = lines.entry((user, rate)).or_default();
                    arrival = line.carry(length, rate, arrival);
                }
            }
            arrival += round_trip([role, to_role]) / 2;
            self.under_way
                .lock()
                .insert((arrival, order), (port, bytes.to_vec()));
            self.sent.notify_one();
            if [role, to_role].contains(&Role::User)
                && let Some(captured) = &mut *self.captured.lock()
            {
                captured.push(Packet {
                    from,
                    to,
                    to_role,
                    bytes: bytes.to_vec(),
                });
            }
        }
    }

    fn loses(&self, host: u8) -> bool {
        let mut lossy = self.lossy.lock();
        lossy
            .get_mut(&host)
            .is_some_and(|rng| rng.random_ratio(LOST_PERCENT, 100))
    }

    fn deliver(&self) {
        let mut under_way = self.under_way.lock();
        loop {
            match under_way.first_entry() {
                None => self.sent.wait(&mut under_way),
                Some(next) if next.key().0 > Instant::now() => {
                    let arrival = next.key().0;
                    self.sent.wait_until(&mut under_way, arrival);
                }
                Some(next) => {
                    let (port, bytes) = next.remove();
                    // A host that cannot take a packet loses it, as on any link.
                    let _ = port.send(&bytes);
                }
            }
        }
    }
}

pub(crate) struct Network {
    router: Arc<Router>,
    folder: TempDir,
}

impl Network {
    pub(crate) fn new() -> Result<Self> {
        let links = shell(Path::new("/"), "ip -brief link show up")?;
        ensure!(
            links.is_empty(),
            "run this through scripts/compare, which gives it a network of its own"
        );
        shell(Path::new("/"), "mount -t tmpfs none /run")?;
        let router = Arc::new(Router::default());
        let delivering = Arc::clone(&router);
        std::thread::spawn(move || delivering.deliver());
        Ok(Self {
            router,
            folder: TempDir::with_prefix("pdns-compare-")?,
        })
    }

    /// The folder for every file of the run.
    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.folder().join(name);
        std::fs::write(&path, contents)?;
        Ok(path)
    }

    pub(crate) fn host(&self, role: Role) -> Result<Host> {
        let (number, owned) = match (role, self.router.ports.lock().len() as u8) {
            (Role::Web, _) => (WEB_HOST, "198.19.0.0/16".into()),
            (_, number) => (number, format!("198.18.{number}.0/24")),
        };
        let host = Host::new(number, self.folder().into())?;
        let name = namespace(number);
        let device = DeviceBuilder::new().name(&name).build_sync();
        let device = device.context("cannot open /dev/net/tun")?;
        // A namespace inherits this machine's congestion control, and Linux's own default is CUBIC.
        let script = format!(
            "set -e; ip link set {name} netns {name}
             ip -n {name} link set lo up; ip -n {name} link set {name} mtu 1500 txqueuelen 10000 up
             ip -n {name} address add {0}/15 dev {name}
             ip -n {name} route replace 198.18.0.0/15 dev {name} src {0} congctl cubic
             ip -n {name} route add local {owned} dev lo",
            host.address()
        );
        shell(self.folder(), &script)?;
        let (router, device) = (Arc::clone(&self.router), Arc::new(device));
        let port = (role, Arc::clone(&device));
        router.ports.lock().insert(number, port);
        std::thread::spawn(move || router.receive(role, &device));
        Ok(host)
    }

    /// From now on the link of `host` loses packets, at random.
    pub(crate) fn make_lossy(&self, host: &Host) {
        self.router
            .lossy
            .lock()
            .insert(host.number, StdRng::seed_from_u64(1));
    }

    /// The users' packets since the last call. The first call starts the capture.
    pub(crate) fn take_packets(&self) -> Vec<Packet> {
        let packets = self.router.captured.lock().replace(Vec::new());
        packets.unwrap_or_default()
    }

    /// As [`take_packets`](Self::take_packets), for one user.
    pub(crate) fn take_packets_of(&self, user: &Host) -> Vec<Packet> {
        let mut captured = self.router.captured.lock();
        let is_own = |packet: &mut Packet| [packet.from, packet.to].contains(&user.number);
        let captured = captured.get_or_insert_default();
        captured.extract_if(.., is_own).collect()
    }

    /// Ends the capture, until packets are next taken.
    pub(crate) fn stop_capture(&self) {
        self.router.captured.lock().take();
    }

    pub(crate) fn keep_logs_on_failure(mut self, outcome: Result<()>) -> Result<()> {
        self.folder.disable_cleanup(outcome.is_err());
        outcome.with_context(|| format!("the logs are in {}", self.folder().display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_queue_on_a_line_and_an_idle_one_saves_no_time() {
        let (mut line, start) = (Line::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        let passed = [0, 0, 10].map(|millis| line.carry(1250, UPLINK, at(millis)));
        assert_eq!(passed, [1, 2, 11].map(at));
    }
}
