//! The value of a flag that names a file or a URL.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PathBufValueParser, TypedValueParser};
use url::Url;

/// Where a list comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// A file.
    File(PathBuf),
    /// An HTTPS URL.
    Url(Url),
}

impl Source {
    /// For clap's `value_parser`. A path need not be Unicode.
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        PathBufValueParser::new().try_map(|path| match path.to_str() {
            Some(text) => text.parse(),
            None => Ok(Self::File(path)),
        })
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains("://") {
            return Ok(Self::File(text.into()));
        }
        match Url::parse(text).map_err(|error| error.to_string())? {
            url if url.scheme() == "https" => Ok(Self::Url(url)),
            _ => Err("a list's URL must begin with https://".into()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(url) => f.write_str(&shown(url)),
        }
    }
}

/// A URL without its login and its query, which may hold an API key.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
