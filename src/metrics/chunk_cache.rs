//! Splits the exposition into chunks, each encoded once and reused until one of its values changes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use parking_lot::Mutex;

use super::encoding::FamilyChunk;
use super::sample::MetricFamilies;
use super::{Encoding, Format, Metric, gzip};

/// About 64 KiB of text: enough to compress well, and cheap to re-encode when a run finishes.
const LINES_PER_CHUNK: usize = 512;

/// Consecutive lines of one metric, encoded lazily in each requested format.
#[derive(Debug)]
pub struct EncodedChunk {
    source: Arc<FamilyChunk>,
    include_header: bool,
    plain_cache: Mutex<HashMap<Format, Bytes>>,
    compressed_cache: Mutex<HashMap<Format, gzip::DeflateSegment>>,
}

impl EncodedChunk {
    fn new(source: FamilyChunk, include_header: bool) -> Self {
        let (plain_cache, compressed_cache) = Default::default();
        Self { source: Arc::new(source), include_header, plain_cache, compressed_cache }
    }

    pub fn get_plain(&self, format: Format) -> Bytes {
        let encode_chunk = || self.encode_text(format).into_boxed_str().into_boxed_bytes().into();
        self.plain_cache.lock().entry(format).or_insert_with(encode_chunk).clone()
    }

    pub fn get_compressed(&self, format: Format) -> gzip::DeflateSegment {
        let encode_chunk = || gzip::DeflateSegment::from_text(&self.encode_text(format));
        self.compressed_cache.lock().entry(format).or_insert_with(encode_chunk).clone()
    }

    pub fn evict_encoding(&self, Encoding { format, gzip }: Encoding) {
        if gzip {
            self.compressed_cache.lock().remove(&format);
        } else {
            self.plain_cache.lock().remove(&format);
        }
    }

    fn encode_text(&self, format: Format) -> String {
        self.source.to_text(format, self.include_header)
    }
}

/// The chunks of a set of metrics that are updated together, by metric and index.
#[derive(Clone, Debug, Default)]
pub struct ChunkCache(BTreeMap<(Metric, usize), Arc<EncodedChunk>>);

impl ChunkCache {
    /// Returns the chunks of `families`, reusing each chunk of `self` that is unchanged.
    pub fn rebuild_with(&self, families: MetricFamilies) -> Self {
        let mut chunks = BTreeMap::new();
        for (metric, samples) in families.into_samples_by_metric() {
            let line_count = samples.first().map_or(1, |sample| sample.value.line_count());
            let batches = samples.into_iter().chunks(LINES_PER_CHUNK.div_ceil(line_count));
            for (index, samples) in batches.into_iter().enumerate() {
                let source = FamilyChunk { metric, samples: samples.collect() };
                let chunk = match self.0.get(&(metric, index)) {
                    Some(chunk) if *chunk.source == source => Arc::clone(chunk),
                    _ => Arc::new(EncodedChunk::new(source, index == 0)),
                };
                chunks.insert((metric, index), chunk);
            }
        }
        Self(chunks)
    }

    /// Returns the chunks of `caches`, which must have no metric in common, in descriptor order.
    pub fn merge_chunks<'a>(caches: impl IntoIterator<Item = &'a Self>) -> Vec<Arc<EncodedChunk>> {
        let chunks =
            caches.into_iter().map(|cache| &cache.0).kmerge_by(|left, right| left.0 < right.0);
        chunks.map(|(_, chunk)| Arc::clone(chunk)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::sample::Labels;
    use super::*;

    fn build_backlog_samples(last_chunk_value: u64) -> MetricFamilies {
        let mut families = MetricFamilies::default();
        for index in 0..LINES_PER_CHUNK * 3 {
            let run_count = if index == LINES_PER_CHUNK * 2 { last_chunk_value } else { 0 };
            families.add_sample(
                Metric::Backlog,
                &Labels::from_workspace(&index.to_string()),
                run_count,
            );
        }
        families
    }

    #[test]
    fn changed_value_invalidates_only_its_chunk() {
        let previous_cache = ChunkCache::default().rebuild_with(build_backlog_samples(0));
        let new_cache = previous_cache.rebuild_with(build_backlog_samples(1));
        let pairs = ChunkCache::merge_chunks([&previous_cache])
            .into_iter()
            .zip(ChunkCache::merge_chunks([&new_cache]));
        let reuse_flags: Vec<_> = pairs
            .map(|(previous_chunk, new_chunk)| Arc::ptr_eq(&previous_chunk, &new_chunk))
            .collect();
        assert_eq!(reuse_flags, [true, true, false]);
    }

    #[test]
    fn family_with_several_chunks_has_one_header() {
        let chunks = ChunkCache::merge_chunks([
            &ChunkCache::default().rebuild_with(build_backlog_samples(0))
        ]);
        for format in [Format::Text, Format::OpenMetrics] {
            let text: String = chunks.iter().map(|chunk| chunk.encode_text(format)).collect();
            assert_eq!(text.lines().positions(|line| line.starts_with('#')).collect_vec(), [0, 1]);
            assert_eq!(text.lines().count(), 2 + LINES_PER_CHUNK * 3);
        }
    }
}
