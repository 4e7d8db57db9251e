//! Turns the flags, and the files that they name, into each room's settings.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pdns_attestation::{Guard, Policy, Role, Subscription};
use pdns_daemon::Source;
use pdns_https::{Clock, Endpoint, Trust};
use pdns_lists::block::Choice;
use pdns_recursor::Recursor;

use super::args::{Args, DEFAULT_LISTEN, OnMiss, OnOutage, PROGRAM, Rebinding, Shortcut};
use crate::clients::Clients;
use crate::observe::Observer;
use crate::outcome::Exposure;
use crate::private::{self, Driver, Timing};
use crate::resolver::{Forwarding, InTrouble, Resolver};
use crate::rules::{self, Rules, reaches};
use crate::{clock, miss, resolver};

/// One for a single command, which knows the network's NAT64.
pub(super) async fn resolver(args: &Args) -> Result<(Resolver, Driver)> {
    let (resolver, driver) = Resolver::new(read(args)?)?;
    resolver.discover_nat64().await;
    Ok((resolver, driver))
}

/// Reads every file and checks every flag. A list in a file that is of no use is an error too.
pub(super) fn read(args: &Args) -> Result<resolver::Settings> {
    let settings = read_to_serve(args)?;
    let shelf = settings.rules.shelf();
    let troubles = Vec::from_iter(shelf.troubles(|it| matches!(it, Source::File(_))));
    ensure!(troubles.is_empty(), "{}", troubles.join("; "));
    Ok(settings)
}

/// [`read`], for a proxy that must start even if a list is bad.
pub(super) fn read_to_serve(args: &Args) -> Result<resolver::Settings> {
    let flags = &args.flags;
    let (roots, state) = (flags.roots()?, flags.state(PROGRAM).ok());
    let (listening, insecure) = (flags.listen_or(DEFAULT_LISTEN), roots.insecure.clone());
    let rules = Rules::new(rules(args), listening.clone(), state.clone())?;
    let recursor = Recursor::builder(roots);
    let clock = clock::load(state.as_ref());
    let miss = route(args, &clock)?;
    let in_trouble = match args.on_outage {
        OnOutage::Auto if args.on_miss.has_two_hops() => InTrouble::Relay,
        OnOutage::Miss if args.on_miss != OnMiss::Refuse => InTrouble::Miss,
        _ => InTrouble::Refuse,
    };
    let in_outage = match (in_trouble, args.on_miss) {
        (InTrouble::Refuse, _) => None,
        (InTrouble::Relay, _) | (_, OnMiss::Relayed | OnMiss::Odoh | OnMiss::Tor) => {
            Some(Exposure::Relayed)
        }
        (InTrouble::Miss, _) => Some(Exposure::WithAddress),
    };
    warn_of_unused_flags(args);
    ensure!(
        !args.server.is_empty(),
        "no resolver is named; run `pdns-proxy setup` with its link, or give --server https://host[:port][=IP]"
    );
    let private = private::Settings {
        servers: args.server.clone(),
        trust: flags.trust_unless(&args.pin)?.despite_slow_clock(&clock),
        token: token(args)?,
        hot_budget: args.hot_budget,
        timing: Timing {
            outage_after: args.outage_after,
            cover: args.cover,
            is_hopeful: in_trouble != InTrouble::Relay,
        },
        clock,
    };
    Ok(resolver::Settings {
        rules: rules.into(),
        observer: Observer::new(&args.server, in_outage).into(),
        forwarding: Forwarding {
            listening,
            insecure,
        },
        private,
        miss,
        in_trouble,
        recursor,
        state,
        network: flags.network(),
        nat64: resolver::Nat64::new(args.dns64, args.on_miss.resolver()),
        is_public_tree: flags.root_hints.is_none(),
    })
}

pub(super) fn clients(args: &Args) -> Clients {
    Clients::new(&args.allow_client, &args.deny_client)
}

pub(super) fn rules(args: &Args) -> rules::Settings {
    let lists = Choice {
        block: args.block.clone(),
        block_domains: args.block_domains.clone(),
        allow: args.allow.clone(),
    };
    let choices = args.device.iter().map(|it| &it.lists).chain([&lists]);
    let is_url = |(source, _)| matches!(source, Source::Url(_));
    let has_url = choices.flat_map(Choice::keys).any(is_url);
    if args.on_miss == OnMiss::Refuse && has_url {
        tracing::warn!(
            "with --on-miss refuse, a list's host is found only in --hosts or by --forward"
        );
    }
    rules::Settings {
        hosts: args.hosts.clone(),
        lists,
        devices: args.device.clone(),
        forwards: args.forward.clone(),
        blocks_rebinding: args.rebinding == Rebinding::Block,
    }
}

/// The downloader adds the system's authorities, of which a machine that uses pins may have none.
pub(super) fn trust_for_lists(args: &Args) -> Result<Trust> {
    match args.flags.ca_file {
        Some(_) => args.flags.trust(),
        None => Ok(Trust::pins([])),
    }
}

fn route(args: &Args, clock: &Clock) -> Result<miss::Settings> {
    let doh = || {
        ensure!(!args.doh.is_empty(), "this --on-miss route needs --doh URL");
        Ok(args.doh.clone())
    };
    let trust = || anyhow::Ok(args.flags.trust()?.despite_slow_clock(clock));
    // A warning would do for other flags. Here the user relies on a check that would not be made.
    ensure!(
        !attests(args) || matches!(args.on_miss, OnMiss::Dot | OnMiss::Odoh),
        "--attest-policy and --attest-service need --on-miss dot or odoh; no other route can prove what it runs"
    );
    Ok(match args.on_miss {
        OnMiss::Refuse => miss::Settings::Refuse,
        OnMiss::Auto | OnMiss::Relayed => miss::Settings::Relayed {
            directory: directory(args, clock)?.into(),
            clock: clock.clone(),
            iterates: args.on_miss == OnMiss::Auto,
        },
        OnMiss::Iterate => miss::Settings::Iterate {
            takes_shortcuts: args.shortcut == Shortcut::Trust,
        },
        OnMiss::Doh => miss::Settings::Doh(doh()?, trust()?.allowing_http1()),
        OnMiss::Tor => {
            let lack = "--on-miss tor needs --socks ADDR:PORT; Tor's is 127.0.0.1:9050";
            let socks = args.socks.context(lack)?;
            miss::Settings::Tor(doh()?, trust()?.allowing_http1(), socks)
        }
        OnMiss::Dot => {
            let lack = "--on-miss dot needs --dot tls://HOST[=IP]";
            ensure!(!args.dot.is_empty(), lack);
            let trust = args.flags.trust_unless(&args.dot_pin)?;
            let trust = trust.despite_slow_clock(clock);
            let attestation = attestation(args, Role::Resolver, &trust, clock)?;
            miss::Settings::Dot(args.dot.clone(), trust, attestation)
        }
        OnMiss::Odoh => {
            let trust = trust()?.allowing_http1();
            let attestation = attestation(args, Role::Target, &trust, clock)?;
            miss::Settings::Odoh {
                ends: odoh(args)?.into(),
                trust,
                attestation,
                direct_keys: args.odoh_direct_keys,
            }
        }
        OnMiss::Resolver(address) => {
            let is_own = reaches(address, &args.flags.listen_or(DEFAULT_LISTEN));
            ensure!(!is_own, "--on-miss {address} is this proxy's own address");
            miss::Settings::Resolver(address)
        }
    })
}

fn directory(args: &Args, clock: &Clock) -> Result<miss::Source> {
    // Whoever names a private authority for a resolver still meets public mirrors and name servers.
    let both = [trust_for_lists(args)?, Trust::system()];
    let trust = Trust::roots(both.iter().flat_map(Trust::authorities).cloned());
    Ok(miss::Source {
        mirrors: args.directory.clone(),
        key: args.directory_key.clone(),
        selection: miss::Selection {
            relays: args.relay.clone(),
            servers: args.relay_server.clone(),
        },
        trust: trust.despite_slow_clock(clock).allowing_http1(),
        state: args.flags.state(PROGRAM).ok(),
        writes_copies: args.command.is_none(),
    })
}

pub(super) fn attests(args: &Args) -> bool {
    args.attest_policy.is_some() || args.attest_service.is_some()
}

fn attestation(
    args: &Args,
    role: Role,
    trust: &Trust,
    clock: &Clock,
) -> Result<Option<miss::Attestation>> {
    let mut guard = Guard::new(role, trust.clone());
    if let Some(path) = &args.attest_policy {
        guard = guard.policy(Policy::load(path).context("--attest-policy")?);
    }
    let mut subscription = None;
    if let Some((service, publisher)) = args.attest_service.clone().zip(args.attest_service_key) {
        ensure!(
            service.path().is_none(),
            "--attest-service takes no path; write https://host[:port][=IP]"
        );
        let trust = args.flags.trust()?.despite_slow_clock(clock);
        let state = args.flags.state(PROGRAM).ok();
        let shared = Arc::new(Subscription::new(service, publisher, trust, state));
        guard = guard.subscription(Arc::clone(&shared));
        subscription = Some(shared);
    }
    let guard = Arc::new(guard);
    Ok(attests(args).then_some(miss::Attestation {
        guard,
        subscription,
    }))
}

fn odoh(args: &Args) -> Result<[Endpoint; 2]> {
    let (relay, target) = (args.odoh_relay.clone(), args.odoh_target.clone());
    let relay = relay.context("--on-miss odoh needs --odoh-relay URL")?;
    let target = target.context("--on-miss odoh needs --odoh-target URL")?;
    let same = |other: &Endpoint| {
        other.host() == target.host()
            || (other.address().is_some() && other.address() == target.address())
    };
    if args.server.iter().any(same) {
        tracing::warn!(
            "--odoh-target is the PDNS resolver's own host, which could match a miss to your PIR query by their time; choose another operator's target"
        );
    }
    if same(&relay) {
        tracing::warn!(
            "--odoh-relay and --odoh-target are one host, which then sees both who asks and what"
        );
    }
    Ok([relay, target])
}

/// A user who names a private route and forgets to choose it believes that misses are hidden.
fn warn_of_unused_flags(args: &Args) {
    let check = |flag, given: bool, routes: &[OnMiss]| {
        if given && !routes.contains(&args.on_miss) {
            tracing::warn!("{flag} has no effect with this --on-miss");
        }
    };
    let relayed = &[OnMiss::Auto, OnMiss::Relayed];
    check("--relay", !args.relay.is_empty(), relayed);
    check("--relay-server", !args.relay_server.is_empty(), relayed);
    check("--odoh-relay", args.odoh_relay.is_some(), &[OnMiss::Odoh]);
    check("--socks", args.socks.is_some(), &[OnMiss::Tor]);
    check("--doh", !args.doh.is_empty(), &[OnMiss::Doh, OnMiss::Tor]);
    check("--dot", !args.dot.is_empty(), &[OnMiss::Dot]);
    check("--dot-pin", !args.dot_pin.is_empty(), &[OnMiss::Dot]);
    let takes_shortcuts = args.shortcut == Shortcut::Trust;
    check("--shortcut", takes_shortcuts, &[OnMiss::Iterate]);
}

pub(super) fn token(args: &Args) -> Result<Option<String>> {
    args.token_file
        .as_deref()
        .map(pdns_daemon::text::token)
        .transpose()
}
