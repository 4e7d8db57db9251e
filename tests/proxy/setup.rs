//! From `pdns-server invite` to a proxy that runs, and what a wrong pin or token does to it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use pdns_net::Link;
use pdns_testbed::dnscrypt::{Passes, Relays};
use pdns_testbed::{Program, Tree, binary, eventually};

use crate::ONE;
use crate::world::{World, control, look_up, plan, routed, run};

const HELD: &str = "held.clinic.example";

/// With a certificate of its own, and one token in a file with no final line end.
async fn private_server(tree: &Tree) -> Result<Program> {
    let server = Program::launch("pdns-server")?.args(tree.flags());
    let server = server.args(["--cache-size=1MiB", "--log-level=debug"]);
    let server = server.file("--tokens", "tokens", "0123456789abcdef mine")?;
    server.file("--names", "names", HELD)?.ready().await
}

/// Whether a command of the server's succeeded, and its standard output.
async fn operate(server: &Program, arguments: &[&str]) -> Result<(bool, String)> {
    let mut command = tokio::process::Command::new(binary("pdns-server")?);
    command
        .args(arguments)
        .arg("--state-dir")
        .arg(server.path("state"));
    let output = command.output().await?;
    Ok((output.status.success(), String::from_utf8(output.stdout)?))
}

async fn invite(server: &Program, flags: &[&str]) -> Result<Link> {
    Ok(operate(server, &[&["invite"], flags].concat())
        .await?
        .1
        .parse()?)
}

async fn set_up(link: &str, file: &Path, flags: &[String]) -> Result<(bool, String)> {
    let mut command = Command::new(binary("pdns-proxy")?);
    command.current_dir(file.parent().unwrap());
    command
        .args(["setup", link, "--write"])
        .arg(file)
        .args(flags);
    run(command).await
}

async fn configured(file: &Path) -> Result<Program> {
    let launch = Program::launch("pdns-proxy")?.args(["--config".as_ref(), file.as_os_str()]);
    launch
        .args(["--log-level=debug", "--outage-after=1s"])
        .ready()
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_makes_a_configuration_whose_token_works_until_it_is_revoked() -> Result<()> {
    let (tree, folder) = (plan().serve()?, tempfile::tempdir()?);
    let (server, file) = (
        private_server(&tree).await?,
        folder.path().join("proxy.toml"),
    );
    assert!(!operate(&server, &["invite"]).await?.0);
    let link = invite(&server, &["--cache-size=1MiB", "--user", "kitchen"]).await?;
    let token = link.token.clone().unwrap();

    std::fs::write(&file, "# mine")?;
    std::fs::write(folder.path().join("ads"), "ads.clinic.example")?;
    let flags = [
        tree.flags(),
        vec!["--block=ads".into(), "--on-miss=iterate".into()],
    ]
    .concat();
    let (worked, output) = set_up(&link.to_text(), &file, &flags).await?;
    assert!(
        worked && output.contains("zone's server") && output.contains("--on-miss"),
        "{output}"
    );
    assert_eq!(
        std::fs::read(folder.path().join("proxy.toml.old-1"))?,
        b"# mine"
    );
    for file in [&file, &file.with_extension("token")] {
        assert_eq!(file.metadata()?.permissions().mode() & 0o077, 0);
    }

    let proxy = configured(&file).await?;
    assert_eq!(look_up(&proxy, HELD).await?, ONE);
    assert_eq!(routed(&proxy, "pir").await?, 1.0);
    assert_eq!(
        look_up(&proxy, "ads.clinic.example").await?,
        "NXDomain EDE 15"
    );
    let (healthy, report) = control(&proxy, &["doctor"]).await?;
    assert!(healthy && report.contains("accepts the token"), "{report}");
    let (_, status) = operate(&server, &["status"]).await?;
    for part in ["of 2 tokens", "1 listed", "2 queries in the last minute"] {
        assert!(status.contains(part), "{status}");
    }

    std::fs::write(server.path("tokens"), "0123456789abcdef")?;
    server.hang_up()?;
    eventually("doctor finds the token revoked", async || {
        let (healthy, report) = control(&proxy, &["doctor"]).await.ok()?;
        (!healthy && report.contains("token is missing or wrong")).then_some(())
    })
    .await?;
    lets_nothing_out(&proxy, &tree).await?;
    for text in [output, report, status, proxy.log(), server.log()] {
        assert!(!text.contains(&token), "{text}");
    }
    Ok(())
}

/// For longer than an outage takes to begin.
async fn lets_nothing_out(proxy: &Program, tree: &Tree) -> Result<()> {
    for number in 0..4 {
        let found = look_up(proxy, &format!("secret{number}.clinic.example")).await?;
        assert!(found.starts_with("ServFail"), "{found}");
        tokio::time::sleep(std::time::Duration::from_millis(600)).await;
    }
    let heard = tree.memory().take_heard();
    assert!(
        heard
            .iter()
            .all(|it| !it.name.to_ascii().contains("secret"))
    );
    let (healthy, status) = control(proxy, &["status"]).await?;
    assert!(!healthy && status.contains("new link"), "{status}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cut_or_wrong_link_writes_nothing_and_a_wrong_pin_or_token_lets_nothing_out() -> Result<()>
{
    let (tree, folder) = (plan().serve()?, tempfile::tempdir()?);
    let server = private_server(&tree).await?;
    let link = invite(&server, &["--user=friend"]).await?;
    let (text, token) = (link.to_text(), link.token.clone().unwrap());
    let other_pin = "00".repeat(32).parse()?;
    let changed = |change: &dyn Fn(&mut Link)| {
        let mut link = link.clone();
        change(&mut link);
        link.to_text()
    };
    for (link, wanted) in [
        (text[..text.len() - 3].to_owned(), "cut off"),
        ("https://pir.example".into(), "no link"),
        (
            changed(&|link| link.pin = other_pin),
            "does not fit the link's pin",
        ),
        (changed(&|link| link.token = None), "token"),
        (
            changed(&|link| link.server = "https://127.0.0.1:1".parse().unwrap()),
            "cannot reach",
        ),
    ] {
        let (worked, output) = set_up(&link, &folder.path().join("a.toml"), &tree.flags()).await?;
        assert!(
            !worked && output.contains(wanted) && !output.contains(&token),
            "{output}"
        );
        assert_eq!(folder.path().read_dir()?.count(), 0);
    }
    let (worked, output) = control(&server, &["--server", &text]).await?;
    assert!(
        !worked && output.contains("setup") && !output.contains(&token),
        "{output}"
    );

    for pin in [other_pin, link.pin] {
        let flags = [
            format!("--server={}", link.server),
            format!("--pin={pin}"),
            "--outage-after=1s".into(),
        ];
        let proxy = Program::launch("pdns-proxy")?
            .args(tree.flags())
            .args(flags)
            .spawn()?;
        let is_refused = async || {
            proxy
                .log()
                .contains("cannot use the resolver")
                .then_some(())
        };
        eventually("the proxy is refused", is_refused).await?;
        lets_nothing_out(&proxy, &tree).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_that_an_authority_vouches_for_is_not_pinned() -> Result<()> {
    let (world, folder) = (World::listing(&[HELD]).await?, tempfile::tempdir()?);
    let link = invite(&world.server, &[]).await?;
    assert_eq!(link.server.to_string(), world.server.url("pir.example"));
    for (authority, is_pinned) in [(world.certificate.flags(), false), (Vec::new(), true)] {
        let file = folder.path().join(format!("{is_pinned}.toml"));
        let flags = [
            world.tree.flags(),
            authority,
            vec!["--on-miss=refuse".into()],
        ]
        .concat();
        let (worked, output) = set_up(&link.to_text(), &file, &flags).await?;
        assert!(worked, "{output}");
        assert_eq!(
            std::fs::read_to_string(&file)?.contains("\npin ="),
            is_pinned
        );
        assert_eq!(look_up(&configured(&file).await?, HELD).await?, ONE);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_set_up_tries_a_miss_assumes_nothing_if_no_relay_answers_and_keeps_edits() -> Result<()> {
    let (world, folder) = (World::listing(&[HELD]).await?, tempfile::tempdir()?);
    let relays = Relays::start(&world.tree, &world.certificate, "pir.example")?;
    let (link, file) = (
        invite(&world.server, &[]).await?.to_text(),
        folder.path().join("proxy.toml"),
    );
    let flags = [
        world.tree.flags(),
        world.certificate.flags(),
        relays.flags(),
    ]
    .concat();
    let (worked, output) = set_up(&link, &file, &flags).await?;
    assert!(
        worked && output.contains("did not see your address"),
        "{output}"
    );
    let edited = format!(
        "# mine\nquery-log = 77\n{}",
        std::fs::read_to_string(&file)?
    );
    assert!(
        edited.contains("=127.0.0.1,lookup") && !edited.contains("on-miss"),
        "{edited}"
    );
    std::fs::write(&file, &edited)?;

    relays.relays.iter().for_each(|it| it.set(Passes::Nothing));
    let (worked, output) = set_up(&link, &file, &[]).await?;
    assert!(
        !worked && output.contains("no relay answers") && output.contains("iterate"),
        "{output}"
    );
    assert_eq!(std::fs::read_to_string(&file)?, edited);

    // `script` gives it a terminal, at which it asks.
    let setup = format!(
        "{} setup {link} --write proxy.toml",
        binary("pdns-proxy")?.display()
    );
    let mut asked = Command::new("sh");
    asked
        .args(["-c", r#"echo Refuse | script -qec "$0" /dev/null"#, &setup])
        .current_dir(&folder);
    let (worked, output) = run(asked).await?;
    assert!(
        worked && output.contains("Type one of those words"),
        "{output}"
    );
    assert_eq!(
        std::fs::read_to_string(&file)?,
        edited + "on-miss = \"refuse\"\n"
    );
    Ok(())
}
