//! Buffers lines per metric in compressed temporary files. OpenMetrics requires each family to be
//! contiguous, but the ledger is read one pipeline at a time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use crate::metrics::encoding::{EOF, FamilyChunk};
use crate::metrics::sample::{Sample, SampleValue};
use crate::metrics::{Format, Metric};

const POINTS_PER_BATCH: usize = 256;

#[derive(Debug, Default)]
pub struct Spool {
    families: BTreeMap<Metric, DeflateEncoder<File>>,
    /// The number of lines, excluding comments.
    pub sample_count: u64,
}

impl Spool {
    /// Adds the `points` of `series`. Each is a Unix time in seconds and a value.
    pub fn add_points(
        &mut self,
        metric: Metric,
        series: &Sample,
        points: &[(i64, SampleValue)],
    ) -> io::Result<()> {
        for batch in points.chunks(POINTS_PER_BATCH) {
            let family = match self.families.entry(metric) {
                Entry::Occupied(family) => family.into_mut(),
                Entry::Vacant(entry) => {
                    let mut family =
                        DeflateEncoder::new(tempfile::tempfile()?, Compression::fast());
                    let header = Arc::new(FamilyChunk { metric, samples: Vec::new() });
                    family.write_all(header.to_text(Format::OpenMetrics, true).as_bytes())?;
                    entry.insert(family)
                }
            };
            let samples = batch.iter().map(|(_, value)| Sample {
                labels: series.labels.clone(),
                static_label: series.static_label,
                value: value.clone(),
            });
            // The encoder does not support timestamps, so they are appended to its lines.
            let text = Arc::new(FamilyChunk { metric, samples: samples.collect() })
                .to_text(Format::OpenMetrics, false);
            let mut lines = text.split_terminator('\n');
            let mut timestamped_lines = Vec::with_capacity(text.len() * 5 / 4);
            for (timestamp, value) in batch {
                let suffix = format!(" {timestamp}\n");
                for line in lines.by_ref().take(value.line_count()) {
                    timestamped_lines.extend_from_slice(line.as_bytes());
                    timestamped_lines.extend_from_slice(suffix.as_bytes());
                    self.sample_count += 1;
                }
            }
            family.write_all(&timestamped_lines)?;
        }
        Ok(())
    }

    /// Writes the complete exposition.
    pub fn write_exposition(self, output: &mut impl Write) -> io::Result<()> {
        for family in self.families.into_values() {
            let mut file = family.finish()?;
            file.rewind()?;
            io::copy(&mut DeflateDecoder::new(file), output)?;
        }
        output.write_all(EOF.as_bytes())?;
        output.flush()
    }
}
