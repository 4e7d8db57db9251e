//! A program that depends on `pdns-serve` alone, and starts a runtime for it. `scripts/embed` runs it.

use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use pdns_serve::Service;
use pdns_serve::cache::wire::hickory_proto::rr::Name;
use pdns_serve::cache::wire::http::{KEY_TYPE, KEYS_PATH, QUERY_PATH, QUERY_TYPE};
use pdns_serve::cache::{Cache, Reader};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cache = Arc::new(Cache::new(1 << 20)?);
    let (reader, service) = (
        Reader::new(cache.layout())?,
        Service::builder(cache).build(),
    );
    let post = async |path, media_type, body: &[u8]| {
        let request = http::Request::post(path).header("content-type", media_type);
        let request = request.body(Full::from(body.to_vec()).map_err(|never| match never {}))?;
        Ok::<_, http::Error>(service.respond([127, 0, 0, 1].into(), request).await)
    };

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(async {
        tokio::spawn(service.clone().run());
        post(KEYS_PATH, KEY_TYPE, reader.public_key()).await?;
        let (query, pending) = reader.query(&Name::root());
        let answer = post(QUERY_PATH, QUERY_TYPE, &query).await?;
        assert!(pending.open(answer.body()).slot.is_some());
        println!("it answered with a signed slot");
        Ok(())
    })
}
