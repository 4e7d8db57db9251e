//! Joins the parts, and runs their lasting work.

use std::convert::Infallible;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::service::service_fn;
use pdns_cache::Cache;
use pdns_wire::Manifest;
use tokio::sync::watch;

use crate::hooks::{Event, Intake, KeyStore, Observer};
use crate::hot::{Hot, HotSize};
use crate::keys::Keys;
use crate::list::List;
use crate::queue::Queue;
use crate::routes::{Admits, Body, Parts, Routes};

/// The resolver's side of the protocol. Its clones are cheap.
#[derive(Clone)]
pub struct Service(Arc<Routes>);

/// The settings of a [`Service`].
#[must_use]
pub struct Builder {
    cache: Arc<Cache>,
    max_waiting: u32,
    keys_per_hour: u32,
    hot: (HotSize, watch::Receiver<Arc<List>>),
    warm: watch::Receiver<bool>,
    store: Option<Arc<dyn KeyStore>>,
    intake: Option<Arc<dyn Intake>>,
    admits: Option<Admits>,
    observer: Observer,
}

impl Builder {
    /// The most queries that may wait. The default is 512.
    pub fn max_waiting(self, queries: NonZeroU32) -> Self {
        Self {
            max_waiting: queries.get(),
            ..self
        }
    }

    /// The most key uploads from one address in an hour. The default is 600.
    pub fn keys_per_hour(self, keys: NonZeroU32) -> Self {
        Self {
            keys_per_hour: keys.get(),
            ..self
        }
    }

    /// Publishes the cache's entries for the first of the latest `names` as the hot list.
    pub fn hot_list(self, size: HotSize, names: watch::Receiver<Arc<List>>) -> Self {
        Self {
            hot: (size, names),
            ..self
        }
    }

    /// Says when the listed names have all been looked up. Until then the hot list's changes do not
    /// count toward its budget, and its first version waits for up to ten seconds.
    pub fn warm(self, warm: watch::Receiver<bool>) -> Self {
        Self { warm, ..self }
    }

    /// Keeps clients' keys in `store`, and only the latest in the cache's memory.
    pub fn key_store(self, store: Arc<dyn KeyStore>) -> Self {
        Self {
            store: Some(store),
            ..self
        }
    }

    /// Takes pushes and batches of names, which are otherwise refused.
    pub fn intake(self, intake: Arc<dyn Intake>) -> Self {
        Self {
            intake: Some(intake),
            ..self
        }
    }

    /// Serves only the requests whose headers `admits` accepts, and asks the others for a token.
    pub fn private(self, admits: impl Fn(&HeaderMap) -> bool + Send + Sync + 'static) -> Self {
        Self {
            admits: Some(Box::new(admits)),
            ..self
        }
    }

    /// Tells `observer` of each [`Event`]. It must not block.
    pub fn observe(self, observer: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            observer: Arc::new(observer),
            ..self
        }
    }

    /// Makes the service. It answers no query until it is [run](Service::run).
    pub fn build(self) -> Service {
        let (cache, observer) = (self.cache, self.observer);
        let (intake, admits) = (self.intake, self.admits);
        let mut manifest = Manifest::new(cache.layout().clone());
        manifest.limits.waiting_queries = Some(self.max_waiting);
        manifest.limits.keys_per_hour = Some(self.keys_per_hour);
        if let Some(intake) = &intake {
            intake.describe(&mut manifest);
        }
        let keys = Arc::new(Keys::new(cache.clone(), self.store));
        let max_waiting = self.max_waiting as usize;
        let queue = Queue::new(cache.clone(), keys.clone(), max_waiting, observer.clone());
        let hot = Hot::new(cache.clone(), self.hot, self.warm, observer.clone());
        let parts = Parts {
            cache,
            keys,
            queue: Arc::new(queue),
            hot,
            intake,
            admits,
            observer,
        };
        Service(Arc::new(Routes::new(parts, manifest, self.keys_per_hour)))
    }
}

impl Service {
    /// Starts a public service with no hot list, which holds keys in memory.
    pub fn builder(cache: Arc<Cache>) -> Builder {
        Builder {
            cache,
            max_waiting: 512,
            keys_per_hour: 600,
            hot: (HotSize::Names(0), watch::channel(Arc::default()).1),
            warm: watch::channel(true).1,
            store: None,
            intake: None,
            admits: None,
            observer: Arc::new(drop),
        }
    }

    /// Signs changed slots, loads keys, answers queries and publishes the hot list, each on a
    /// thread of its own. Run it once. It never returns, and dropping it stops all of that.
    ///
    /// # Panics
    ///
    /// If any of that work does.
    pub async fn run(self) {
        tokio::join!(self.0.parts.queue.run(), self.0.parts.hot.publish());
    }

    /// Returns once the list is [warm](Builder::warm) and any hot list has its names.
    pub async fn ready(&self) {
        self.0.parts.hot.complete().await;
        self.0.parts.queue.commit().await;
    }

    /// The response to one request of `client`, whose address the limits apply to.
    pub async fn respond(&self, client: IpAddr, request: Request<impl Body>) -> Response<Bytes> {
        self.0.respond(client, request).await
    }

    /// [`respond`](Self::respond), as hyper takes it for one connection.
    pub fn for_client(
        &self,
        client: IpAddr,
    ) -> impl hyper::service::Service<
        Request<Incoming>,
        Response = Response<Full<Bytes>>,
        Error = Infallible,
        Future: Send,
    > + Send
    + use<> {
        let service = self.clone();
        service_fn(move |request| {
            let service = service.clone();
            async move { Ok(service.respond(client, request).await.map(Full::new)) }
        })
    }
}
