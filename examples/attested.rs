//! A resolver proves what it runs, and a proxy holds it to that. It needs `swtpm`, a TPM in
//! software, but no hardware and no root, and its packets stay on loopback.

use anyhow::{Result, ensure};
use pdns_testbed::{Certificate, Plan, Program, Tpm, Tree, Zone, binary};
use tokio::process::Command;

const HOST: &str = "resolver.example";

struct Demo {
    tree: Tree,
    certificate: Certificate,
}

impl Demo {
    async fn start(&self, program: &str, arguments: &[&str]) -> Result<Program> {
        let launch = Program::launch(program)?.args(arguments);
        launch
            .args(self.tree.flags())
            .args(self.certificate.flags())
            .ready()
            .await
    }

    async fn inspect(&self, url: &str, flags: &[&str]) -> Result<String> {
        let mut inspect = Command::new(binary("pdns-attested")?);
        let output = inspect
            .args(["inspect", url])
            .args(flags)
            .args(self.certificate.flags())
            .output()
            .await?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn show(command: &str, output: &str) {
    println!("   $ {command}");
    output.lines().for_each(|line| println!("   {line}"));
}

/// Runs a command of the proxy's, and says whether it succeeded.
async fn ask(proxy: &Program, arguments: &[&str]) -> Result<bool> {
    let mut command = Command::new(binary("pdns-proxy")?);
    let output = command
        .args(arguments)
        .arg("--state-dir")
        .arg(proxy.path("state"))
        .output()
        .await?;
    show(
        &format!("pdns-proxy {}", arguments.join(" ")),
        &String::from_utf8(output.stdout)?,
    );
    Ok(output.status.success())
}

#[tokio::main]
async fn main() -> Result<()> {
    pdns_testbed::until_signal(walk()).await
}

async fn walk() -> Result<()> {
    #[cfg(not(test))]
    pdns_testbed::build(&["pdns-attested", "pdns-server", "pdns-proxy"])?;
    let tree = Plan::new()
        .zone(Zone::new("clinic.example.", "* A 192.0.2.1").signed())
        .serve()?;
    let demo = Demo {
        tree,
        certificate: Certificate::new(&[HOST])?,
    };

    println!(
        "1. An operator starts a resolver on a machine with a TPM. Anyone can see what it runs."
    );
    let tpm = Tpm::start().await?;
    let mut resolver = demo
        .start("pdns-attested", &["resolver", &tpm.flag()])
        .await?;
    let url = resolver.url(HOST).replace("https", "tls");
    show(
        &format!("pdns-attested inspect {url}"),
        &demo.inspect(&url, &[]).await?,
    );

    println!("\n2. A user saves that as a policy, and sends the proxy's misses there.");
    let policy = resolver.path("policy.toml");
    std::fs::write(&policy, demo.inspect(&url, &["--policy"]).await?)?;
    show(
        &format!("pdns-attested inspect {url} --policy > policy.toml"),
        "",
    );
    let server = demo.start("pdns-server", &["--cache-size=1MiB"]).await?;
    let policy = format!("--attest-policy={}", policy.display());
    let proxy = demo
        .start(
            "pdns-proxy",
            &[
                "--server",
                &server.url(HOST),
                "--on-miss=dot",
                "--dot",
                &url,
                &policy,
            ],
        )
        .await?;
    ensure!(
        ask(&proxy, &["query", "www.clinic.example"]).await?,
        "the lookup should have worked"
    );

    println!("\n3. The operator boots other software. The proxy sends it no query, and says why.");
    resolver.kill();
    tpm.measure(4)?;
    resolver.restart().await?;
    ensure!(
        !ask(&proxy, &["query", "oncology.clinic.example"]).await?,
        "the lookup should have failed"
    );
    ask(&proxy, &["status"]).await?;
    let queries = resolver.metric("pdns_attested_queries_total").await?;
    println!("   The changed resolver received {queries} queries.");
    ensure!(queries == 0.0, "it should have received none");
    Ok(())
}

#[test]
fn the_example_runs() -> Result<()> {
    main()
}
