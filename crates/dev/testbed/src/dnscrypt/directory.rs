//! A site with the two lists, signed as minisign's legacy mode does it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use data_encoding::BASE64;
use http::{Response, StatusCode};
use parking_lot::Mutex;
use pdns_daemon::Tls;
use pdns_net::https::status;
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::Site;

/// The algorithm, and the key's number.
const PREFIX: &[u8] = b"Ed12345678";

/// A publisher with a key of its own, and its site.
pub struct Directory {
    key: Ed25519KeyPair,
    pages: Arc<Mutex<HashMap<String, Bytes>>>,
    site: Site,
}

impl Directory {
    /// It serves nothing yet.
    pub fn start(address: SocketAddr, tls: &Tls) -> Result<Self> {
        let pages = Arc::<Mutex<HashMap<String, Bytes>>>::default();
        let served = Arc::clone(&pages);
        let site = Site::at(address, tls, move |request| {
            let page = served.lock().get(request.uri().path()).cloned();
            std::future::ready(page.map_or(status(StatusCode::NOT_FOUND), Response::new))
        })?;
        let key = Ed25519KeyPair::from_seed_unchecked(&rand::random::<[u8; 32]>());
        let key = key.map_err(|error| anyhow!("{error}"))?;
        Ok(Self { key, pages, site })
    }

    /// Serves these names and stamps, signed with the key of `signer` at `time`.
    pub fn publish<'a>(
        &self,
        signer: &Self,
        relays: impl Iterator<Item = (&'a str, String)>,
        servers: impl Iterator<Item = (&'a str, String)>,
        time: u64,
    ) {
        let entry = |(name, stamp)| format!("\n## {name}\n\nOn this machine.\n\n{stamp}\n");
        for (file, text) in [
            ("relays.md", String::from_iter(relays.map(entry))),
            ("public-resolvers.md", String::from_iter(servers.map(entry))),
        ] {
            let signature = signer.key.sign(text.as_bytes());
            let comment = format!("timestamp:{time}\tfile:{file}");
            let whole = signer
                .key
                .sign(&[signature.as_ref(), comment.as_bytes()].concat());
            let signature = format!(
                "untrusted comment: none\n{}\ntrusted comment: {comment}\n{}\n",
                BASE64.encode(&[PREFIX, signature.as_ref()].concat()),
                BASE64.encode(whole.as_ref())
            );
            let mut pages = self.pages.lock();
            pages.insert(format!("/v3/{file}.minisig"), signature.into());
            pages.insert(format!("/v3/{file}"), text.into());
        }
    }

    /// Serves nothing any more.
    pub fn withdraw(&self) {
        self.pages.lock().clear();
    }

    /// `--directory`, with the site as `host`, and `--directory-key`.
    pub fn flags(&self, host: &str) -> [String; 2] {
        let (address, port) = (self.site.address.ip(), self.site.address.port());
        let key = BASE64.encode(&[PREFIX, self.key.public_key().as_ref()].concat());
        [
            format!("--directory=https://{host}:{port}/v3/={address}"),
            format!("--directory-key={key}"),
        ]
    }
}
