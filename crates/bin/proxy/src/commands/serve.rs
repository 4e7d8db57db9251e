//! Running as the machine's resolver.

use std::sync::Arc;

use anyhow::{Result, ensure};
use pdns_daemon::control::Control;
use pdns_daemon::{Daemon, Starting, Tls, bind};
use pdns_net::{Limits, Listener, Port};

use super::args::{Args, DEFAULT_LISTEN, PROGRAM};
use super::reload::Configuration;
use super::running::Running;
use super::settings;
use crate::archive::Archive;
use crate::clock;
use crate::dashboard::{Away, Dashboard, Door, Origin};
use crate::front::Front;
use crate::resolver::Resolver;
use crate::rules::Rules;
use crate::upkeep::Upkeep;

pub(super) async fn run(args: &Args) -> Result<()> {
    let starting = Starting::new()?;
    let settings = match args.flags.check_config {
        true => settings::read(args)?,
        false => settings::read_to_serve(args)?,
    };
    let (rules, observer) = (settings.rules.clone(), settings.observer.clone());
    let (resolver, driver) = Resolver::new(settings)?;
    let (tls, trust) = (
        args.tls.load(&args.flags, PROGRAM)?,
        settings::trust_for_lists(args)?,
    );
    let encrypted = [&args.listen_tls, &args.listen_https, &args.listen_away];
    ensure!(
        tls.is_some() || encrypted.iter().all(|it| it.is_empty()),
        "--listen-tls, --listen-https and --listen-away need --tls-cert and --tls-key, or --acme"
    );
    if args.flags.check_config {
        return pdns_daemon::config_is_valid();
    }

    let daemon = starting.start(&args.flags)?;
    observer.publish_metrics(&daemon);
    observer.log().set_capacity(args.query_log);
    let (resolver, clients) = (Arc::new(resolver), settings::clients(args));
    let front = Arc::new(Front::new(
        resolver.clone(),
        rules.clone(),
        observer.clone(),
        args.cache_size,
        clients,
    ));
    let (tasks, state) = (&daemon.tasks, args.flags.open_state(PROGRAM)?);
    let archive = Arc::new(Archive::open(state.clone(), observer.clone()));
    listen(args, &front, tls.as_ref(), &daemon)?;
    let away = listen_away(args, &front, &rules, tls.as_ref(), &daemon)?;
    let socket = Control::bind(state.path()).await?;
    let upkeep = Upkeep::start(
        front.clone(),
        resolver.clone(),
        rules.clone(),
        observer.clone(),
        trust,
        &daemon,
    );
    tasks.spawn("the keeping of the counts", archive.clone().keep());
    let door = args.dashboard.map(|address| {
        let socket = bind("--dashboard", address, Port::tcp)?;
        let address = socket.local_addr()?;
        tracing::info!(%address, "the dashboard is listening; `pdns-proxy dashboard` prints its address");
        let origin = Origin::new(address, tls, &args.tls.host);
        let door = Arc::new(Door::new(origin, state.clone())?);
        let dashboard = Dashboard {
            door: door.clone(),
            away: away.clone(),
            archive: archive.clone(),
            upkeep: upkeep.clone(),
            front: front.clone(),
            rules: rules.clone(),
            observer: observer.clone(),
            receipts: Default::default(),
        };
        tasks.spawn("the dashboard", Arc::new(dashboard).serve(socket));
        anyhow::Ok(door)
    });

    let time = resolver.clock().clone();
    let keeping = clock::keep(time.clone(), state.clone());
    tasks.spawn("the keeping of the time", keeping);
    let (mut condition, readiness) = (resolver.condition(), daemon.clone());
    tasks.spawn("the report of readiness", async move {
        while condition.changed().await.is_ok() {
            let now = *condition.borrow_and_update();
            let lack = "no resolver answers; `pdns-proxy status` says why";
            let trouble = (!now.ready || now.given_up).then(|| lack.into());
            readiness.health.waits("the resolver", trouble);
            readiness.has_started();
        }
    });
    tasks.spawn("the private path", driver.run());
    let maintaining = resolver.clone();
    tasks.spawn("the route for misses", async move {
        maintaining.miss().maintain().await
    });
    let running = Arc::new(Running {
        args: args.clone(),
        configuration: Configuration::new(args).into(),
        door: door.transpose()?,
        away,
        upkeep,
        front,
        resolver,
        rules,
        observer,
    });
    let (mut hangups, reloading) = (daemon.hangups(), running.clone());
    tasks.spawn("the reloading", async move {
        while hangups.changed().await.is_ok() {
            reloading.hang_up();
        }
    });
    let reply = move |request| Arc::clone(&running).reply(request);
    tasks.spawn("the control socket", socket.serve(reply));
    let outcome = daemon.wait().await;
    clock::save(&time, &state);
    archive.save();
    outcome
}

fn listen(args: &Args, front: &Arc<Front>, tls: Option<&Tls>, daemon: &Daemon) -> Result<()> {
    let listener = Listener::new(Arc::clone(front), Limits::default(), daemon.shutdown());
    let tasks = &daemon.tasks;
    for address in args.flags.listen_or(DEFAULT_LISTEN) {
        let (udp, tcp) = bind("--listen", address, Port::plain)?;
        tracing::info!(address = %udp.local_addr()?, "DNS is listening");
        let datagrams = listener.clone().udp(udp);
        tasks.serve_on_thread("the UDP listener", async { Ok(datagrams.await?) });
        tasks.serve("the TCP listener", listener.clone().tcp(tcp));
    }
    let Some(tls) = tls else { return Ok(()) };
    tls.keep_fresh(daemon);
    for &address in &args.listen_tls {
        let socket = bind("--listen-tls", address, Port::tcp)?;
        tracing::info!(address = %socket.local_addr()?, "DoT is listening");
        let serving = listener.clone().tls(socket, tls.server_config());
        tasks.serve("the DoT listener", serving);
    }
    for &address in &args.listen_https {
        let socket = bind("--listen-https", address, Port::tcp)?;
        tracing::info!(address = %socket.local_addr()?, "DoH is listening");
        let serving = listener.clone().https(socket, tls.server_config());
        tasks.serve("the DoH listener", serving);
    }
    Ok(())
}

/// Returns the first listener, which is the one that the devices' addresses name.
fn listen_away(
    args: &Args,
    front: &Arc<Front>,
    rules: &Arc<Rules>,
    tls: Option<&Tls>,
    daemon: &Daemon,
) -> Result<Option<Arc<Away>>> {
    let Some(tls) = tls else { return Ok(None) };
    let mut first = None;
    for &address in &args.listen_away {
        let socket = bind("--listen-away", address, Port::tcp)?;
        let address = socket.local_addr()?;
        tracing::info!(%address, "DoH is listening for the devices' secret addresses");
        let away = first.get_or_insert_with(|| {
            Arc::new(Away {
                origin: Origin::new(address, Some(tls.clone()), &args.tls.host),
                front: front.clone(),
                rules: rules.clone(),
            })
        });
        let serving = away.clone().serve(socket, tls.clone(), daemon.shutdown());
        daemon.tasks.serve("the listener for away", serving);
    }
    Ok(first)
}
