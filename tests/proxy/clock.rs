//! The time that the proxy has verified.

use anyhow::Result;
use pdns_testbed::{Certificate, eventually};

use crate::world::{World, plan};

#[tokio::test(flavor = "multi_thread")]
async fn a_clock_that_is_behind_makes_no_expired_certificate_good_even_after_a_restart()
-> Result<()> {
    // By this machine's clock both lie ahead. But the first shows that the second has expired.
    let world = async |years| {
        let certificate = Certificate::valid_in(years, &["pir.example"])?;
        let world = World::certified(plan().serve()?, certificate, &[], &[]).await?;
        let mut flags = [world.tree.flags(), world.certificate.flags()].concat();
        flags.push(format!("--server={}", world.server.url("pir.example")));
        anyhow::Ok((world, flags))
    };
    let ((_later, later), (_earlier, earlier)) =
        (world(2100..2101).await?, world(2090..2091).await?);
    let mut proxy = pdns_testbed::Program::launch("pdns-proxy")?
        .args(&earlier)
        .ready()
        .await?;
    proxy.restart_with(&later).await?;
    let kept = || {
        std::fs::read_to_string(proxy.path("state/time-1"))
            .ok()?
            .split_whitespace()
            .last()?
            .parse::<u64>()
            .ok()
    };
    eventually("the time is kept", async || {
        kept().filter(|&it| it >= 4_102_444_800)
    })
    .await?;

    proxy.respawn_with(&earlier)?;
    eventually("the certificate is refused", async || {
        proxy.log().contains("certificate expired").then_some(())
    })
    .await
}
