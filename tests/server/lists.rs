//! Where entries come from: lists, zone files, and the hot list made of them.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RData;
use hickory_proto::rr::rdata::A;
use pdns_net::https::status;
use pdns_testbed::Site;

use super::*;

fn move_to_two(world: &World) {
    world.tree.memory().fault("hosting", |_, mut reply| {
        let addresses = reply
            .answers
            .iter_mut()
            .filter(|record| record.record_type() == RecordType::A);
        addresses.for_each(|record| record.data = RData::A(A::new(192, 0, 2, 2)));
        Some(reply)
    });
}

#[tokio::test]
async fn a_listed_name_answers_a_browsers_three_types_and_nobody_hears_the_lookup() {
    let world = World::new();
    let server = world
        .server(
            "alias.shop.plain\nwww.bank.example\nabsent.bank.example",
            &[],
        )
        .await;
    let client = world.client(&server);
    world.tree.memory().take_heard();

    for (owner, validated) in [("alias.shop.plain", false), ("www.bank.example", true)] {
        assert!(hits(&client, owner).await);
        for kind in [RecordType::AAAA, RecordType::HTTPS] {
            let denial = ask(&client, owner, kind).await.unwrap();
            assert!(
                denial
                    .authorities
                    .iter()
                    .any(|record| record.record_type() == RecordType::SOA)
            );
            assert_eq!(denial.metadata.authentic_data, validated);
        }
    }
    let absent = ask(&client, "absent.bank.example", RecordType::MX)
        .await
        .unwrap();
    assert_eq!(absent.metadata.response_code, ResponseCode::NXDomain);
    assert!(!hits(&client, "unlisted.shop.plain").await);
    assert!(world.tree.memory().take_heard().is_empty());
}

#[tokio::test]
async fn an_entry_follows_its_zone_and_outlives_a_failed_renewal_as_a_shortcut() {
    let world = World::new();
    let server = world.server("brief.shop.plain", &["--min-ttl=1s"]).await;
    let client = world.client(&server);
    move_to_two(&world);
    until("it is renewed", async || {
        address(&client, "brief.shop.plain").await.as_deref() == Some("192.0.2.2")
    })
    .await;

    world.tree.memory().fault("hosting", |_, _| None);
    let expired = eventually("it expires", async || {
        match client
            .lookup(&name("brief.shop.plain"))
            .await
            .unwrap()
            .lookup
        {
            Lookup::Hit(hit) if hit.answer(RecordType::A, Duration::ZERO).is_none() => {
                hit.shortcut()
            }
            Lookup::Expired(shortcut) => Some(shortcut),
            _ => None,
        }
    });
    assert_eq!(expired.await.unwrap().server, Plan::address("hosting"));
}

#[tokio::test]
async fn sighup_reads_the_list_again_and_a_bad_one_changes_nothing() {
    let world = World::new();
    let server = world.server("a.shop.plain\nnot a name", &[]).await;
    assert!(server.log().contains("names, line 2: skipped"));
    let client = world.client(&server);

    std::fs::write(server.path("names"), "<html>").unwrap();
    server.hang_up().unwrap();
    until("it complains", async || {
        server.log().contains("keeping the old list")
    })
    .await;
    assert!(
        entry_command(&server, "inspect", "a.shop.plain")
            .await
            .1
            .contains("listed at rank 1")
    );

    std::fs::write(server.path("names"), "b.shop.plain").unwrap();
    server.hang_up().unwrap();
    until("the new name is a hit", async || {
        hits(&client, "b.shop.plain").await
    })
    .await;
    assert!(
        entry_command(&server, "inspect", "a.shop.plain")
            .await
            .1
            .contains("not listed")
    );
}

#[tokio::test]
async fn a_list_is_downloaded_through_a_redirect_and_its_copy_outlives_the_host() {
    let world = World::new();
    let respond = |request: http::Request<_>| {
        let mut response = http::Response::new("1,a.shop.plain\r\n".into());
        if request.uri().path() == "/latest" {
            response = status(http::StatusCode::FOUND);
            response
                .headers_mut()
                .insert("location", "/top.csv".parse().unwrap());
        }
        std::future::ready(response)
    };
    let site = Site::start(&world.certificate, respond).unwrap();
    let url = format!("https://{}/latest", site.address);

    let server = world.launch(&["--names", &url]).ready().await.unwrap();
    assert!(hits(&world.client(&server), "a.shop.plain").await);
    site.close();
    server.hang_up().unwrap();
    until("the download fails", async || {
        server.log().contains("cannot download")
    })
    .await;
    assert!(
        entry_command(&server, "inspect", "a.shop.plain")
            .await
            .1
            .contains("listed at rank 1")
    );
}

#[tokio::test]
async fn a_list_that_does_not_fit_keeps_its_most_popular_names_and_says_so() {
    let addresses: String = (0..250)
        .map(|host| format!("* 3600 A 192.0.2.{host}\n"))
        .collect();
    let mut world = World::new();
    world.tree = Plan::new()
        .zone(Zone::new("big.plain.", &addresses))
        .serve()
        .unwrap();
    let names: String = (0..1300)
        .map(|number| format!("{},n{number}.big.plain\n", number + 1))
        .collect();
    let server = world.server(&names, &[]).await;
    until("it says so", async || {
        server.log().contains("raise --cache-size")
    })
    .await;
    let client = world.client(&server);
    for number in 0..10 {
        assert!(
            address(&client, &format!("n{number}.big.plain"))
                .await
                .is_some()
        );
    }
}

#[tokio::test]
async fn a_zone_file_is_served_and_its_alias_is_followed_outside() {
    let world = World::new();
    let zone = format!(
        "$ORIGIN corp.plain.\n$TTL 1h\n@ SOA ns admin 1 1h 1h 1w 5m\nwiki A {ONE}\npay CNAME www.bank.example.\n"
    );
    let server = world
        .launch(&[])
        .file("--zone", "corp.zone", zone)
        .unwrap()
        .ready()
        .await
        .unwrap();
    let client = world.client(&server);
    assert!(hits(&client, "wiki.corp.plain").await && hits(&client, "pay.corp.plain").await);
    assert!(!entry_command(&server, "drop", "wiki.corp.plain").await.0);
}

#[tokio::test]
async fn the_hot_list_holds_the_first_names_and_follows_them_by_small_changes() {
    let world = World::new();
    let names: String = (0..200)
        .map(|number| format!("{},n{number}.shop.plain\n", number + 1))
        .collect();
    let server = world.server(&names, &["--hot=100"]).await;
    let client = world.client(&server);
    let whole = client.refresh_hot().await.unwrap();
    assert_eq!(client.hot_names(), 100);
    assert!(
        client.hot(&name("n99.shop.plain")).is_some()
            && client.hot(&name("n100.shop.plain")).is_none()
    );

    move_to_two(&world);
    assert!(entry_command(&server, "renew", "n7.shop.plain").await.0);
    until("the change arrives", async || {
        assert!(client.refresh_hot().await.unwrap() < whole / 3);
        let response = client
            .hot(&name("n7.shop.plain"))
            .unwrap()
            .answer(RecordType::A, Duration::ZERO);
        response.unwrap().answers[0].data.to_string() == "192.0.2.2"
    })
    .await;
    assert_eq!(uploads(&server).await, 0.0);
    client.connect().await.unwrap();
    assert_eq!(uploads(&server).await, 1.0);
}

#[tokio::test]
async fn a_pattern_answers_made_up_labels_only_while_they_resolve_alike() {
    let world = World::new();
    let names = "www.bank.example\n*.shop.plain\n*.bank.example\nalias.shop.plain";
    let server = world.server(names, &["--hot=1"]).await;
    let client = world.client(&server);
    client.refresh_hot().await.unwrap();
    let hot = |owner| {
        client
            .hot(&name(owner))?
            .answer(RecordType::A, Duration::ZERO)
    };

    let record = &hot("f00d.shop.plain").unwrap().answers[0];
    assert_eq!(record.name, name("f00d.shop.plain"));
    assert_eq!(record.data.to_string(), ONE);
    for owner in ["alias.shop.plain", "a.b.shop.plain", "f00d.bank.example"] {
        assert_eq!(hot(owner), None, "{owner}");
    }
    assert!(hits(&client, "alias.shop.plain").await);
    assert!(server.log().contains("*.bank.example. is not used"));

    world.tree.memory().fault("hosting", |_, mut reply| {
        let addresses = reply.answers.iter_mut();
        addresses.for_each(|record| record.data = RData::A(A(rand::random::<u32>().into())));
        Some(reply)
    });
    entry_command(&server, "renew", "*.shop.plain").await;
    until("the pattern is withdrawn", async || {
        client.refresh_hot().await.unwrap();
        hot("f00d.shop.plain").is_none()
    })
    .await;
}
