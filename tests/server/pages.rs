//! Lists made from what pages load: HAR files, and `crawl` with a real Chromium.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use pdns_testbed::Site;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

const RICH: &str = r#"<!doctype html>
<link rel=stylesheet href=/style.css>
<link rel=preconnect href=https://preconnect.test><link rel=dns-prefetch href=//prefetch.test>
<a href=https://only-linked.test>link</a>
<img src=https://image.test><img src=https://unresolved.invalid><img src="data:,"><img src=https://127.0.0.1:1>
<iframe src=https://frame.test></iframe>
<div style="height:50000px"></div><img loading=lazy src=https://lazy.test>
<script>
    fetch("https://fetch.test");
    new WebSocket("wss://socket.test");
    new Worker("/worker.js");
    new SharedWorker("/shared.js");
    navigator.serviceWorker.register("/service.js");
    onload = () => setTimeout(() => import("https://late.test/late.js"), 2000);
</script>"#;

/// A header and a body, or nothing from a server that never answers.
fn page(host: &str, path: &str) -> Option<((&'static str, &'static str), &'static str)> {
    let (html, script) = (
        ("content-type", "text/html"),
        ("content-type", "text/javascript"),
    );
    Some(match (host, path) {
        ("moved.test", "/") => (("location", "https://hop.test/"), ""),
        ("hop.test", "/") => (html, "<script>location = 'https://rich.test'</script>"),
        ("rich.test", "/") => (html, RICH),
        (_, "/style.css") => (
            ("content-type", "text/css"),
            "body { background: url(//css.test) }",
        ),
        (_, "/worker.js") => (script, "fetch('https://worker.test')"),
        (_, "/shared.js") => (script, "fetch('https://shared-worker.test')"),
        (_, "/service.js") => (script, "fetch('https://service-worker.test')"),
        (_, "/late.js") => (script, "fetch('https://later.test')"),
        ("frame.test", "/") => (html, "<iframe src=https://inner-frame.test></iframe>"),
        ("inner-frame.test", "/") => (html, "<img src=https://in-frame.test>"),
        ("www.bare.test" | "first.test", "/") => (html, "<img src=https://image.test>"),
        ("silent.test", _) => return None,
        ("endless.test", "/") => (html, "<img src=https://silent.test>"),
        ("spinning.test", "/") => (html, "<script>for (;;);</script>"),
        ("dialog.test", "/") => (
            html,
            "<script>alert(1); confirm(2); prompt(3); fetch('https://after-dialog.test')</script>",
        ),
        ("download.test", "/") => (("content-disposition", "attachment; filename=gift"), "gift"),
        _ => (html, "<p>"),
    })
}

/// The sites on loopback, and a Chromium that can reach nothing else.
struct Web {
    folder: TempDir,
    /// The hosts whose front pages were asked for over HTTPS.
    visits: Arc<Mutex<Vec<String>>>,
}

impl Web {
    fn new() -> Self {
        let web = Self {
            folder: tempfile::tempdir().unwrap(),
            visits: Arc::default(),
        };
        let (secure, plain) = (web.serve_https(), serve_http());
        // The last rule catches addresses too. The script's process id becomes the browser's.
        let script = format!(
            "#!/bin/sh\necho $$ > \"$HOME/pid\"\n\
             exec chromium --no-proxy-server --disable-quic --ignore-certificate-errors \
             '--host-resolver-rules=MAP bare.test ~NOTFOUND, MAP *plain.test:443 ~NOTFOUND, \
             MAP plain.test:80 {plain}, MAP *.test:443 {secure}, MAP * ~NOTFOUND' \"$@\"\n"
        );
        fs::write(web.path("my browser"), script).unwrap();
        fs::set_permissions(web.path("my browser"), fs::Permissions::from_mode(0o700)).unwrap();
        fs::create_dir(web.path("tmp")).unwrap();
        web
    }

    fn serve_https(&self) -> std::net::SocketAddr {
        let certificate = Certificate::new(&["web.test"]).unwrap();
        let visits = self.visits.clone();
        let respond = move |request: http::Request<_>| {
            let (host, path) = (request.uri().host().unwrap(), request.uri().path());
            if path == "/" {
                visits.lock().unwrap().push(host.to_owned());
            }
            let page = page(host, path);
            async move {
                let Some(((header, value), body)) = page else {
                    return std::future::pending().await;
                };
                http::Response::builder()
                    .status(if header == "location" { 302 } else { 200 })
                    .header(header, value)
                    .header("access-control-allow-origin", "*")
                    .body(body.into())
                    .unwrap()
            }
        };
        Site::start(&certificate, respond).unwrap().address
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn visits(&self, host: &str) -> usize {
        let visits = self.visits.lock().unwrap();
        visits.iter().filter(|visited| *visited == host).count()
    }

    fn command(&self, sites: &str, flags: &[&str]) -> tokio::process::Command {
        fs::write(self.path("sites"), sites).unwrap();
        let mut command =
            tokio::process::Command::new(pdns_testbed::binary("pdns-server").unwrap());
        command
            .args(["crawl", "--names=sites", "--state-dir=state"])
            .args(flags)
            .current_dir(self.folder.path())
            .env("HOME", self.folder.path())
            .env("TMPDIR", self.path("tmp"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    fn crawl(&self, sites: &str, flags: &[&str]) -> tokio::process::Child {
        let mut command = self.command(sites, flags);
        command.arg("--browser=my browser").spawn().unwrap()
    }

    /// Whether the crawl succeeded, its output and its log, once nothing is left of its browsers.
    async fn finish(&self, crawl: tokio::process::Child) -> (bool, String, String) {
        let done = crawl.wait_with_output().await.unwrap();
        let tmp = self.path("tmp");
        until("the browser's processes are gone", async || {
            !fs::read_dir("/proc").unwrap().flatten().any(|process| {
                let line = fs::read(process.path().join("cmdline")).unwrap_or_default();
                String::from_utf8_lossy(&line).contains(tmp.to_str().unwrap())
            })
        })
        .await;
        assert_eq!(fs::read_dir(tmp).unwrap().count(), 0, "a profile is left");
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (done.status.success(), text(done.stdout), text(done.stderr))
    }
}

/// Answers every request with one page.
fn serve_http() -> std::net::SocketAddr {
    let listener = pdns_net::bind_tcp(pdns_testbed::free_address()).unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let reply = "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<img src=https://image.test>";
                let _ = stream.read(&mut [0; 4096]).await;
                let _ = stream.write_all(reply.as_bytes()).await;
            });
        }
    });
    address
}

fn hosts(ranking: &str) -> BTreeSet<&str> {
    let rows = ranking.lines().skip(1);
    rows.map(|row| row.split(',').nth(1).unwrap()).collect()
}

fn signal(name: &str, id: &str) {
    let mut kill = Command::new("sh");
    kill.args(["-c", r#"kill -s "$0" "$1""#, name, id]);
    assert!(kill.status().unwrap().success());
}

#[tokio::test]
async fn a_crawl_prints_exactly_the_hosts_that_a_page_uses_in_whatever_way() {
    let web = Web::new();
    let crawl = web.crawl("moved.test", &["--page-time=2m"]);
    let (succeeded, ranking, log) = web.finish(crawl).await;
    assert!(succeeded, "{log}");
    let used = "moved.test hop.test rich.test css.test preconnect.test prefetch.test image.test \
        unresolved.invalid frame.test inner-frame.test in-frame.test lazy.test fetch.test \
        socket.test worker.test shared-worker.test service-worker.test late.test later.test";
    assert_eq!(hosts(&ranking), used.split(' ').collect());
}

#[tokio::test]
async fn a_crawl_finds_a_site_at_www_or_on_plain_http_and_ranks_hosts_by_pages() {
    let web = Web::new();
    let sites = "bare.test\n*.frame.test\nabsent.invalid\nplain.test\nBare.test\nbeyond-top.test";
    let (succeeded, ranking, log) = web.finish(web.crawl(sites, &["--top=3"])).await;
    assert!(succeeded, "{log}");
    assert_eq!(
        ranking,
        "rank,host,pages\n1,image.test,2\n2,www.bare.test,1\n3,plain.test,1\n"
    );
    assert!(log.contains("3/3") && log.contains("absent.invalid did not load"));

    fs::write(web.path("ranking"), ranking).unwrap();
    let names = format!("--names={}", web.path("ranking").display());
    let (_, log) = run(vec![names, "--check-config".into()]).await;
    assert!(log.contains("names=3 skipped=0"), "{log}");
}

#[tokio::test]
async fn a_crawl_survives_pages_that_hang_spin_open_dialogs_or_download() {
    let web = Web::new();
    let sites = "silent.test\nendless.test\nspinning.test\ndialog.test\ndownload.test";
    let crawl = web.crawl(sites, &["--page-time=20s", "--jobs=5"]);
    let (succeeded, ranking, log) = web.finish(crawl).await;
    assert!(succeeded, "{log}");
    let used = "endless.test silent.test spinning.test dialog.test after-dialog.test download.test";
    assert_eq!(hosts(&ranking), used.split(' ').collect(), "{log}");
    assert!(log.contains("silent.test did not load: no answer"), "{log}");
    assert!(!web.path("Downloads/gift").exists());
}

#[tokio::test]
async fn an_interrupted_crawl_resumes_and_a_browser_that_dies_is_replaced() {
    let web = Web::new();
    let sites = "first.test\nendless.test\nlast.test";
    let flags = ["--jobs=1", "--page-time=10m"];
    let visited = async |times| {
        until("the endless page is loading", async || {
            web.visits("silent.test") == times
        })
        .await;
    };

    let crawl = web.crawl(sites, &flags);
    visited(1).await;
    signal("INT", &crawl.id().unwrap().to_string());
    let (succeeded, ranking, log) = web.finish(crawl).await;
    assert!(!succeeded && ranking.is_empty() && log.contains("run the same command again"));

    let crawl = web.crawl(sites, &flags);
    for times in [2, 3] {
        visited(times).await;
        signal("KILL", fs::read_to_string(web.path("pid")).unwrap().trim());
    }
    let (succeeded, ranking, log) = web.finish(crawl).await;
    assert!(
        succeeded && log.contains("crashed on endless.test"),
        "{log}"
    );
    assert!(hosts(&ranking).is_superset(&["first.test", "image.test", "last.test"].into()));
    assert_eq!(web.visits("first.test"), 1);
    assert_eq!(fs::read_dir(web.path("state")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_crawl_that_cannot_work_says_what_to_do() {
    let web = Web::new();
    let mut no_browser = web.command("first.test", &[]);
    let mut not_chromium = web.command("first.test", &["--browser=false"]);
    for (crawl, advice) in [
        (no_browser.env("PATH", web.path("tmp")), "install it"),
        (&mut not_chromium, "must be a Chromium"),
    ] {
        let (succeeded, _, log) = web.finish(crawl.spawn().unwrap()).await;
        assert!(!succeeded && log.contains(advice), "{log}");
    }
    for (sites, advice) in [("# none", "lists no site"), ("a.invalid", "no site loaded")] {
        let (succeeded, ranking, log) = web.finish(web.crawl(sites, &[])).await;
        assert!(
            !succeeded && ranking.is_empty() && log.contains(advice),
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_packed_har_file_is_served_and_a_cut_one_is_refused_by_name_and_line() {
    let entry = |url| json!({"pageref": "page_1", "request": {"url": url}});
    let entries = ["https://a.shop.plain/", "wss://b.shop.plain/", "data:,"].map(entry);
    let har = format!("\u{feff}{:#}", json!({"log": {"entries": entries}}));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(har.as_bytes()).unwrap();

    let world = World::new();
    let launch = world.launch(&[]);
    let launch = launch.file("--names", "shop.har.gz", gzip.finish().unwrap());
    let server = launch.unwrap().ready().await.unwrap();
    let client = world.client(&server);
    assert!(hits(&client, "a.shop.plain").await && hits(&client, "b.shop.plain").await);
    assert!(server.log().contains("names=2 skipped=0"));

    let cut = server.path("cut.har");
    fs::write(&cut, Vec::from_iter(har.lines().take(5)).join("\r\n")).unwrap();
    let names = format!("--names={}", cut.display());
    let (succeeded, log) = run(vec![names, "--check-config".into()]).await;
    assert!(
        !succeeded && log.contains("cut.har (--names): line 5,"),
        "{log}"
    );
    assert!(log.contains("cut short; export it again"), "{log}");
}
