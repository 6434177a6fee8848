//! All series at one instant, encoded for scrapes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::chunk_cache::EncodedChunk;
use super::encoding::EOF;
use super::{Encoding, Format, gzip, run_blocking};

/// How long an encoding stays cached after its last scrape. It exceeds any scrape interval.
const ENCODING_TTL: Duration = Duration::from_secs(5 * 60);
/// The encoding that Prometheus requests, which the first snapshot prepares.
const DEFAULT_ENCODING: Encoding = Encoding { format: Format::OpenMetrics, gzip: true };

/// All series at one instant, pre-encoded in each recently scraped encoding.
#[derive(Debug)]
pub struct MetricsSnapshot {
    chunks: Vec<Arc<EncodedChunk>>,
    bodies: Mutex<HashMap<Encoding, ResponseBody>>,
    /// When each encoding was last requested. Successive snapshots share it.
    last_scraped_at: Arc<Mutex<HashMap<Encoding, Instant>>>,
}

impl MetricsSnapshot {
    /// Encodes the `chunks` that are new since `previous_snapshot`. Blocks the thread.
    pub(super) fn new(chunks: Vec<Arc<EncodedChunk>>, previous_snapshot: Option<&Self>) -> Self {
        let last_scraped_at = match previous_snapshot {
            Some(previous_snapshot) => Arc::clone(&previous_snapshot.last_scraped_at),
            None => Arc::new(Mutex::new([(DEFAULT_ENCODING, Instant::now())].into())),
        };
        let snapshot = Self { chunks, bodies: Mutex::default(), last_scraped_at };
        let expired_entries: Vec<_> = snapshot
            .last_scraped_at
            .lock()
            .extract_if(|_, time| time.elapsed() > ENCODING_TTL)
            .collect();
        for (encoding, _) in expired_entries {
            snapshot.chunks.iter().for_each(|chunk| chunk.evict_encoding(encoding));
        }
        let active_encodings: Vec<_> = snapshot.last_scraped_at.lock().keys().copied().collect();
        for encoding in active_encodings {
            snapshot.encode_body(encoding);
        }
        snapshot
    }

    /// Returns the response body. Only the first scrape in an `encoding` waits for it to be
    /// encoded.
    pub async fn get_body(self: Arc<Self>, encoding: Encoding) -> ResponseBody {
        self.last_scraped_at.lock().insert(encoding, Instant::now());
        let cached_body = self.bodies.lock().get(&encoding).cloned();
        match cached_body {
            Some(body) => body,
            None => run_blocking(move || self.encode_body(encoding)).await,
        }
    }

    fn encode_body(&self, encoding: Encoding) -> ResponseBody {
        let Encoding { format, gzip } = encoding;
        let (chunks, trailer) =
            (self.chunks.iter(), (format == Format::OpenMetrics).then_some(EOF));
        let body = ResponseBody(if gzip {
            let segments = chunks.map(|chunk| chunk.get_compressed(format));
            gzip::join_segments(segments.chain(trailer.map(gzip::DeflateSegment::from_text))).into()
        } else {
            chunks.map(|chunk| chunk.get_plain(format)).chain(trailer.map(Bytes::from)).collect()
        });
        self.bodies.lock().insert(encoding, body.clone());
        body
    }
}

/// An encoded exposition. Its bytes are shared, never copied.
#[derive(Clone, Debug)]
pub struct ResponseBody(Arc<[Bytes]>);

impl ResponseBody {
    /// The length in bytes.
    pub fn size(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Bytes> + Send + 'static {
        (0..self.0.len()).map(move |index| self.0[index].clone())
    }
}
