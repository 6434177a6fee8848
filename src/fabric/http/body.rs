//! Reads a response body: buffered if it is small, streamed otherwise.

use std::io::{self, BufReader, Read};
use std::time::Duration;

use bytes::{Buf, Bytes};
use reqwest::Response;
use serde_json::error::Category;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use crate::fabric::wire::{self, FromJson, Lenient};

pub(super) const MIB: u64 = 1 << 20;
/// A body up to this size is parsed from a buffer. A larger one is streamed to a parser thread.
const MAX_BUFFERED_SIZE: usize = 1 << 20;
/// A body does not time out while it averages at least this many bytes per second.
const MIN_BYTES_PER_SECOND: f64 = 128.0 * 1024.0;

/// The reason that a body could not be read.
pub(super) enum BodyError {
    TimedOut,
    Network(reqwest::Error),
    /// The JSON ends unexpectedly.
    Truncated,
    TooManyBytes,
    TooManyItems,
    NotJson,
    /// Valid JSON with an unexpected structure.
    UnexpectedStructure,
}

impl From<serde_json::Error> for BodyError {
    /// Discards the message, because it can quote the response.
    fn from(error: serde_json::Error) -> Self {
        match error.classify() {
            Category::Eof | Category::Io => Self::Truncated,
            Category::Syntax => Self::NotJson,
            Category::Data if wire::is_item_limit_error(&error) => Self::TooManyItems,
            Category::Data => Self::UnexpectedStructure,
        }
    }
}

pub(super) struct Body {
    response: Response,
    remaining_bytes: u64,
    /// The remaining time budget. Waiting consumes it, and received bytes refill it up to
    /// `timeout`, so a body that is too slow times out like one that has stalled.
    remaining_time: Duration,
    timeout: Duration,
}

/// The first bytes of a body, up to about `MAX_BUFFERED_SIZE`.
pub(super) struct BodyPrefix {
    pub bytes: Vec<u8>,
    pub is_complete: bool,
}

impl Body {
    pub fn new(response: Response, max_bytes: u64, timeout: Duration) -> Self {
        Self { response, remaining_bytes: max_bytes, remaining_time: timeout, timeout }
    }

    pub async fn read_prefix(&mut self) -> Result<BodyPrefix, BodyError> {
        let content_length = self.response.content_length().unwrap_or(0);
        if content_length > self.remaining_bytes {
            return Err(BodyError::TooManyBytes);
        }
        let mut bytes = Vec::with_capacity(content_length.min(MAX_BUFFERED_SIZE as u64) as usize);
        let is_complete = loop {
            match self.read_chunk().await? {
                Some(chunk) => bytes.extend_from_slice(&chunk),
                None => break true,
            }
            if bytes.len() >= MAX_BUFFERED_SIZE {
                break false;
            }
        };
        if bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(..'\u{feff}'.len_utf8());
        }
        Ok(BodyPrefix { bytes, is_complete })
    }

    pub async fn parse_json<T: FromJson + Send + 'static>(
        mut self,
        prefix: BodyPrefix,
    ) -> Result<T, BodyError> {
        if prefix.is_complete {
            return wire::from_slice(&prefix.bytes)?.ok_or(BodyError::UnexpectedStructure);
        }
        let (sender, chunks) = mpsc::channel(2);
        let stream = ChunkReader { current_chunk: prefix.bytes.into(), chunks };
        let (result_sender, result_receiver) = oneshot::channel();
        // Not Tokio's blocking pool: a few slow bodies would fill it and stall the ledger's
        // readers.
        let parser = std::thread::Builder::new().name("response parser".into()).spawn(|| {
            let stream = BufReader::with_capacity(64 << 10, stream);
            drop(result_sender.send(serde_json::from_reader::<_, Lenient<T>>(stream)));
        });
        parser.map_err(|_| BodyError::Truncated)?;
        // The parser closes the channel if it fails, and reaches end of input if this future is
        // dropped.
        while let Some(chunk) = self.read_chunk().await? {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        drop(sender);
        result_receiver
            .await
            .map_err(|_| BodyError::Truncated)??
            .0
            .ok_or(BodyError::UnexpectedStructure)
    }

    async fn read_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        let started_at = Instant::now();
        let chunk = timeout(self.remaining_time, self.response.chunk()).await;
        let chunk = chunk.map_err(|_| BodyError::TimedOut)?.map_err(BodyError::Network)?;
        let length = chunk.as_ref().map_or(0, Bytes::len);
        self.remaining_bytes =
            self.remaining_bytes.checked_sub(length as u64).ok_or(BodyError::TooManyBytes)?;
        let time_credit = Duration::from_secs_f64(length as f64 / MIN_BYTES_PER_SECOND);
        self.remaining_time = (self.remaining_time + time_credit)
            .saturating_sub(started_at.elapsed())
            .min(self.timeout);
        Ok(chunk)
    }
}

/// Adapts a channel of body chunks to `Read`, for the parser thread.
struct ChunkReader {
    current_chunk: Bytes,
    chunks: mpsc::Receiver<Bytes>,
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current_chunk.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.current_chunk = chunk;
        }
        (&mut self.current_chunk).reader().read(buffer)
    }
}
