//! The dashboard, as a parent uses it on a phone.

mod away;
mod browser;
mod devices;
mod door;
mod log;
mod looks;
mod numbers;
mod rules;

use anyhow::{Context, Result};
use pdns_testbed::{Program, Zone, free_address};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use self::browser::Browser;
use crate::ONE;
use crate::world::{World, dig, plan, tell};

/// The last bytes of their addresses. The configuration names the tablet.
const TABLET: u8 = 2;
const LAPTOP: u8 = 3;
/// No page, file or profile may take any of it for more than text.
const AWKWARD: &str = r#"<b>Zoë's</b> "]]>&amp; `\n`"#;

struct House {
    world: World,
    proxy: Program,
    url: String,
}

impl House {
    /// A proxy with no certificate, whose list blocks `ads.clinic.example`.
    async fn start(flags: &[&str]) -> Result<Self> {
        let video = Zone::new("video.example.", &format!("@ A {ONE}\n* A {ONE}"));
        let world = World::new(plan().zone(video).serve()?, &["hit.clinic.example"], &[]).await?;
        let common = world
            .flags()
            .into_iter()
            .filter(|it| !it.starts_with("--tls"));
        let launch = Program::launch("pdns-proxy")?.args(common).args(flags);
        let launch = launch.args([
            "--on-miss=iterate",
            "--device={ name = 'Tablet', addresses = '127.0.0.2' }",
            &format!("--dashboard={}", free_address()),
        ]);
        let launch = launch.file("--hosts", "hosts", "127.0.0.1 pir.example")?;
        let proxy = launch
            .file("--block", "ads", "||ads.clinic.example^")?
            .ready()
            .await?;
        let url = tell(&proxy, "dashboard").await?.trim().into();
        Ok(Self { world, proxy, url })
    }

    async fn phone(&self) -> Result<Browser> {
        let mut phone = Browser::start().await?;
        phone.open(&self.url).await?;
        Ok(phone)
    }

    /// Those of these hosts of the clinic that `dig` finds blocked, from 127.0.0.`device`.
    async fn blocked(&self, device: u8, hosts: &str) -> Result<String> {
        self.blocked_in("clinic.example", device, hosts).await
    }

    /// `@` stands for the zone itself.
    async fn blocked_in(&self, zone: &str, device: u8, hosts: &str) -> Result<String> {
        let mut blocked = Vec::new();
        for host in hosts.split(' ') {
            let name = format!("{host}.{zone}").replace("@.", "");
            let reply = dig(self.proxy.address(), &format!("-b 127.0.0.{device} {name}")).await?;
            match reply.contains("status: NXDOMAIN") && reply.contains("EDE: 15") {
                true => blocked.push(host),
                false => says(reply, ONE),
            }
        }
        Ok(blocked.join(" "))
    }
}

#[track_caller]
fn says(text: impl AsRef<str>, wanted: &str) {
    let text = text.as_ref();
    assert!(text.contains(wanted), "no {wanted:?} in: {text}");
}

#[track_caller]
fn omits(text: impl AsRef<str>, unwanted: &str) {
    let text = text.as_ref();
    assert!(!text.contains(unwanted), "{unwanted:?} in: {text}");
}

/// The whole reply to a request. `headers` end with a line break, and may replace `Host`.
async fn request(url: &str, headers: &str, form: Option<&str>) -> Result<String> {
    let (address, path) = url["http://".len()..].split_once('/').context("no path")?;
    let host = match headers.contains("Host") {
        true => String::new(),
        false => format!("Host: {address}\r\n"),
    };
    let (method, form) = form.map_or(("GET", ""), |form| ("POST", form));
    let length = form.len();
    let request = format!(
        "{method} /{path} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{form}"
    );
    let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(request.as_bytes()).await?;
    stream.read_to_string(&mut reply).await?;
    Ok(reply)
}
