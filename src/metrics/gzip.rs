//! Concatenates separately compressed deflate segments into one gzip member, as `pigz` does.
//!
//! Concatenating gzip members would be simpler, but some clients read only the first.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

/// Deflate, no flags, no modification time, unknown operating system (RFC 1952).
const HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block with the `BFINAL` bit set (RFC 1951).
const LAST_BLOCK: &[u8] = &[0x03, 0x00];
/// On an exposition, level 2 halves the output of level 1 for little more CPU time.
const COMPRESSION_LEVEL: Compression = Compression::new(2);

/// Byte-aligned deflate blocks with no reference to earlier data, so they can be concatenated.
#[derive(Clone, Debug)]
pub struct DeflateSegment {
    blocks: Bytes,
    checksum: Arc<Crc>,
}

impl DeflateSegment {
    pub fn from_text(text: &str) -> Self {
        let mut encoder = DeflateEncoder::new(Vec::new(), COMPRESSION_LEVEL);
        let flush_result = encoder.write_all(text.as_bytes()).and_then(|()| encoder.flush());
        flush_result.expect("writing to memory cannot fail");
        let mut checksum = Crc::new();
        checksum.update(text.as_bytes());
        Self { blocks: Bytes::copy_from_slice(encoder.get_ref()), checksum: Arc::new(checksum) }
    }
}

/// Returns the chunks of a gzip stream that contains `segments` in order.
pub(super) fn join_segments(segments: impl IntoIterator<Item = DeflateSegment>) -> Vec<Bytes> {
    let mut checksum = Crc::new();
    let mut chunks = vec![Bytes::from_static(HEADER)];
    for segment in segments {
        checksum.combine(&segment.checksum);
        chunks.push(segment.blocks);
    }
    let (sum, length) = (checksum.sum().to_le_bytes(), checksum.amount().to_le_bytes());
    chunks.push([LAST_BLOCK, &sum, &length].concat().into());
    chunks
}

#[cfg(test)]
mod tests {
    use std::io::read_to_string;

    use flate2::read::GzDecoder;

    use super::*;

    #[test]
    fn joined_segments_decode_as_one_gzip_member() {
        let long_text: String = (0..100_000).map(|line| format!("series {line}\n")).collect();
        for texts in [vec![], vec![""], vec!["a\n", "", &long_text, "é\n", &long_text]] {
            let stream =
                join_segments(texts.iter().map(|text| DeflateSegment::from_text(text))).concat();
            assert_eq!(read_to_string(GzDecoder::new(&*stream)).unwrap(), texts.concat());
        }
    }
}
