//! Finds what is wrong, and says what to do.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Result, ensure};
use hickory_proto::rr::RecordType;
use pdns_daemon::bind;
use pdns_dns::message::recursive_query;
use pdns_dns::text::parse_name;
use pdns_net::{Port, ask_resolvers};

use super::args::{Args, DEFAULT_LISTEN, PROGRAM};
use super::control::{Request, ask};
use super::examine::{self, Finding};
use super::output::print;
use super::probe;
use crate::machine;
use crate::observe::Status;

/// A validating stub asks for keys about as often as for addresses; a person with `dig` does not.
const STUB_MIN_KEY_LOOKUPS: u64 = 10;
const STUB_MIN_SHARE: u64 = 20;
const UNUSED: &str = "this machine's own lookups do not reach the proxy, and are not private; run `pdns-proxy setup --system`, and look for a VPN or a DHCP client that sets the resolver";

#[derive(Default)]
struct Findings {
    problems: usize,
}

impl Findings {
    fn add(&mut self, topic: &str, finding: Finding) -> Result<()> {
        self.problems += usize::from(finding.is_err());
        let (mark, text) = finding.map_or_else(|problem| ("PROBLEM", problem), |text| ("ok", text));
        print(format_args!("{mark:<8} {topic}: {text}\n"))
    }
}

pub(super) async fn run(args: &Args) -> Result<()> {
    let mut findings = Findings::default();
    let status = ask::<Status>(args, Request::Status).await;
    match &status {
        Ok(status) => {
            let problems = (!status.problems.is_empty()).then(|| status.problems.join("; "));
            findings.add("proxy", problems.map_or(Ok("running".into()), Err))?;
            findings.add("applications", validating_stub(status))?;
        }
        Err(error) => {
            findings.add("proxy", Err(error.to_string()))?;
            for address in args.flags.listen_or(DEFAULT_LISTEN) {
                let bound = bind("--listen", address, Port::plain).map_err(|it| it.to_string());
                findings.add("port", bound.map(|_| format!("{address} is free")))?;
            }
        }
    }
    let examination = match status.is_ok() && args.server.is_empty() {
        true => ask(args, Request::Examine).await,
        false => examine::flags(args).await,
    };
    match examination {
        Ok(examination) => {
            for (topic, finding) in examination.findings {
                findings.add(&topic, finding)?;
            }
            if let Ok(status) = &status {
                let upstream = examination.upstream;
                findings.add("forwarding", forwarding_loop(args, status, upstream).await)?;
                if args.server.is_empty() {
                    system(args, &examination.listening, &mut findings).await?;
                }
            }
        }
        Err(error) => {
            let advice = format!("{error:#}; give doctor the proxy's own flags or --config");
            findings.add("configuration", Err(advice))?;
        }
    }
    let problems = findings.problems;
    ensure!(problems == 0, "problems found: {problems}");
    Ok(())
}

/// A proxy may well serve others than its own machine, unless `setup --system` made it.
fn is_the_machines(state: &Path) -> bool {
    state == machine::service_state(PROGRAM) && machine::setup_state().exists()
}

/// For `status`: how the machine's lookups get around the proxy that was set up for them.
pub(super) async fn bypasses(args: &Args) -> Result<Vec<String>> {
    let state = args.flags.running_state(PROGRAM)?;
    Ok(match is_the_machines(state.path()) {
        false => Vec::new(),
        true if probe::system_asks(state.path()).await? => machine::other_resolvers(),
        true => vec![UNUSED.into()],
    })
}

async fn system(args: &Args, listening: &[SocketAddr], findings: &mut Findings) -> Result<()> {
    let state = args.flags.running_state(PROGRAM)?;
    if !listening.iter().any(|address| address.port() == 53) {
        let text = "the proxy is not on port 53, so this machine uses it only if another resolver forwards to it";
        return warn("system", text);
    }
    if !probe::system_asks(state.path()).await? {
        return match is_the_machines(state.path()) {
            true => findings.add("system", Err(UNUSED.into())),
            false => warn("system", UNUSED),
        };
    }
    let well = "this machine's lookups reach the proxy";
    findings.add("system", Ok(well.into()))?;
    let mut others = machine::other_resolvers().into_iter();
    others.try_for_each(|other| findings.add("system", Err(other)))
}

fn warn(topic: &str, text: &str) -> Result<()> {
    print(format_args!("WARNING  {topic}: {text}\n"))
}

fn validating_stub(status: &Status) -> Finding {
    match status.key_lookups >= STUB_MIN_KEY_LOOKUPS.max(status.lookups() / STUB_MIN_SHARE) {
        true => Err(format!(
            "{} lookups of DS and DNSKEY took the route for misses, and showed their zones: something validates behind the proxy, which does so already; set DNSSEC=no in systemd-resolved, or turn DNSSEC off in Pi-hole",
            status.key_lookups
        )),
        false => Ok("none asks for DNSSEC keys in bulk".into()),
    }
}

/// Sends each upstream server a name that the proxy counts, should it come back.
async fn forwarding_loop(args: &Args, status: &Status, upstream: Option<SocketAddr>) -> Finding {
    let mut upstreams = status.forwards.clone();
    upstreams.extend(upstream.map(|server| ("example.com.".to_owned(), server)));
    let mut seen = status.loop_probes;
    for (suffix, server) in upstreams {
        let Ok(probe) = parse_name(&probe::name_below(&suffix)) else {
            continue;
        };
        let query = recursive_query(&probe, RecordType::A);
        ask_resolvers(&[server], &query).await.map_err(|error| {
            format!(
                "{server} does not answer ({error}); start it, or change --forward or --on-miss"
            )
        })?;
        let status = ask::<Status>(args, Request::Status).await;
        let now = status.map_err(|error| error.to_string())?.loop_probes;
        if now > std::mem::replace(&mut seen, now) {
            return Err(format!(
                "{server} sends queries back to the proxy, in a loop; give it another upstream, or stop forwarding to it"
            ));
        }
    }
    Ok("no loop".into())
}
