//! All that lets the resolver link one user's requests: the connection, the key, and the place in
//! the hot list's history. A renewal replaces the session, so nothing is carried over by mistake.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use pdns_cache::Reader;
use pdns_wire::http::{KEY_TYPE, KEYS_PATH, MANIFEST_CHANGED};

use crate::compute::prepare;
use crate::link::{LONG_DEADLINE, Link, REFUSAL_BYTES, Route};
use crate::{Error, Stopwatch};

/// A failed attempt answers for those that follow within this time, so that a burst of lookups
/// during an outage is not a burst of handshakes and uploads.
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Session {
    pub(crate) age: Stopwatch,
    pub(crate) failed_checks: AtomicU32,
    /// Whether the held hot list was fetched in this session, and so may be named to the resolver.
    pub(crate) hot_list_known: AtomicBool,
    pub(crate) uploading: AtomicBool,
    route: Arc<Route>,
    link: Mutex<Option<Arc<Link>>>,
    key: Mutex<Key>,
    connecting: Turn,
    registering: Turn,
}

#[derive(Default)]
struct Key {
    reader: Option<Reader>,
    /// The number of the upload that the resolver is believed to hold.
    registered: Option<u64>,
    uploads: u64,
}

/// A link, and a key that is registered for its layout.
pub(crate) struct Ready {
    pub(crate) link: Arc<Link>,
    pub(crate) reader: Reader,
    upload: u64,
}

impl Session {
    pub(crate) fn new(route: Arc<Route>) -> Arc<Self> {
        Arc::new(Self {
            age: Stopwatch::start(),
            failed_checks: AtomicU32::new(0),
            hot_list_known: AtomicBool::new(false),
            uploading: AtomicBool::new(false),
            route,
            link: Mutex::default(),
            key: Mutex::default(),
            connecting: Turn::default(),
            registering: Turn::default(),
        })
    }

    pub(crate) fn open_link(&self) -> Option<Arc<Link>> {
        let link = self.link.lock().clone();
        link.filter(|link| link.channel.is_usable())
    }

    pub(crate) fn open_key(&self) -> Option<Ready> {
        let (link, key) = (self.open_link()?, self.key.lock());
        let reader = key.reader.clone().filter(|reader| link.suits(reader))?;
        Some(Ready {
            link,
            reader,
            upload: key.registered?,
        })
    }

    pub(crate) async fn link(self: &Arc<Self>) -> Result<Arc<Link>, Error> {
        let session = Arc::clone(self);
        let connect = async move {
            let link = Arc::new(Link::open(&session.route).await?);
            *session.link.lock() = Some(Arc::clone(&link));
            Ok(link)
        };
        self.connecting.take(|| self.open_link(), connect).await
    }

    pub(crate) async fn ready(self: &Arc<Self>) -> Result<Ready, Error> {
        self.registering
            .take(|| self.open_key(), Arc::clone(self).register())
            .await
    }

    /// Notes that the resolver lacks the key, unless it has been uploaded again since.
    pub(crate) fn key_was_lost(&self, used: &Ready) {
        used.link.note_room();
        let registered = &mut self.key.lock().registered;
        registered.take_if(|upload| *upload == used.upload);
    }

    async fn register(self: Arc<Self>) -> Result<Ready, Error> {
        let link = self.link().await?;
        if let Some(ready) = self.open_key() {
            return Ok(ready);
        }
        if !link.speaks_our_protocol() {
            // The next link's manifest may be an upgraded resolver's.
            link.channel.abandon();
            return Err(Error::Protocol(pdns_wire::PROTOCOL));
        }
        link.check_room().await?;
        let layout = link.manifest.layout.clone();
        let kept = self.key.lock().reader.clone();
        let reader = match kept.filter(|reader| link.suits(reader)) {
            Some(reader) => reader,
            None => tokio::task::spawn_blocking(move || Reader::new(&layout))
                .await
                .map_err(Error::joining)?
                .map_err(|error| Error::Parameters(error.into()))?,
        };
        let upload = {
            let mut key = self.key.lock();
            (key.reader, key.registered) = (Some(reader.clone()), None);
            key.uploads += 1;
            key.uploads
        };
        prepare(&reader);
        let body = Bytes::copy_from_slice(reader.public_key());
        self.uploading.store(true, Relaxed);
        let sent = link
            .channel
            .post(KEYS_PATH, KEY_TYPE, body, REFUSAL_BYTES, LONG_DEADLINE)
            .await;
        self.uploading.store(false, Relaxed);
        if let Err(Error::Status(MANIFEST_CHANGED)) = sent {
            link.channel.abandon();
        }
        sent?;
        self.key.lock().registered = Some(upload);
        Ok(Ready {
            link,
            reader,
            upload,
        })
    }
}

/// Lets one caller at a time set something up for all.
#[derive(Default)]
struct Turn(Arc<tokio::sync::Mutex<Option<(Instant, Error)>>>);

impl Turn {
    /// What `existing` finds, or else what `make` makes. That runs as a task of its own, so that on
    /// a slow link it completes although every lookup that waits for it gives up.
    async fn take<T: Send + 'static>(
        &self,
        existing: impl Fn() -> Option<T>,
        make: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        if let Some(found) = existing() {
            return Ok(found);
        }
        let mut failure = Arc::clone(&self.0).lock_owned().await;
        if let Some(found) = existing() {
            return Ok(found);
        }
        let recent = failure.as_ref().filter(|it| Instant::now() < it.0);
        if let Some((_, error)) = recent {
            return Err(error.clone());
        }
        let task = tokio::spawn(async move {
            let made = make.await;
            *failure = made.as_ref().err().map(|error| match error {
                Error::Overloaded(pause) => {
                    (Instant::now() + RETRY_PAUSE.max(*pause), error.clone())
                }
                _ => (Instant::now() + RETRY_PAUSE, error.clone()),
            });
            made
        });
        task.await.map_err(Error::joining)?
    }
}
