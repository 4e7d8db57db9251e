//! What clients reach: connections, the routes of the protocol, and the queue of queries.

pub(crate) mod admission;
pub(crate) mod front;
pub(crate) mod hot;
pub(crate) mod proxy_header;
pub(crate) mod routes;
pub(crate) mod tokens;
