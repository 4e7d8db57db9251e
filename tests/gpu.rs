//! The real server with the feature `gpu`, on Vulkan's device in software.

use std::process::Output;

use anyhow::Result;
use pdns_testbed::{Certificate, Launch, Plan, Tree, Zone, binary, build_with_gpu};
use tokio::process::Command;

/// Variables that hide any real card, and so leave the one in software or none.
fn devices(has_software: bool) -> [(&'static str, String); 2] {
    let software = format!(
        "/usr/share/vulkan/icd.d/lvp_icd.{}.json",
        std::env::consts::ARCH
    );
    let drivers = if has_software { &software } else { "/none" };
    [
        ("VK_ICD_FILENAMES", drivers.into()),
        ("CUDA_VISIBLE_DEVICES", String::new()),
    ]
}

struct World(Tree, Certificate);

impl World {
    fn new() -> Result<Self> {
        build_with_gpu()?;
        let zone = Zone::new("shop.plain.", "www A 192.0.2.1");
        let certificate = Certificate::new(&["pir.example"])?;
        Ok(Self(Plan::new().zone(zone).serve()?, certificate))
    }

    fn server(&self, has_software: bool, flags: &[&str]) -> Result<Launch> {
        let launch = self.0.launch("pdns-server", &self.1)?.args(flags);
        let launch = launch.file("--names", "names", "www.shop.plain")?;
        let variables = devices(has_software).into_iter();
        Ok(variables.fold(launch, |launch, (name, value)| launch.env(name, value)))
    }
}

async fn bench(has_software: bool, size: &str) -> Result<Output> {
    build_with_gpu()?;
    let mut command = Command::new(binary("pdns-server")?);
    command.args(["bench", "--engine=gpu", "--json", "--cache-size", size]);
    Ok(command.envs(devices(has_software)).output().await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_gets_a_hit_from_the_device() -> Result<()> {
    let world = World::new()?;
    let server = world.server(true, &["--engine=gpu"])?.ready().await?;
    assert!(server.log().contains("through Vulkan, as asked"));

    let url = format!("--server={}", server.url("pir.example"));
    let proxy = world.0.launch("pdns-proxy", &world.1)?;
    let proxy = proxy.args([&url, "--on-miss=refuse"]).ready().await?;
    let mut query = Command::new(binary("pdns-proxy")?);
    query.args(["query", "www.shop.plain", "--state-dir"]);
    let shown = String::from_utf8(query.arg(proxy.path("state")).output().await?.stdout)?;
    assert!(
        shown.contains("route    pir") && shown.contains("192.0.2.1"),
        "{shown}"
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn auto_takes_the_processor_unless_there_is_a_real_card() -> Result<()> {
    let world = World::new()?;
    for has_software in [true, false] {
        let log = world.server(has_software, &[])?.ready().await?.log();
        let best = pdns_pir::Kernel::best();
        let said = format!("answered on {best}, since no graphics card was found");
        assert!(log.contains(&said), "{log}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_run_after_a_card_has_failed_leaves_it_alone() -> Result<()> {
    let world = World::new()?;
    let mut server = world.server(true, &[])?.ready().await?;
    let mark = server.path("state").join("card-failed");
    std::fs::write(&mark, "")?;
    server.restart().await?;
    assert!(server.log().contains("the card has failed") && !mark.exists());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_benchmark_names_the_device() -> Result<()> {
    let figures: serde_json::Value = serde_json::from_slice(&bench(true, "4MiB").await?.stdout)?;
    assert!(figures["kernel"].as_str().unwrap().starts_with("llvmpipe"));
    assert!(figures["memory_wall_ms"].as_f64().unwrap() > 0.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_that_is_missing_or_too_small_is_an_error_that_says_so() -> Result<()> {
    for (has_software, size, cause) in [
        (false, "4MiB", "error: no graphics card was found"),
        (true, "16GiB", "MiB on the card, which has"),
    ] {
        let done = bench(has_software, size).await?;
        let said = String::from_utf8(done.stderr)?;
        assert_eq!(done.status.code(), Some(1), "{said}");
        assert!(said.contains(cause) && !said.contains("panic"), "{said}");
    }
    Ok(())
}

#[test]
fn only_the_feature_brings_the_engines_crates() -> Result<()> {
    for (features, is_brought) in [("", false), ("gpu", true)] {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["tree", "--locked", "--edges=all", "--features", features]);
        let tree = String::from_utf8(cargo.output()?.stdout)?;
        assert!(tree.contains("pdns-server"));
        for name in ["pdns-gpu", "cubecl", "wgpu", "cudarc"] {
            assert_eq!(tree.contains(name), is_brought, "{name}");
        }
    }
    Ok(())
}
