//! Lists at a URL, and lists on a bad day.

use std::future::ready;

use anyhow::Result;
use pdns_net::https::status;
use pdns_testbed::{Certificate, Site, eventually};
use tokio::sync::watch;

use crate::world::{World, blocked_for, refusal, tell};

/// Serves a page that can be changed or taken away, and returns its port.
fn publish(certificate: &Certificate, page: watch::Receiver<Option<&'static str>>) -> Result<u16> {
    let respond = move |_| {
        let found = page.borrow().map(|it| http::Response::new(it.into()));
        ready(found.unwrap_or(status(http::StatusCode::NOT_FOUND)))
    };
    Ok(Site::start(certificate, respond)?.address.port())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_download_keeps_the_last_good_list_also_across_a_restart() -> Result<()> {
    let (world, (editor, page)) = (World::listing(&[]).await?, watch::channel(None));
    let port = publish(&world.certificate, page)?;
    let launch = world
        .launch()?
        .args([format!("--block=https://pir.example:{port}/ads?key=4711")]);
    let mut proxy = launch
        .file("--hosts", "hosts", "127.0.0.1 pir.example")?
        .ready()
        .await?;
    assert_eq!(blocked_for(&proxy, 1, "a b").await?, "");
    refusal(&proxy, "status").await?;

    editor.send_replace(Some("a.clinic.example"));
    let is_in_force = async || {
        blocked_for(&proxy, 1, "a b")
            .await
            .ok()
            .filter(|it| it == "a")
    };
    eventually("the download is tried again", is_in_force).await?;
    editor.send_replace(Some("a.clinic.example\nb.clinic.example\npir.example"));
    tell(&proxy, "reload").await?;

    for bad in [
        None,
        Some(""),
        Some("404: Not Found"),
        Some("<html>\nc.clinic.example"),
        Some("Moved to\nc.clinic.example"),
    ] {
        editor.send_replace(bad);
        assert!(
            refusal(&proxy, "reload").await?.contains("stay in force"),
            "{bad:?}"
        );
        proxy.restart().await?;
        assert!(refusal(&proxy, "status").await?.contains("/ads"), "{bad:?}");
        assert_eq!(blocked_for(&proxy, 1, "a b c").await?, "a b", "{bad:?}");
    }
    editor.send_replace(Some("c.clinic.example"));
    proxy.hang_up()?;
    eventually("all is well", async || tell(&proxy, "status").await.ok()).await?;
    assert_eq!(blocked_for(&proxy, 1, "a b c").await?, "c");
    assert!(!proxy.log().contains("4711"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_file_costs_only_its_own_rules() -> Result<()> {
    let world = World::listing(&[]).await?;
    let launch = world.launch()?.file("--block", "bad", "<!DOCTYPE html>")?;
    let proxy = launch
        .file("--block", "good", "a.clinic.example")?
        .ready()
        .await?;
    assert_eq!(blocked_for(&proxy, 1, "a b").await?, "a");
    assert!(refusal(&proxy, "status").await?.contains("bad, line 1"));
    Ok(())
}
