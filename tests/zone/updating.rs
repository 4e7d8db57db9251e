//! Who may update, directly and through the gateway.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use hickory_proto::op::{Message, ResponseCode};
use pdns_net::Network;
use pdns_testbed::{Program, Replicas, free_address};

use crate::{ZONE, add, added, agreed, assert_fails, dig};

const SECRET: &str = "c2hhcmVkIHdpdGggdGhlIGdhdGV3YXkgYWxvbmU=";

/// The bytes that `nsupdate` sends.
fn overhear(replicas: &Replicas, flags: &[&str], label: &str) -> Result<Vec<u8>> {
    let (address, mut bytes) = (free_address(), vec![0; 1024]);
    let socket = std::net::UdpSocket::bind(address)?;
    let flags = [flags, &["-u", "1", "-r", "0"]].concat();
    assert!(
        replicas
            .nsupdate(address, &flags, &format!("zone {ZONE}\n{}", add(label)))
            .is_err()
    );
    socket.set_nonblocking(true)?;
    let length = socket.recv(&mut bytes)?;
    Ok(bytes[..length].into())
}

async fn send(server: SocketAddr, update: &[u8]) -> Result<ResponseCode> {
    let reply = Network::default()
        .tcp_bytes(server, update, Duration::from_secs(60))
        .await?;
    Ok(Message::from_vec(&reply)?.response_code)
}

/// Threat model: no forgery.
#[tokio::test]
async fn an_update_needs_a_granted_key_and_is_made_once_whether_by_sig0_or_the_gateway()
-> Result<()> {
    let founding = Replicas::found(
        4,
        &String::from_iter((0..30).map(|it| format!("n{it} A 192.0.2.1\n"))),
    )?;
    let (robot, thief) = (
        founding.replicas().new_key("robot")?,
        founding.replicas().new_key("thief")?,
    );
    let grant = format!(
        "[[update-key]]\nfile = {:?}\nnames = [\"robot.{ZONE}\"]",
        robot.with_extension("key")
    );
    let mut replicas = founding.amend("", &grant)?.ready().await?;
    let (first, second) = (replicas.members[0].address(), replicas.members[1].address());
    let (robot, thief) = (robot.to_str().unwrap(), thief.to_str().unwrap());

    assert_fails(replicas.nsupdate(first, &[], &add("unsigned")), "REFUSED");
    assert_fails(
        replicas.nsupdate(
            first,
            &["-k", thief],
            &format!("zone {ZONE}\n{}", add("stolen")),
        ),
        "NOTAUTH",
    );
    assert_fails(
        replicas.nsupdate(first, &["-k", robot], &add("beyond")),
        "REFUSED",
    );
    assert_fails(
        replicas.update(0, &format!("prereq nxdomain {ZONE}\n{}", add("clash"))),
        "YXDOMAIN",
    );
    let update = overhear(&replicas, &["-k", robot], "direct.robot")?;
    assert_eq!(send(first, &update).await?, ResponseCode::NoError);
    agreed(&replicas, &[0, 1]).await?;
    // A repeat hears what became of the first, and is not made again.
    replicas.update(0, &format!("update delete direct.robot.{ZONE}"))?;
    assert_eq!(send(second, &update).await?, ResponseCode::NoError);

    let clause =
        format!("key \"certbot\" {{\n\talgorithm hmac-sha512;\n\tsecret \"{SECRET}\";\n}};\n");
    let gateway = Program::launch("pdns-zone")?.args(["gateway", "--key", robot, "--group"]);
    let gateway = gateway
        .args([replicas.path("group.toml")])
        .file("--tsig-key", "tsig", clause)?;
    let gateway = gateway.ready().await?;
    let (tsig, address) = (format!("hmac-sha512:certbot:{SECRET}"), gateway.address());
    let through = |flags: &[&str], label| {
        replicas.nsupdate(address, flags, &format!("zone {ZONE}\n{}", add(label)))
    };
    assert_fails(through(&[], "unsigned.robot"), "REFUSED");
    assert_fails(
        through(&["-y", "hmac-sha512:certbot:AAAA"], "guessed.robot"),
        "BADSIG",
    );
    assert_fails(
        through(&["-y", "hmac-sha512:other:AAAA"], "unknown.robot"),
        "BADKEY",
    );
    assert_fails(through(&["-y", &tsig], "beyond"), "REFUSED");
    assert_fails(
        replicas.nsupdate(
            first,
            &["-y", &tsig],
            &format!("zone {ZONE}\n{}", add("tsig.robot")),
        ),
        "REFUSED",
    );
    let update = overhear(&replicas, &["-y", &tsig], "once.robot")?;
    assert_eq!(send(address, &update).await?, ResponseCode::NoError);
    let signed = async |member: &Program| {
        let count = member.metric("pdns_zone_updates_total{outcome=\"signed\"");
        count.await.unwrap_or(0.0)
    };
    let before = join_all(replicas.members.iter().map(signed)).await;
    assert_eq!(send(address, &update).await?, ResponseCode::NoError);
    let after = join_all(replicas.members.iter().map(signed)).await;

    // dig checks the signature on each message.
    let zone = agreed(&replicas, &[0, 1, 2, 3]).await?;
    let transferred = dig(address, &["-y", &tsig, "+additional", ZONE, "AXFR"])?;
    let (signatures, records): (Vec<_>, Vec<_>) =
        (transferred.split_inclusive('\n')).partition(|it| it.contains(" ANY TSIG "));
    assert!(
        records.concat() == zone && signatures.len() > 1,
        "{transferred}"
    );
    assert!(!dig(address, &[ZONE, "AXFR"])?.contains(" SOA "));

    // The gateway turns to another replica when its own has gone. Without a `zone` line, nsupdate
    // first asks it for the SOA record.
    let favourite = (0..4).find(|&at| after[at] > before[at]).unwrap();
    replicas.members.remove(favourite);
    replicas.nsupdate(address, &["-v", "-y", &tsig], &add("last.robot"))?;

    let zone = agreed(&replicas, &[0, 1, 2]).await?;
    let made = String::from_iter(
        zone.split_inclusive('\n')
            .filter(|it| it.ends_with(" 192.0.2.7\n")),
    );
    assert_eq!(made, ["last.robot", "once.robot"].map(added).concat());
    Ok(())
}
