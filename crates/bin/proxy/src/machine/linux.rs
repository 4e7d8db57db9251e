//! systemd, before systemd-resolved, NetworkManager or a plain `resolv.conf`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Result, ensure};
use pdns_daemon::os::Access;
use pdns_daemon::os::places::setup_state;

use super::plan::{Invocation, Service, Step};
use super::{dhcp, resolv_conf};

const UNIT: &str = include_str!("../../../../../packaging/systemd/pdns-proxy.service");
const HARDENING: &str = include_str!("../../../../../packaging/systemd/hardening.conf");
const PACKAGED_UNIT: &str = "/lib/systemd/system/pdns-proxy.service";
const PACKAGED_PROGRAM: &str = "/usr/bin/pdns-proxy";
const COPIED_PROGRAM: &str = "/usr/local/bin/pdns-proxy";
const RESOLVED_STUB: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
/// `~.` makes the proxy the server of every name. DNSSEC would ask for keys, which mostly miss.
const RESOLVED_SETTINGS: &str =
    "[Resolve]\nDNS=\nDNS=127.0.0.1\nFallbackDNS=\nDomains=~.\nDNSSEC=no\nDNSOverTLS=no\n";
/// Where the network's servers are written down while the system's resolver is the proxy.
const RESOLVER_FILES: [&str; 4] = [
    "/run/systemd/resolve/resolv.conf",
    "/run/NetworkManager/no-stub-resolv.conf",
    "/run/NetworkManager/resolv.conf",
    resolv_conf::PATH,
];

#[derive(Default)]
pub(super) struct Linux {
    is_packaged: bool,
    /// Whether an earlier set-up has noted the way back already.
    is_repeat: bool,
    proxy_runs: bool,
    proxy_is_enabled: bool,
    resolved_runs: bool,
    network_manager_runs: bool,
    resolv_conf: String,
    /// What keeps a DHCP client from putting the network's resolver back.
    silencing: Vec<Step>,
}

impl Linux {
    pub(super) fn survey() -> Result<Self> {
        ensure!(
            Path::new("/run/systemd/system").is_dir(),
            "--system needs systemd; here, use --write FILE, start the proxy with --config FILE, and put `nameserver 127.0.0.1` in /etc/resolv.conf"
        );
        let is = |state, unit| systemctl([state, unit]).run().is_ok();
        Ok(Self {
            is_packaged: Path::new(PACKAGED_UNIT).exists(),
            is_repeat: setup_state().exists(),
            proxy_runs: is("is-active", "pdns-proxy"),
            proxy_is_enabled: is("is-enabled", "pdns-proxy"),
            resolved_runs: is("is-active", "systemd-resolved"),
            network_manager_runs: is("is-active", "NetworkManager"),
            resolv_conf: resolv_conf::read(resolv_conf::PATH),
            silencing: dhcp::silencing(),
        })
    }

    pub(super) fn plan(&self, service: Service) -> Vec<Step> {
        let mut steps = self.install(service);
        steps.push(Step::AwaitService);
        steps.extend(self.point());
        steps.push(Step::AwaitSystem);
        steps
    }

    fn install(&self, service: Service) -> Vec<Step> {
        let proxy = |verb| systemctl([verb, "pdns-proxy"]);
        let program = match self.is_packaged && service.program == Path::new(PACKAGED_PROGRAM) {
            true => PACKAGED_PROGRAM,
            false => COPIED_PROGRAM,
        };
        let unit = unit(program, service.token.as_ref().map(|(path, _)| &**path));

        let ran_before = self.proxy_runs && !self.is_repeat;
        let mut steps = Vec::from_iter(ran_before.then(|| Step::OnUndo(proxy("restart"))));
        steps.push(Step::OnUndo(systemctl(["daemon-reload"])));
        steps.extend(service.files(Path::new(program)));
        steps.push(write("/etc/systemd/system/pdns-proxy.service", &unit));
        if !self.is_packaged {
            // Only the package makes that group.
            let hardening = HARDENING.replace("SupplementaryGroups=pir-dns\n", "");
            let path = "/etc/systemd/system/pdns-proxy.service.d/hardening.conf";
            steps.push(write(path, &hardening));
        }
        steps.push(Step::Run(systemctl(["daemon-reload"])));
        steps.extend((!self.proxy_runs).then(|| Step::OnUndo(proxy("stop").may_fail())));
        steps.extend((!self.proxy_is_enabled).then(|| Step::OnUndo(proxy("disable").may_fail())));
        steps.extend(["enable", "restart"].map(proxy).map(Step::Run));
        steps
    }

    fn point(&self) -> Vec<Step> {
        let configure = |unit, path, settings| {
            let apply = systemctl(["try-reload-or-restart", unit]);
            let undo = Step::OnUndo(apply.clone());
            [undo, write(path, settings), Step::Run(apply)]
        };
        let mut steps = self.silencing.clone();
        if self.resolved_runs {
            let path = "/etc/systemd/resolved.conf.d/zz-pdns.conf";
            steps.extend(configure("systemd-resolved", path, RESOLVED_SETTINGS));
            if resolv_conf::servers(&self.resolv_conf) == [(RESOLVED_STUB, 53).into()] {
                return steps;
            }
        }
        if self.network_manager_runs {
            let path = "/etc/NetworkManager/conf.d/zz-pdns.conf";
            let settings = "[main]\nrc-manager=unmanaged\n";
            steps.extend(configure("NetworkManager", path, settings));
        }
        let pointed = resolv_conf::pointed_at_proxy(&self.resolv_conf);
        steps.push(write(resolv_conf::PATH, &pointed));
        steps
    }
}

/// The package's unit. Its user is made anew at each start, so systemd hands it the token.
fn unit(program: &str, token: Option<&Path>) -> String {
    let unit = UNIT.replace(PACKAGED_PROGRAM, program);
    let Some(token) = token else { return unit };
    let with_token = format!(
        "${{STATE_DIRECTORY}} --token-file ${{CREDENTIALS_DIRECTORY}}/token\nLoadCredential=token:{}",
        token.display()
    );
    unit.replace("${STATE_DIRECTORY}", &with_token)
}

fn systemctl<const N: usize>(arguments: [&str; N]) -> Invocation {
    Invocation::new(["systemctl"].into_iter().chain(arguments))
}

fn write(path: &str, text: &str) -> Step {
    Step::Write(path.into(), text.into(), Access::Public)
}

/// The gateway comes last, as a guess.
pub(super) fn network_resolvers() -> Vec<SocketAddr> {
    let mut servers = Vec::from_iter(RESOLVER_FILES.into_iter().flat_map(resolv_conf::servers_in));
    // With a global server set, NetworkManager writes no device's own servers to its files.
    let nmcli = "nmcli --escape no --get-values IP4.DNS,IP6.DNS device show";
    let listed = Invocation::new(nmcli.split(' ')).run().unwrap_or_default();
    servers.extend(listed.split(['|', '\n']).filter_map(resolv_conf::server));
    servers.extend(gateway(&resolv_conf::read("/proc/net/route")));
    servers
}

fn gateway(routes: &str) -> Option<SocketAddr> {
    let gateway = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        [_, "00000000", gateway, ..] => u32::from_str_radix(gateway, 16).ok(),
        _ => None,
    };
    let bits = routes.lines().filter_map(gateway).find(|&bits| bits != 0)?;
    Some((bits.to_ne_bytes(), 53).into())
}

pub(super) fn other_resolvers() -> Vec<String> {
    let domains = Invocation::new(["resolvectl", "domain"]).run();
    let mut others = resolv_conf::others();
    others.extend(links_for_all_names(&domains.unwrap_or_default()).map(|link| {
        format!("systemd-resolved also sends every name to the servers of {link}; take `~.` from that link's domains")
    }));
    others
}

fn links_for_all_names(domains: &str) -> impl Iterator<Item = &str> {
    domains.lines().filter_map(|line| {
        let (link, domains) = line.strip_prefix("Link ")?.split_once("):")?;
        let takes_all = domains.split_whitespace().any(|domain| domain == "~.");
        takes_all.then_some(link.split_once('(')?.1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_routing_table_gives_the_gateway() {
        let routes = format!(
            "Iface Destination Gateway\nwlan0 0001A8C0 00000000\nwlan0 00000000 {:08X} 0003",
            u32::from_ne_bytes([192, 168, 1, 1])
        );
        assert_eq!(gateway(&routes), "192.168.1.1:53".parse().ok());
    }

    #[test]
    fn a_link_that_takes_all_names_is_named() {
        let domains = "Global: ~.\nLink 2 (eth0): lan\nLink 3 (wg0): corp ~.\n";
        assert_eq!(Vec::from_iter(links_for_all_names(domains)), ["wg0"]);
    }

    #[test]
    fn a_packaged_service_that_runs_is_neither_copied_nor_stopped_by_undo() {
        let linux = Linux {
            is_packaged: true,
            proxy_runs: true,
            proxy_is_enabled: true,
            ..Linux::default()
        };
        let service = Service {
            program: PACKAGED_PROGRAM.into(),
            ..Service::example()
        };
        let plan = Vec::from_iter(linux.plan(service).iter().map(Step::to_string)).join("\n");
        assert!(plan.starts_with("remember for --undo: systemctl restart pdns-proxy"));
        for absent in ["copy", "stop", "disable", "hardening", "secret"] {
            assert!(!plan.contains(absent), "{plan}");
        }
    }
}
