use hickory_proto::op::Message;
use pdns_dns::message;
use pdns_https::Client;

use super::post::{path_or, post};
use crate::Error;
use crate::framing::{DOH_MEDIA_TYPE, DOH_PATH};

/// DNS over HTTPS to one server (RFC 8484).
pub struct DohClient {
    client: Client,
}

impl DohClient {
    /// Asks at the path of `client`'s endpoint, or at `/dns-query` if it has none.
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    /// The HTTPS client beneath.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Asks, padded and with id 0. The caller sets the deadline.
    pub async fn exchange(&self, query: &Message) -> Result<Message, Error> {
        let mut body = message::encode_padded(query)?;
        message::set_id(&mut body, 0);
        // Servers publish their URL as a template that ends in `{?dns}`, which POST leaves empty.
        let template = path_or(self.client.endpoint(), DOH_PATH);
        let path = template.split_once('{').map_or(template, |(path, _)| path);
        let limit = message::MAX_BYTES;
        let reply = post(&self.client, path, DOH_MEDIA_TYPE, body.into(), limit);
        Ok(message::decode_reply(&reply.await?, query)?)
    }
}
