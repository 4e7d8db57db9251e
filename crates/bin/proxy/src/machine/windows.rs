//! A Windows service, and the servers of each network adapter.

use std::net::SocketAddr;

use anyhow::Result;
use pdns_daemon::os::places::{service_state, windows_home};

use super::plan::{Invocation, Service, Step};
use super::resolv_conf;

/// Prints a line for each adapter: its id, a bar, and the servers that the user has set. Only the
/// registry tells those from the ones that DHCP gave.
const LIST_ADAPTERS: &str = r"Get-NetAdapter | ForEach-Object { $id = $_.InterfaceGuid; $set = 'Tcpip', 'Tcpip6' | ForEach-Object { (Get-ItemProperty -ErrorAction Ignore ('HKLM:\SYSTEM\CurrentControlSet\Services\' + $_ + '\Parameters\Interfaces\' + $id)).NameServer }; $id + '|' + ($set -join ',') }";
const LIST_ANNOUNCED: &str = r"(Get-ItemProperty 'HKLM:\SYSTEM\CurrentControlSet\Services\Tcpip\Parameters').DhcpNameServer; (Get-DnsClientServerAddress).ServerAddresses";
/// The system and the administrators, by the ids that they have in every language.
const OWNERS: [&str; 2] = ["*S-1-5-18:(OI)(CI)F", "*S-1-5-32-544:(OI)(CI)F"];

/// Both fields hold only characters that mean nothing to PowerShell within quotes.
pub(super) struct Adapter {
    id: String,
    servers: Vec<String>,
}

pub(super) fn adapters() -> Result<Vec<Adapter>> {
    Ok(parse_adapters(&powershell(LIST_ADAPTERS).run()?))
}

fn parse_adapters(listed: &str) -> Vec<Adapter> {
    let is_plain = |word: &&str| {
        let is_plain = |it: char| it.is_ascii_hexdigit() || "{}-.:%".contains(it);
        !word.is_empty() && word.chars().all(is_plain)
    };
    let adapter = |line: &str| {
        let (id, servers) = line.split_once('|')?;
        let servers = servers.split([',', ' ']).filter(is_plain);
        Some(Adapter {
            id: Some(id).filter(is_plain)?.into(),
            servers: servers.map(String::from).collect(),
        })
    };
    listed.lines().filter_map(adapter).collect()
}

pub(super) fn plan(service: Service, adapters: &[Adapter]) -> Vec<Step> {
    let (home, state) = (windows_home(), service_state("pdns-proxy"));
    let program = home.join("pdns-proxy.exe");
    let [file, config, state] = [&program, &service.configuration.0, &state].map(|it| it.display());
    let command = format!(r#""{file}" --config "{config}" --state-dir "{state}""#);
    let sc = |verb, settings: &[&str]| {
        Invocation::new([&["sc.exe", verb, "pdns-proxy"], settings].concat())
    };
    let net = |verb| Invocation::new(["net.exe", verb, "pdns-proxy"]);
    let folder = home.to_string_lossy();
    let restrict = ["icacls.exe", &folder, "/inheritance:r", "/grant:r"];

    // A program that runs cannot be replaced.
    let mut steps = vec![Step::Run(net("stop").may_fail())];
    steps.extend(service.files(&program));
    steps.extend([
        Step::Run(Invocation::new(restrict.into_iter().chain(OWNERS))),
        Step::OnUndo(sc("delete", &[]).may_fail()),
        Step::Run(sc("create", &["binPath=", &command]).may_fail()),
        Step::Run(sc("config", &["binPath=", &command, "start=", "auto"])),
        Step::Run(sc("failure", &["reset=", "60", "actions=", "restart/2000"])),
        Step::OnUndo(net("stop").may_fail()),
        Step::Run(net("start")),
        Step::AwaitService,
    ]);
    for adapter in adapters {
        steps.push(Step::OnUndo(adapter.set(&adapter.servers)));
        steps.push(Step::Run(adapter.set(&["127.0.0.1".into(), "::1".into()])));
    }
    steps.push(Step::AwaitSystem);
    steps
}

impl Adapter {
    /// With no servers, the network's apply. An adapter that is gone, or has no IP, is passed over.
    fn set(&self, servers: &[String]) -> Invocation {
        let set = "Set-DnsClientServerAddress -InterfaceIndex $_.ifIndex";
        let mut changes = format!("{set} -ResetServerAddresses");
        if !servers.is_empty() {
            changes += &format!("; {set} -ServerAddresses '{}'", servers.join("','"));
        }
        powershell(&format!(
            "$ErrorActionPreference = 'Stop'; $ip = (Get-NetIPInterface).ifIndex; Get-NetAdapter | Where-Object {{ $_.InterfaceGuid -eq '{}' -and $ip -contains $_.ifIndex }} | ForEach-Object {{ {changes} }}",
            self.id
        ))
    }
}

pub(super) fn network_resolvers() -> Vec<SocketAddr> {
    let listed = powershell(LIST_ANNOUNCED).run().unwrap_or_default();
    let words = listed.split_whitespace();
    words.filter_map(resolv_conf::server).collect()
}

fn powershell(script: &str) -> Invocation {
    let command = ["powershell.exe", "-NoProfile", "-NonInteractive"];
    Invocation::new(command.into_iter().chain(["-Command", script]))
}

#[cfg(test)]
mod tests {
    use super::super::plan::pointing;
    use super::*;

    #[test]
    fn each_adapter_gets_back_its_own_servers_or_the_networks() {
        let listed = "{0A-1}|,\r\n{0B-2}|192.0.2.1 192.0.2.2,2001:db8::1,';exit\r\n'x'|\r\n";
        let steps = pointing(&plan(Service::example(), &parse_adapters(listed)));
        assert!(steps[0].contains("{0A-1}") && !steps[0].contains(" -ServerAddresses"));
        assert!(steps[1].contains("-ServerAddresses '127.0.0.1','::1' }"));
        assert!(steps[2].contains("-ServerAddresses '192.0.2.1','192.0.2.2','2001:db8::1' }"));
        assert_eq!(steps.len(), 5);
    }
}
