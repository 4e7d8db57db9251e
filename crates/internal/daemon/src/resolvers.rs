//! The PDNS resolvers that a program sends names to.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use pdns_client::Client;
use pdns_https::{Endpoint, Trust};

use crate::text;

/// A client for each `--resolver`, with the token in the `--token-file` of the same place.
pub fn resolvers(urls: &[Endpoint], token_files: &[PathBuf], trust: &Trust) -> Result<Vec<Client>> {
    ensure!(
        token_files.len() <= urls.len(),
        "each --token-file needs its --resolver"
    );
    let client = |(place, url): (usize, &Endpoint)| {
        let mut builder = Client::builder(url.clone(), trust.clone());
        if let Some(file) = token_files.get(place) {
            builder = builder.token(text::token(file)?);
        }
        Ok(builder.build()?)
    };
    urls.iter().enumerate().map(client).collect()
}
