//! `pdns-server setup`: from a host name to a running service, and its link.

use std::net::{Ipv6Addr, SocketAddr, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use pdns_daemon::os::Access;
use pdns_daemon::os::places::service_state;
use pdns_daemon::{Draft, STARTING, StateDir, file};
use toml::{Table, toml};

use super::args::{Args, PROGRAM, SetupArgs};
use super::{control, examine, invite, print};
use crate::condition::NO_LIST;
use crate::serve::tokens;

/// For the certificate and the first names, once the lists are downloaded. It allows three tries.
const PATIENCE: Duration = Duration::from_secs(60);
/// The packaged file has this, which nobody else can reach.
const PACKAGED_LISTEN: &str = "127.0.0.1:8443";

impl SetupArgs {
    pub(super) async fn run(&self, given: &Args) -> Result<()> {
        ensure!(
            given.flags.config.is_none() && given.flags.state_dir.is_none(),
            "the service has a configuration and a state folder of its own; leave --config and --state-dir out"
        );
        let mut draft = Draft::open(&examine::service_file())?;
        let earlier = draft.document.to_string();
        let settings = settings(&earlier.parse()?, pdns_daemon::given::<Args>()?)?;
        draft.take(&settings)?;
        let text = draft.document.to_string();

        let args = self.check(&text).await.context("nothing was changed")?;
        let path = draft.path.display();
        if self.dry_run {
            return print(&format!(
                "would set in {path}:\n\n{settings}\nwould enable and restart the service {PROGRAM}\n"
            ));
        }
        if let Some(path) = &args.clients.tokens {
            tokens::create(path)?;
        }
        install(&draft.path, &text).context("the configuration is unchanged")?;
        print(&format!(
            "wrote {path}\nstarting the service, which first downloads its lists\n"
        ))?;
        let started = systemctl("enable").and_then(|()| systemctl("restart"));
        started.with_context(|| {
            format!("the service did not start; `journalctl -u {PROGRAM}` says why")
        })?;

        let state = StateDir::at(service_state(PROGRAM));
        let listed = wait(&state, args.cache.dnstap.is_some()).await?;
        print(&format!(
            "The resolver runs, and keeps {listed} names fresh. `{PROGRAM} status` shows how far it is.\n"
        ))?;
        if args.clients.tokens.is_some() && self.invitation.user.is_none() {
            return print(&format!(
                "Make a link for each user with: {PROGRAM} invite --user NAME\n"
            ));
        }
        let link = invite::run(&self.invitation, &args, &state).await?;
        print(&format!(
            "Give this link to its users, for `pdns-proxy setup --system`:\n{link}"
        ))
    }

    async fn check(&self, configuration: &str) -> Result<Args> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, configuration)?;
        let args = examine::parse(file.path())?;
        let tell = |topic, finding: String| print(&format!("ok       {topic}: {finding}\n"));
        tell("lookups", examine::lookups(&args).await?)?;
        let elsewhere = Vec::from_iter(self.invitation.address.iter().map(SocketAddr::ip));
        tell(
            "name",
            examine::name(&args, &args.tls.host, &elsewhere).await?,
        )?;
        if systemctl("is-active").is_err() {
            let advice =
                "to stand behind a web server that has the port, add --listen-plain 127.0.0.1:8080";
            tell(
                "ports",
                examine::ports(&args).map_err(|error| anyhow::anyhow!("{error}; {advice}"))?,
            )?;
        }
        if !self.dry_run {
            systemctl("cat")
                .context("setup needs systemd and the Debian package, which has the service")?;
        }
        Ok(args)
    }
}

/// The keys to set. A file that has a name has been set up, and gets only what was asked for.
fn settings(earlier: &Table, mut given: Table) -> Result<Table> {
    if earlier.contains_key("name") {
        return Ok(given);
    }
    ensure!(
        given.contains_key("name"),
        "add --name with this machine's public host name"
    );
    let mut defaults = toml! {
        listen = ["0.0.0.0:443", "[::]:443"]
        acme = true
        preset = "web"
        min-ttl = "5m"
        admin = "127.0.0.1:9153"
    };
    if UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).is_err() {
        defaults["listen"] = vec!["0.0.0.0:443"].into();
    }
    let is_packaged = |key: &str| earlier.get(key) == Some(&vec![PACKAGED_LISTEN].into());
    let has = |key: &str| given.contains_key(key) || earlier.contains_key(key) && !is_packaged(key);
    defaults.retain(|key, _| {
        let rivals: &[&str] = match key {
            "listen" => &["listen-plain"],
            "acme" => &["listen-plain", "tls-cert"],
            "preset" => &["names", "zone"],
            _ => &[],
        };
        !has(key) && !rivals.iter().any(|it| has(it))
    });
    if has("listen-plain") && !has("listen") {
        defaults.insert("listen".into(), Vec::<String>::new().into());
    }
    given.extend(defaults);
    Ok(given)
}

/// Replaces the file, if the service could run with the new one. Its owner and its mode stay.
fn install(path: &Path, text: &str) -> Result<()> {
    let (new, cannot) = (path.with_extension("checked"), || {
        format!("cannot write {}; run this as root", path.display())
    });
    file::replace(&new, text.as_bytes(), Access::Public).with_context(cannot)?;
    let checked = path.metadata().map_or(Ok(()), |old| {
        use std::os::unix::fs::{MetadataExt, chown};
        chown(&new, Some(old.uid()), Some(old.gid()))?;
        Ok(std::fs::set_permissions(&new, old.permissions())?)
    });
    let checked = checked.and_then(|()| examine::configuration(&new));
    (checked.inspect_err(|_| drop(file::remove(&new))))?;
    file::rename(&new, path).with_context(cannot)
}

/// Waits until the server has no trouble but that it is still filling its cache. Returns its list's length.
async fn wait(state: &StateDir, has_dnstap: bool) -> Result<usize> {
    let began = Instant::now();
    loop {
        let mut status = control::status(state).await?;
        status.problems.retain(|it| it != STARTING);
        let (is_late, is_empty) = (
            began.elapsed() > PATIENCE,
            status.listed > 0 && status.entries == 0,
        );
        let has_only_dnstap = has_dnstap && status.problems == [NO_LIST];
        match (status.problems.is_empty() || has_only_dnstap, is_late) {
            (true, _) if !is_empty || is_late => return Ok(status.listed),
            (_, true) => bail!(
                "the service runs and keeps trying, but {}",
                status.problems.join("; ")
            ),
            _ => tokio::time::sleep(Duration::from_millis(250)).await,
        }
    }
}

fn systemctl(verb: &str) -> Result<()> {
    examine::run(Command::new("systemctl").args([verb, PROGRAM]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(earlier: &str, given: &str) -> String {
        let settings = settings(&earlier.parse().unwrap(), given.parse().unwrap()).unwrap();
        Vec::from_iter(settings.keys().cloned()).join(" ")
    }

    #[test]
    fn defaults_fill_only_what_a_first_set_up_leaves_open() {
        let (name, packaged) = ("name = 'a'", "listen = ['127.0.0.1:8443']");
        assert_eq!(
            keys(packaged, name),
            "acme admin listen min-ttl name preset"
        );
        assert_eq!(
            keys(
                "listen = ['192.0.2.1:1']\nnames = 'x'\ntls-cert = 'y'",
                name
            ),
            "admin min-ttl name"
        );
        assert_eq!(keys(name, "top = 5"), "top");
        assert!(settings(&Table::new(), Table::new()).is_err());
    }
}
