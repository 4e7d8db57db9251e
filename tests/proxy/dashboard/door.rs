//! The dashboard, to strangers and over TLS.

use anyhow::{Context, Result};
use pdns_testbed::free_address;

use super::browser::Browser;
use super::looks::inspect;
use super::{House, request, says};
use crate::world::{World, blocked_for, tell};

/// Threat model: a closed house.
#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_shown_or_done_without_the_token_or_for_another_site() -> Result<()> {
    let House {
        mut proxy,
        url,
        world: _world,
    } = House::start(&[]).await?;
    let origin = url
        .trim_end_matches('/')
        .rsplit_once('/')
        .context("no token")?
        .0;
    let allow = "do=allow&name=ads.clinic.example";
    for (url, headers) in [
        (format!("{origin}/"), ""),
        (format!("{origin}//log"), ""),
        (format!("{origin}/{}/rules", "0".repeat(32)), ""),
        (url.clone(), "Host: rebound.example\r\n"),
        (url.clone(), "Origin: http://127.0.0.1:1\r\n"),
        (url.clone(), "Origin: null\r\n"),
        (url.clone(), "Sec-Fetch-Site: cross-site\r\n"),
    ] {
        for form in [None, Some(allow)] {
            let reply = request(&url, headers, form).await?;
            assert!(
                reply.starts_with("HTTP/1.1 403"),
                "{url} {headers}: {reply}"
            );
        }
    }
    request(&format!("{url}?{allow}"), "", None).await?;
    assert_eq!(blocked_for(&proxy, 1, "ads").await?, "ads");

    proxy.restart().await?;
    assert!(
        request(&url, "", Some(allow))
            .await?
            .starts_with("HTTP/1.1 303")
    );
    assert_eq!(blocked_for(&proxy, 1, "ads").await?, "");
    let renewed = tell(&proxy, "dashboard --new-token").await?;
    assert!(request(&url, "", None).await?.starts_with("HTTP/1.1 403"));
    assert!(
        request(renewed.trim(), "", None)
            .await?
            .starts_with("HTTP/1.1 200")
    );
    assert!(!proxy.log().contains(&url[origin.len()..]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_certificate_the_network_gets_the_pages_only_over_https() -> Result<()> {
    let (world, port) = (World::listing(&[]).await?, free_address().port());
    let proxy = world
        .proxy(&[&format!("--dashboard=0.0.0.0:{port}")])
        .await?;
    let printed = tell(&proxy, "dashboard").await?;
    let url = printed.lines().next().context("no address")?;
    let path = url
        .strip_prefix(&format!("https://pir.example:{port}"))
        .context("not HTTPS")?;
    let bookmark = format!("http://127.0.0.1:{port}{path}");
    let reply = request(&bookmark, "", Some("do=block&name=a.clinic.example")).await?;
    assert!(reply.starts_with("HTTP/1.1 403"), "{reply}");
    assert_eq!(blocked_for(&proxy, 1, "a").await?, "");

    let mut phone = Browser::start().await?;
    for origin in ["http://127.0.0.1", "https://pir.example"] {
        says(
            phone.open(&format!("{origin}:{port}/")).await?,
            "lacks the token",
        );
        assert_eq!(phone.value("document.links.length").await?, 0);
    }
    inspect(&mut phone, "forbidden").await?;
    says(phone.open(&bookmark).await?, "only over HTTPS");
    inspect(&mut phone, "unencrypted").await?;
    phone.tap("Open it").await?;
    assert_eq!(phone.value("location.href").await?, url);
    phone.send("A site's name", "a.clinic.example").await?;
    phone.tap("Block").await?;
    assert_eq!(blocked_for(&proxy, 1, "a").await?, "a");
    Ok(())
}
