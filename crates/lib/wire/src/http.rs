//! The routes, media types and statuses of the HTTPS protocol.

/// `GET`: the [`Manifest`](crate::Manifest).
pub const MANIFEST_PATH: &str = "/.well-known/pdns";
/// `POST`: a [`KeyUpload`](crate::KeyUpload).
pub const KEYS_PATH: &str = "/v1/keys";
/// `POST`: a [`QueryMessage`](crate::QueryMessage).
pub const QUERY_PATH: &str = "/dns-query";
/// `POST`: a [`Push`](crate::Push).
pub const PUSH_PATH: &str = "/v1/push";
/// `POST`: a [`NameBatch`](crate::NameBatch).
pub const NAMES_PATH: &str = "/v1/names";
/// `GET`: the [`HotList`](crate::HotList), or with `?since=VERSION` the change to it.
pub const HOT_PATH: &str = "/v1/hot";

/// The media type of a key upload.
pub const KEY_TYPE: &str = "application/pdns-key";
/// The media type of a query.
pub const QUERY_TYPE: &str = "application/pdns-query";
/// The media type of an answer.
pub const ANSWER_TYPE: &str = "application/pdns-answer";
/// The media type of a push.
pub const PUSH_TYPE: &str = "application/pdns-push";
/// The media type of an acknowledgement.
pub const ACKNOWLEDGEMENT_TYPE: &str = "application/pdns-acknowledgement";
/// The media type of a batch of names.
pub const NAMES_TYPE: &str = "application/pdns-names";
/// The media type of a hot list, whole or as a change.
pub const HOT_TYPE: &str = "application/pdns-hot";

/// The header that carries the resolver's time with the manifest, in seconds since 1970.
pub const TIME_HEADER: &str = "pdns-time";
/// The header that comes with the manifest while there is no room for a new key: the seconds to
/// wait before looking again.
pub const KEY_WAIT_HEADER: &str = "pdns-key-wait";

/// The status for a request made under another manifest: fetch it again.
pub const MANIFEST_CHANGED: u16 = 409;
/// The status for a query whose key the resolver does not hold: upload it again.
pub const UNKNOWN_KEY: u16 = 410;
