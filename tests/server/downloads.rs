//! What the downloader of lists takes, and what it refuses.

use std::io::Write;
use std::path::PathBuf;

use pdns_net::https::status;
use pdns_testbed::Site;
use tokio::sync::watch;

use super::*;

/// Serves a page that can be changed, and returns its URL.
fn page(certificate: &Certificate, text: &str) -> (String, watch::Sender<String>) {
    let (editor, page) = watch::channel(text.to_owned());
    let respond = move |_| std::future::ready(http::Response::new(page.borrow().clone().into()));
    let site = Site::start(certificate, respond).unwrap();
    (format!("https://{}/top", site.address), editor)
}

fn names(count: u32) -> String {
    (0..count)
        .map(|number| format!("n{number}.shop.plain\n"))
        .collect()
}

fn copy(server: &Program) -> PathBuf {
    let mut files = server.path("state").read_dir().unwrap().flatten();
    files
        .find(|file| file.file_name().to_string_lossy().starts_with("names-"))
        .unwrap()
        .path()
}

async fn until_listed(server: &Program, count: u32) {
    let listed = async || {
        server
            .metric("pdns_listed_names")
            .await
            .is_ok_and(|names| names == f64::from(count))
    };
    until("the list has its length", listed).await;
}

/// Serves a gzip file at `/0`, which `/N` reaches by N redirects, and returns the host's URL.
fn host(certificate: &Certificate) -> String {
    let respond = move |request: http::Request<_>| {
        let location = match &request.uri().path()[1..] {
            "0" => {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                gzip.write_all(b"1,a.shop.plain").unwrap();
                return std::future::ready(http::Response::new(gzip.finish().unwrap().into()));
            }
            "plain" => "http://127.0.0.1/0".into(),
            left => format!("/{}", left.parse::<u32>().unwrap() - 1),
        };
        let mut response = status(http::StatusCode::FOUND);
        response
            .headers_mut()
            .insert("location", location.parse().unwrap());
        std::future::ready(response)
    };
    format!(
        "https://{}",
        Site::start(certificate, respond).unwrap().address
    )
}

#[tokio::test]
async fn a_packed_list_comes_through_five_redirects_but_not_six_nor_plain_http_nor_a_stranger() {
    let world = World::new();
    let stranger = Certificate::new(&["127.0.0.1"]).unwrap();
    let (known, unknown) = (host(&world.certificate), host(&stranger));
    let refused = [
        (format!("{known}/6"), "too many redirects"),
        (format!("{known}/plain"), "https only"),
        (format!("{unknown}/0"), "certificate"),
    ];
    let mut launch = world.launch(&["--names", &format!("{known}/5")]);
    for (url, _) in &refused {
        launch = launch.args([format!("--names={url}?key=secret")]);
    }
    let server = launch.ready().await.unwrap();
    assert!(hits(&world.client(&server), "a.shop.plain").await);
    let log = server.log();
    for (url, reason) in refused {
        let says =
            |line: &str| line.contains(&format!("cannot download {url} ")) && line.contains(reason);
        assert!(log.lines().any(says), "{reason}: {log}");
    }
    assert!(!log.contains("secret"), "{log}");
}

#[tokio::test]
async fn no_error_page_replaces_a_list_but_a_shorter_list_does() {
    let world = World::new();
    let (url, editor) = page(&world.certificate, &names(30));
    let server = world.launch(&["--names", &url]).ready().await.unwrap();
    let pages = [
        "<html>\n<p>\nSee\nstatus.shop.plain\n</p>",
        "Back soon. See\nstatus.shop.plain",
        "Maintenance\nhttps://status.shop.plain/",
        "Forbidden",
        r#"{"error": "over quota"}"#,
        "",
    ];
    for (page, refusals) in pages.into_iter().zip(1..) {
        editor.send_replace(page.into());
        server.hang_up().unwrap();
        until("it is refused", async || {
            server.log().matches("cannot download").count() >= refusals
        })
        .await;
    }
    until_listed(&server, 30).await;
    assert_eq!(std::fs::read_to_string(copy(&server)).unwrap(), names(30));
    editor.send_replace(names(2));
    server.hang_up().unwrap();
    until_listed(&server, 2).await;
}

#[tokio::test]
async fn a_download_that_cannot_be_written_is_used_and_written_later() {
    let world = World::new();
    let (url, editor) = page(&world.certificate, &names(2));
    let server = world.launch(&["--names", &url]).ready().await.unwrap();
    let (copy, draft) = (copy(&server), copy(&server).with_extension("new"));
    std::fs::create_dir(&draft).unwrap();
    editor.send_replace(names(3));
    server.hang_up().unwrap();
    until_listed(&server, 3).await;
    assert_eq!(std::fs::read_to_string(&copy).unwrap(), names(2));

    std::fs::remove_dir(&draft).unwrap();
    until("it is written", async || {
        std::fs::read_to_string(&copy).unwrap() == names(3)
    })
    .await;
}

#[tokio::test]
async fn a_damaged_copy_is_downloaded_again_and_until_then_the_server_is_not_ready() {
    let world = World::new();
    let (url, editor) = page(&world.certificate, &names(4));
    let mut server = world.launch(&["--names", &url]).ready().await.unwrap();
    for damaged in [String::new(), "\0".repeat(100), names(2)] {
        std::fs::write(copy(&server), damaged).unwrap();
        server.restart().await.unwrap();
        until_listed(&server, 4).await;
    }

    std::fs::write(copy(&server), "").unwrap();
    editor.send_replace(String::new());
    let log = server.path("log");
    let mend = async {
        let failures = || {
            std::fs::read_to_string(&log)
                .unwrap()
                .matches("cannot download")
                .count()
        };
        until("it has tried twice", async || failures() >= 2).await;
        editor.send_replace(names(5));
        std::future::pending().await
    };
    tokio::select! {
        ready = server.restart() => ready.unwrap(),
        () = mend => {}
    }
    assert_eq!(*editor.borrow(), names(5), "it was ready without a list");
    until_listed(&server, 5).await;
}

#[tokio::test]
async fn a_public_list_comes_although_a_private_authority_is_named() {
    let (world, public) = (World::new(), Certificate::new(&["127.0.0.1"]).unwrap());
    let (url, _editor) = page(&public, &names(2));
    let launch = world
        .launch(&["--names", &url])
        .env("SSL_CERT_FILE", public.ca_file());
    until_listed(&launch.ready().await.unwrap(), 2).await;
}
