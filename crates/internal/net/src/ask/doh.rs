use hickory_proto::op::Message;
use pdns_dns::message;
use pdns_https::Client;

use super::paths::{Paths, meanings};
use crate::Error;
use crate::framing::{DOH_MEDIA_TYPE, DOH_PATH};

/// DNS over HTTPS to one server (RFC 8484).
pub struct DohClient {
    client: Client,
    paths: Paths,
}

impl DohClient {
    /// Asks at the path of `client`'s endpoint, or at `/dns-query` if it has none or its `/`
    /// serves no DoH.
    pub fn new(client: Client) -> Self {
        let endpoint = client.endpoint();
        // Servers publish their URL as a template that ends in `{?dns}`, which POST leaves empty.
        let paths = meanings(endpoint, DOH_PATH)
            .into_iter()
            .flat_map(|path| path.split('{').next());
        let paths = Paths::new(paths.flat_map(|path| endpoint.uri(path)).collect());
        Self { client, paths }
    }

    /// The HTTPS client beneath.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Asks, padded and with id 0. The caller sets the deadline.
    pub async fn exchange(&self, query: &Message) -> Result<Message, Error> {
        let mut body = message::encode_padded(query)?;
        message::set_id(&mut body, 0);
        let reply = self.paths.post(
            &self.client,
            DOH_MEDIA_TYPE,
            body.into(),
            message::MAX_BYTES,
        );
        Ok(message::decode_reply(&reply.await?, query)?)
    }
}
