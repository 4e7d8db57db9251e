//! The devices' secret addresses.

use std::io::Cursor;

use anyhow::{Context, Result};
use data_encoding::BASE64URL_NOPAD;
use hickory_proto::rr::RecordType;
use pdns_dns::message::recursive_query;
use pdns_https::{Connection, Dialer};
use pdns_testbed::{free_address, name};

use super::browser::Browser;
use super::looks::inspect;
use super::{AWKWARD, says};
use crate::ONE;
use crate::world::{World, control, dig, tell};

/// The side of the picture that a camera takes.
const SIDE: usize = 300;

/// What a camera reads from the page's QR code.
async fn scan(phone: &mut Browser) -> Result<String> {
    let pixels = format!(
        "(() => {{ const canvas = new OffscreenCanvas({SIDE}, {SIDE}).getContext('2d');
        canvas.drawImage(document.querySelector('.qr'), 0, 0, {SIDE}, {SIDE});
        return canvas.getImageData(0, 0, {SIDE}, {SIDE}).data.filter((_, at) => at % 4 == 0).map(it => it > 127).join('') }})()"
    );
    let pixels = phone.value(&pixels).await?;
    let pixels = pixels.as_str().context("no pixels")?.as_bytes();
    let mut picture =
        rqrr::PreparedImage::prepare_from_bitmap(SIDE, SIDE, |x, y| pixels[y * SIDE + x] == b'0');
    Ok(picture
        .detect_grids()
        .first()
        .context("no QR code")?
        .decode()?
        .1)
}

/// Threat model: a closed house.
#[tokio::test(flavor = "multi_thread")]
async fn a_phone_keeps_its_rules_away_until_its_address_is_withdrawn_and_nobody_else_gets_in()
-> Result<()> {
    let (world, away) = (World::listing(&[]).await?, free_address());
    let flags = [
        &format!("--listen-away={away}"),
        &format!("--dashboard={}", free_address()),
        "--deny-client=127.0.0.9",
        "--query-log=100",
    ];
    let mut proxy = world.proxy(&flags).await?;
    assert!(
        control(&proxy, &["device", "add", AWKWARD, "127.0.0.2"])
            .await?
            .0
    );
    tell(&proxy, "block games.clinic.example --on 127.0.0.2").await?;
    tell(&proxy, "device add parent").await?;
    let of_parent = tell(&proxy, "device away parent").await?;
    assert_eq!(tell(&proxy, "device away parent").await?, of_parent);

    let mut phone = Browser::start().await?;
    let dashboard = tell(&proxy, "dashboard").await?;
    let dashboard = dashboard.lines().next().context("no address")?;
    phone.open(&format!("{dashboard}devices")).await?;
    phone.tap("Open <b>").await?;
    phone.tap("Make an address").await?;
    inspect(&mut phone, "done-away").await?;
    phone.tap("Go on").await?;
    inspect(&mut phone, "device-away").await?;
    let url = scan(&mut phone).await?;

    let origin = format!("https://pir.example:{}", away.port());
    let path = |url: &str| {
        url.trim()
            .strip_prefix(&origin)
            .map(String::from)
            .context("another origin")
    };
    let (own, of_parent) = (path(&url)?, path(&of_parent)?);
    let authority = world.certificate.ca_file();
    let from_outside = async |path: &str, host: &str| {
        let tls = format!("+tls-ca={} +tls-hostname=pir.example", authority.display());
        dig(
            away,
            &format!("-b 127.0.0.9 +https={path} {tls} {host}.clinic.example"),
        )
        .await
    };
    for _ in 0..2 {
        proxy.restart().await?;
        says(from_outside(&of_parent, "games").await?, ONE);
        says(from_outside(&own, "games").await?, "EDE: 15");
        says(from_outside(&own, "news").await?, ONE);
    }
    says(tell(&proxy, "log --blocked").await?, AWKWARD);
    says(
        dig(proxy.address(), "-b 127.0.0.9 news.clinic.example").await?,
        "REFUSED",
    );

    says(phone.open(&url).await?, AWKWARD);
    inspect(&mut phone, "away").await?;
    let profile = phone.of("Download the profile", "it.pathname").await?;
    let profile = profile.as_str().context("no profile")?;
    let (server, trust) = (
        format!("{origin}=127.0.0.1").parse()?,
        world.certificate.trust()?,
    );
    let connection = Connection::open(&server, &trust, &Dialer::Direct).await?;
    let get = async |path: &str| connection.get(path, 1 << 20).await;
    let plist = plist::Value::from_reader_xml(Cursor::new(get(profile).await?.into_body()))?;
    let member = |value: &plist::Value, key| value.as_dictionary()?.get(key).cloned();
    assert_eq!(
        member(&plist, "PayloadDisplayName"),
        Some(format!("PDNS for {AWKWARD}").into())
    );
    let settings = member(&plist, "PayloadContent")
        .and_then(|it| member(it.as_array()?.first()?, "DNSSettings"));
    assert_eq!(
        settings.and_then(|it| member(&it, "ServerURL")),
        Some(url.into())
    );

    let query = recursive_query(&name("news.clinic.example"), RecordType::A).to_vec()?;
    let status = async |path: &str| {
        let reply = get(&format!("{path}?dns={}", BASE64URL_NOPAD.encode(&query))).await;
        reply.map(|it| it.status().as_u16())
    };
    let token = dashboard
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .context("no token")?;
    for path in [
        "/dns-query",
        "//dns-query",
        &format!("/{token}/dns-query"),
        &format!("/{token}/"),
    ] {
        assert_eq!(status(path).await?, 404, "{path}");
    }
    assert_eq!(status(&own).await?, 200);
    phone.open(&format!("{dashboard}devices")).await?;
    phone.tap("Open <b>").await?;
    says(phone.tap("Withdraw the address").await?, "is withdrawn");
    assert_eq!(
        [
            status(&own).await?,
            status(profile).await?,
            status(&of_parent).await?
        ],
        [404, 404, 200]
    );

    tell(&proxy, "device change parent --rename elder").await?;
    says(tell(&proxy, "log").await?, "elder");
    says(tell(&proxy, "log --blocked").await?, AWKWARD);

    let renewed = path(&tell(&proxy, "device away elder --new").await?)?;
    proxy.restart().await?;
    says(from_outside(&renewed, "news").await?, ONE);
    for path in [&own, &of_parent] {
        assert!(from_outside(path, "news").await.is_err());
        assert!(!proxy.log().contains(&path[1..33]));
    }
    Ok(())
}
