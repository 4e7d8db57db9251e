use std::fs;
use std::time::Duration;

use anyhow::Result;
use pdns_testbed::{Program, Tpm, eventually};

use crate::world::{HOST, World, control, dot, look_up, queries};

const LIFETIME: Duration = Duration::from_secs(12);

/// A resolver, and a service whose references accept it and the service itself.
struct Deployment {
    world: World,
    resolver_tpm: Tpm,
    resolver: Program,
    _service_tpm: Tpm,
    service: Program,
    publisher: String,
}

async fn sign(world: &World, name: &str, policies: &[&str]) -> Result<String> {
    let (key, policies) = (
        world.path("key"),
        Vec::from_iter(policies.iter().map(|name| world.path(name))),
    );
    world
        .save(
            name,
            &Vec::from_iter(
                ["sign", "--key", &key]
                    .into_iter()
                    .chain(policies.iter().map(String::as_str)),
            ),
        )
        .await
}

impl Deployment {
    async fn start(gives_verdicts: bool) -> Result<Self> {
        let (world, resolver_tpm, _service_tpm) = (
            World::start().await?,
            Tpm::start().await?,
            Tpm::start().await?,
        );
        let resolver = world.resolver(&resolver_tpm, &[]).await?;
        world.policy("old", &dot(&resolver)).await?;
        let publisher = fs::read_to_string(
            world
                .save("public", &["publisher", "--key", &world.path("key")])
                .await?,
        )?;
        let references = sign(&world, "references", &["old"]).await?;
        let service = world
            .launch(
                "pdns-attested",
                &[
                    "service",
                    &_service_tpm.flag(),
                    "--references",
                    &references,
                    "--publisher",
                    &publisher,
                ],
            )?
            .args([format!("--lifetime={}s", LIFETIME.as_secs())])
            .args(gives_verdicts.then(|| format!("--watch={}", dot(&resolver))))
            .ready()
            .await?;
        world.policy("service", &service.url(HOST)).await?;
        let deployment = Self {
            world,
            resolver_tpm,
            resolver,
            _service_tpm,
            service,
            publisher,
        };
        deployment.publish(&["service", "old"]).await?;
        Ok(deployment)
    }

    /// Returns when the service has taken the new references.
    async fn publish(&self, policies: &[&str]) -> Result<()> {
        let taken = || {
            self.service
                .log()
                .matches("giving out new references")
                .count()
        };
        let before = taken();
        sign(&self.world, "references", policies).await?;
        self.service.hang_up()?;
        eventually("the service takes them", async || {
            (taken() > before).then_some(())
        })
        .await
    }

    async fn proxy(&self) -> Result<Program> {
        let (resolver, service) = (dot(&self.resolver), self.service.url(HOST));
        self.world
            .proxy(&[
                "--on-miss=dot",
                "--dot",
                &resolver,
                "--attest-service",
                &service,
                "--attest-service-key",
                &self.publisher,
            ])
            .await
    }
}

async fn comes_to_be_answered(proxy: &Program, prefix: &str) -> Result<()> {
    let mut count = 0;
    let ask = async || {
        count += 1;
        look_up(proxy, &format!("{prefix}{count}"))
            .await
            .unwrap()
            .map(drop)
    };
    eventually("a miss is answered", ask).await
}

async fn comes_to_say(proxy: &Program, wanted: &str) -> Result<()> {
    let says = async || {
        control(proxy, &["status"])
            .await
            .ok()
            .filter(|(is_well, status)| !is_well && status.contains(wanted))
    };
    eventually(&format!("status says {wanted:?}"), says)
        .await
        .map(drop)
}

async fn upgrade_and_revoke(gives_verdicts: bool) -> Result<()> {
    let mut it = Deployment::start(gives_verdicts).await?;
    let proxy = it.proxy().await?;
    comes_to_be_answered(&proxy, "old").await?;

    it.resolver.kill();
    it.resolver_tpm.measure(11)?;
    it.resolver.restart().await?;
    assert_eq!(look_up(&proxy, "early").await?, None);
    assert_eq!(queries(&it.resolver).await?, 0.0);
    it.world.policy("new", &dot(&it.resolver)).await?;
    it.publish(&["service", "old", "new"]).await?;
    comes_to_be_answered(&proxy, "new").await?;

    // The connection stays open meanwhile: the resolver keeps it for longer, and so does the proxy.
    it.publish(&["service", "old"]).await?;
    tokio::time::sleep(LIFETIME).await;
    let before = queries(&it.resolver).await?;
    assert_eq!(look_up(&proxy, "late").await?, None);
    assert_eq!(queries(&it.resolver).await?, before);
    comes_to_say(&proxy, "pcr11 is ").await
}

#[tokio::test]
async fn by_references_an_upgrade_needs_no_change_at_the_proxy_and_a_revocation_takes_one_lifetime()
-> Result<()> {
    upgrade_and_revoke(false).await
}

#[tokio::test]
async fn by_verdicts_an_upgrade_needs_no_change_at_the_proxy_and_a_revocation_takes_one_lifetime()
-> Result<()> {
    upgrade_and_revoke(true).await
}

#[tokio::test]
async fn a_verdict_spares_the_resolvers_chip_and_ends_with_the_service() -> Result<()> {
    let mut it = Deployment::start(true).await?;
    let proxy = it.proxy().await?;
    comes_to_be_answered(&proxy, "first").await?;

    // Only a new connection shows that no evidence is asked for, and only a dead chip that none is made.
    let hidden = it.world.path("socket");
    eventually("a new user is served while the chip is gone", async || {
        let _ = fs::rename(&hidden, it.resolver_tpm.socket());
        it.publish(&["service", "old"]).await.unwrap();
        eventually("a verdict", async || {
            it.service
                .metric("pdns_attested_verdicts")
                .await
                .ok()
                .filter(|&count| count == 1.0)
        })
        .await
        .unwrap();
        fs::rename(it.resolver_tpm.socket(), &hidden).unwrap();
        look_up(&it.proxy().await.unwrap(), "spared").await.unwrap()
    })
    .await?;
    fs::rename(&hidden, it.resolver_tpm.socket())?;

    it.service.kill();
    tokio::time::sleep(LIFETIME).await;
    assert_eq!(look_up(&proxy, "late").await?, None);
    comes_to_say(&proxy, "no current list").await
}

/// Threat model: a current list.
#[tokio::test]
async fn older_references_are_refused_by_a_running_service_and_by_a_proxy_that_has_restarted()
-> Result<()> {
    let mut it = Deployment::start(false).await?;
    let older = fs::read(it.world.path("references"))?;
    it.publish(&["service", "old"]).await?;
    let mut proxy = it.proxy().await?;
    comes_to_be_answered(&proxy, "new").await?;
    proxy.kill();

    fs::write(it.world.path("references"), older)?;
    it.service.hang_up()?;
    eventually("the service objects", async || {
        it.service.log().contains("rolled back").then_some(())
    })
    .await?;
    it.service.restart().await?;
    proxy.restart().await?;
    comes_to_say(&proxy, "rolled back").await?;
    assert_eq!(look_up(&proxy, "oncology").await?, None);
    Ok(())
}
