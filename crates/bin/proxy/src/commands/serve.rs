//! Running as the machine's resolver.

use std::sync::Arc;

use anyhow::{Result, ensure};
use pdns_daemon::control::Control;
use pdns_daemon::{Daemon, Starting, Tls, bind};
use pdns_net::{Limits, Listener, Port};

use super::args::{Args, DEFAULT_LISTEN, PROGRAM};
use super::reload::Reloader;
use super::running::Running;
use super::settings;
use crate::clock;
use crate::dashboard::{Dashboard, Door};
use crate::front::{Clients, Downloads, Front};
use crate::resolver::Resolver;

pub(super) async fn run(args: &Args) -> Result<()> {
    let starting = Starting::new()?;
    let (resolver, driver) = Resolver::new(match args.flags.check_config {
        true => settings::read(args)?,
        false => settings::read_to_serve(args)?,
    })?;
    let (tls, trust) = (args.tls.load()?, settings::trust_for_lists(args)?);
    let encrypts = !(args.listen_tls.is_empty() && args.listen_https.is_empty());
    ensure!(
        tls.is_some() || !encrypts,
        "--listen-tls and --listen-https need --tls-cert and --tls-key"
    );
    if args.flags.check_config {
        return pdns_daemon::config_is_valid();
    }

    let daemon = starting.start(&args.flags)?;
    resolver.observer.metrics.publish(&daemon);
    resolver.observer.log.set_capacity(args.query_log);
    let front = Arc::new(Front::new(
        resolver,
        args.cache_size,
        Clients::new(&args.allow_client, &args.deny_client),
    ));
    front.report_troubles();
    listen(args, &front, tls, &daemon)?;
    let (tasks, state) = (&daemon.tasks, args.flags.open_state(PROGRAM)?);
    let socket = Control::bind(state.path()).await?;
    let time = front.resolver.clock.clone();
    let keeping = clock::keep(time.clone(), state.clone());
    tasks.spawn("the keeping of the time", keeping);
    let dashboard = args.dashboard.map(|address| {
        let socket = bind("--dashboard", address, Port::tcp)?;
        tracing::info!(address = %socket.local_addr()?, "the dashboard is listening; `pdns-proxy dashboard` prints its address");
        let door = Door::new(socket.local_addr()?, state.clone())?;
        let dashboard = Arc::new(Dashboard { front: Arc::clone(&front), door });
        tasks.spawn("the dashboard", Arc::clone(&dashboard).serve(socket));
        anyhow::Ok(dashboard)
    });
    let dashboard = dashboard.transpose()?;

    let downloads = Arc::new(Downloads::new(Arc::clone(&front), trust));
    let reloader = Arc::new(Reloader::new(
        args,
        Arc::clone(&front),
        Arc::clone(&downloads),
    ));
    let (mut hangups, reloading) = (daemon.hangups(), Arc::clone(&reloader));
    tasks.spawn("the reloading", async move {
        while hangups.changed().await.is_ok() {
            reloading.run_in_background();
        }
    });
    tasks.spawn(
        "the downloading of lists",
        async move { downloads.run().await },
    );

    let [housekeeping, maintaining] = [&front; 2].map(Arc::clone);
    let (mut condition, readiness) = (front.resolver.private.condition(), daemon.clone());
    tasks.spawn("the report of readiness", async move {
        while condition.changed().await.is_ok() {
            readiness.set_ready(condition.borrow_and_update().ready);
        }
    });
    tasks.spawn("the private path", driver.run());
    tasks.spawn("the housekeeping", async move {
        housekeeping.keep_house().await
    });
    tasks.spawn("the route for misses", async move {
        maintaining.resolver.miss().maintain().await
    });
    let following = Arc::clone(&front);
    tasks.spawn("the search for a NAT64", async move {
        following.follow_nat64().await
    });
    let running = Arc::new(Running {
        args: args.clone(),
        front,
        reloader,
        dashboard,
    });
    let reply = move |request| Arc::clone(&running).reply(request);
    tasks.spawn("the control socket", socket.serve(reply));
    let outcome = daemon.wait().await;
    clock::save(&time, &state);
    outcome
}

fn listen(args: &Args, front: &Arc<Front>, tls: Option<Tls>, daemon: &Daemon) -> Result<()> {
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
        tasks.serve(
            "the DoT listener",
            listener.clone().tls(socket, tls.server_config()),
        );
    }
    for &address in &args.listen_https {
        let socket = bind("--listen-https", address, Port::tcp)?;
        tracing::info!(address = %socket.local_addr()?, "DoH is listening");
        tasks.serve(
            "the DoH listener",
            listener.clone().https(socket, tls.server_config()),
        );
    }
    Ok(())
}
