//! A tree, a server with a tap before it, and the ways to ask a proxy.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hickory_proto::op::{Edns, Message, Query};
use hickory_proto::rr::RecordType;
use hickory_proto::rr::rdata::opt::EdnsOption;
use http::Request;
use pdns_dns::message::recursive_query;
use pdns_net::Network;
use pdns_testbed::{Certificate, Launch, Plan, Program, Tree, Wiretap, Zone, binary, name};
use pdns_wire::http::QUERY_PATH;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::{ONE, TWO};

pub(crate) struct World {
    pub(crate) tree: Tree,
    pub(crate) certificate: Certificate,
    pub(crate) server: Program,
    pub(crate) tap: Wiretap,
}

/// `clinic.example.` is signed, and has an address for every name.
pub(crate) fn plan() -> Plan {
    let clinic = format!(
        "* A {ONE}\nbrief 1 A {ONE}\ncloaked CNAME ads.cdn.plain.\nintranet CNAME wiki.corp.plain.\nalias CNAME edge.cdn.plain."
    );
    Plan::new()
        .zone(Zone::new("clinic.example.", &clinic).signed())
        .zone(Zone::new("cdn.plain.", &format!("* A {TWO}")).on("cdn"))
}

impl World {
    /// The usual tree, and a server that lists `names`.
    pub(crate) async fn listing(names: &[&str]) -> Result<Self> {
        Self::new(plan().serve()?, names, &[]).await
    }

    pub(crate) async fn new(tree: Tree, names: &[&str], flags: &[&str]) -> Result<Self> {
        Self::certified(tree, Certificate::new(&["pir.example"])?, names, flags).await
    }

    pub(crate) async fn certified(
        tree: Tree,
        certificate: Certificate,
        names: &[&str],
        flags: &[&str],
    ) -> Result<Self> {
        let mut server = Program::launch("pdns-server")?.args([
            "--name=pir.example",
            "--cache-size=1MiB",
            "--threads=1",
        ]);
        if !names.is_empty() {
            server = server.file("--names", "names", names.join("\n"))?;
        }
        let server = server
            .args(tree.flags())
            .args(certificate.flags())
            .args(flags)
            .ready()
            .await?;
        let tap = Wiretap::start(&certificate, &server.url("pir.example"))?;
        Ok(Self {
            tree,
            certificate,
            server,
            tap,
        })
    }

    pub(crate) fn flags(&self) -> Vec<String> {
        [
            self.tree.flags(),
            self.certificate.flags(),
            vec![format!("--server={}", self.tap.url("pir.example"))],
        ]
        .concat()
    }

    /// A proxy that iterates, so that the tree shows what it lets out.
    pub(crate) fn launch(&self) -> Result<Launch> {
        Ok(self.launch_as_is()?.args(["--on-miss=iterate"]))
    }

    /// One at default flags.
    pub(crate) fn launch_as_is(&self) -> Result<Launch> {
        Ok(Program::launch("pdns-proxy")?.args(self.flags()))
    }

    /// It iterates, unless `flags` choose a route.
    pub(crate) async fn proxy(&self, flags: &[&str]) -> Result<Program> {
        let launch = match flags.iter().any(|it| it.starts_with("--on-miss")) {
            true => self.launch_as_is(),
            false => self.launch(),
        };
        launch?.args(flags).ready().await
    }

    /// The requests that reached the resolver since the last call.
    pub(crate) fn take_requests(&self) -> Vec<Request<Bytes>> {
        self.tap
            .take()
            .into_iter()
            .map(|(request, _)| request)
            .collect()
    }

    /// The PIR queries among them.
    pub(crate) fn take_queries(&self) -> Vec<Request<Bytes>> {
        self.take_requests()
            .into_iter()
            .filter(|request| request.uri().path() == QUERY_PATH)
            .collect()
    }

    /// The names that reached any name server since the last call.
    pub(crate) fn take_heard(&self) -> Vec<String> {
        self.tree
            .memory()
            .take_heard()
            .iter()
            .map(|heard| heard.name.to_ascii())
            .collect()
    }
}

pub(crate) async fn ask(proxy: &Program, host: &str, kind: RecordType) -> Result<Message> {
    let mut query = Message::query();
    query
        .add_query(Query::query(name(host), kind))
        .set_edns(Edns::new());
    Ok(Network::default()
        .udp_then_tcp(proxy.address(), &query, Duration::from_secs(60))
        .await?)
}

/// A name's addresses, or else the reply's code and its Extended DNS Error.
pub(crate) async fn look_up(proxy: &Program, host: &str) -> Result<String> {
    let reply = ask(proxy, host, RecordType::A).await?;
    let addresses: Vec<_> = reply
        .answers
        .iter()
        .filter_map(|record| Some(record.data.ip_addr()?.to_string()))
        .collect();
    let code = if addresses.is_empty() {
        format!("{:?}", reply.response_code)
    } else {
        addresses.join(" ")
    };
    Ok(
        match reply.edns.as_ref().and_then(|edns| edns.option(15.into())) {
            Some(EdnsOption::Unknown(_, data)) => format!("{code} EDE {}", data[1]),
            _ => code,
        },
    )
}

/// How many lookups took this route.
pub(crate) async fn routed(proxy: &Program, route: &str) -> Result<f64> {
    proxy
        .metric(&format!(
            "pdns_proxy_lookup_seconds_count{{route=\"{route}\""
        ))
        .await
}

/// Whether a command succeeded, and all that it printed.
pub(crate) async fn run(mut command: Command) -> Result<(bool, String)> {
    let program = command.get_program().to_owned();
    let output = tokio::task::spawn_blocking(move || command.output())
        .await?
        .with_context(|| format!("cannot run {program:?}"))?;
    Ok((
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

/// Runs `pdns-proxy` with the state folder of a running one.
pub(crate) async fn control(proxy: &Program, arguments: &[&str]) -> Result<(bool, String)> {
    let mut command = Command::new(binary("pdns-proxy")?);
    command
        .args(arguments)
        .arg("--state-dir")
        .arg(proxy.path("state"));
    run(command).await
}

/// What a command printed. It must succeed.
pub(crate) async fn tell(proxy: &Program, words: &str) -> Result<String> {
    let (succeeded, output) = control(proxy, &Vec::from_iter(words.split(' '))).await?;
    ensure!(succeeded, "{words}: {output}");
    Ok(output)
}

/// What a command printed. It must fail.
pub(crate) async fn refusal(proxy: &Program, words: &str) -> Result<String> {
    let (succeeded, output) = control(proxy, &Vec::from_iter(words.split(' '))).await?;
    ensure!(!succeeded, "{words}: {output}");
    Ok(output)
}

/// Those of these hosts of the clinic that get no address, when 127.0.0.`device` asks.
pub(crate) async fn blocked_for(proxy: &Program, device: u8, hosts: &str) -> Result<String> {
    let mut blocked = Vec::new();
    for host in hosts.split(' ') {
        let reply = ask_from(proxy, device, &format!("{host}.clinic.example")).await?;
        blocked.extend(reply.answers.is_empty().then_some(host));
    }
    Ok(blocked.join(" "))
}

pub(crate) async fn ask_from(proxy: &Program, device: u8, host: &str) -> Result<Message> {
    let socket = UdpSocket::bind((Ipv4Addr::new(127, 0, 0, device), 0)).await?;
    let query = recursive_query(&name(host), RecordType::A).to_vec()?;
    socket.send_to(&query, proxy.address()).await?;
    let mut reply = vec![0; 4096];
    let length = timeout(Duration::from_secs(60), socket.recv(&mut reply)).await??;
    Ok(Message::from_vec(&reply[..length])?)
}

/// What `dig` prints. It must get a reply.
pub(crate) async fn dig(server: SocketAddr, arguments: &str) -> Result<String> {
    let mut dig = Command::new("dig");
    dig.args([
        "-r",
        "+time=30",
        "-p",
        &server.port().to_string(),
        &format!("@{}", server.ip()),
    ])
    .args(arguments.split(' '));
    let (succeeded, output) = run(dig).await?;
    ensure!(succeeded, "dig {arguments}: {output}");
    Ok(output)
}
