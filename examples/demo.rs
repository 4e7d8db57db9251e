//! The whole system on loopback: a small DNS tree, and the real server, proxy and front.

use anyhow::{Result, ensure};
use pdns_testbed::{Certificate, Plan, Program, Tree, Wiretap, Zone, binary, eventually};
use pdns_wire::http::QUERY_PATH;
use tokio::process::Command;

const RESOLVER: &str = "resolver.example";
const LISTED: &str = "www.shop.example";
const UNLISTED: &str = "oncology.clinic.example";

struct Demo {
    tree: Tree,
    certificate: Certificate,
    /// Stands where the resolver's TLS ends, so it sees just what the resolver sees.
    tap: Wiretap,
}

impl Demo {
    async fn proxy(&self) -> Result<Program> {
        let launch = self.tree.launch("pdns-proxy", &self.certificate)?;
        launch
            .args(["--server", &self.tap.url(RESOLVER)])
            .ready()
            .await
    }

    /// Looks `name` up through `proxy`, and shows what the user and the resolver saw.
    async fn look_up(&self, proxy: &Program, name: &str, route: &str) -> Result<()> {
        self.tap.take();
        let mut query = Command::new(binary("pdns-proxy")?);
        let output = query
            .args(["query", name, "--state-dir"])
            .arg(proxy.path("state"))
            .output()
            .await?;
        let shown = String::from_utf8(output.stdout)?;
        println!("   $ pdns-proxy query {name}");
        shown.lines().for_each(|line| println!("   {line}"));
        ensure!(
            shown.contains(&format!("route    {route}")),
            "the route should have been {route}"
        );

        for (request, response) in self
            .tap
            .take()
            .iter()
            .filter(|(request, _)| request.uri().path() == QUERY_PATH)
        {
            let body = request.body();
            let end = String::from_iter(
                body[body.len() - 12..]
                    .iter()
                    .map(|byte| format!("{byte:02x}")),
            );
            println!(
                "   The resolver got {} bytes, …{end}, and sent {}.",
                body.len(),
                response.body().len()
            );
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    pdns_testbed::until_signal(walk()).await
}

async fn walk() -> Result<()> {
    pdns_testbed::build(&["pdns-server", "pdns-proxy", "pdns-auth"])?;
    println!("Starting a DNS tree, pdns-server, pdns-auth and two users' pdns-proxy…");
    let mut tree = Plan::new()
        .zone(Zone::new("shop.example.", "* A 192.0.2.1").signed())
        .zone(
            Zone::new("clinic.example.", "* A 192.0.2.2")
                .signed()
                .on("clinic"),
        )
        .serve()?;
    // With every name server on the way speaking DoT, the default route for misses is iteration.
    let name_servers = ["ns-root", "ns-tld.example", "ns-clinic.clinic.example"];
    let certificate = Certificate::new(&[&[RESOLVER], &name_servers[..]].concat())?;
    tree.offer_tls("root", &certificate)?;
    tree.offer_tls("tld", &certificate)?;
    let (front, _) = tree.front("clinic", tree.backend("clinic"), &certificate)?;
    let server = tree
        .launch("pdns-server", &certificate)?
        .args(["--name", RESOLVER])
        .file("--names", "names.txt", LISTED)?
        .ready()
        .await?;
    let tap = Wiretap::start(&certificate, &server.url(RESOLVER))?;
    let front = front
        .args(["--resolver", &tap.url(RESOLVER), "--delay", "uniform:2s"])
        .ready()
        .await?;
    let demo = Demo {
        tree,
        certificate,
        tap,
    };
    let (first, second) = (demo.proxy().await?, demo.proxy().await?);

    println!("\n1. A hit: the resolver has {LISTED} on its list.");
    demo.look_up(&first, LISTED, "pir").await?;
    println!(
        "\n2. A miss looks the same to the resolver. The proxy then asks the zone's server itself, over TLS."
    );
    demo.look_up(&first, UNLISTED, "iterative").await?;
    println!(
        "\n3. That server pushes the name after a random delay. For a second user it is a hit."
    );
    let stored = async || {
        front
            .metric("pdns_auth_pushes_total{outcome=\"stored\"")
            .await
            .ok()
            .filter(|&count| count > 0.0)
    };
    eventually("the name is pushed", stored).await?;
    demo.look_up(&second, UNLISTED, "pir").await?;

    let address = first.address();
    println!(
        "\nWhere a name server has no TLS, a miss goes through public relays, which this demo lacks."
    );
    println!("All stays up until Ctrl-C. {LISTED} and any name under clinic.example work:");
    println!("   dig @{} -p {} {LISTED}", address.ip(), address.port());
    if std::env::args().any(|argument| argument == "--exit") {
        return Ok(());
    }
    std::future::pending().await
}
