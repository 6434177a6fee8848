//! Parses `queryactivityruns` responses that were saved to files.

use crate::fabric::SavedResponseError;
use crate::fabric::parse_saved_activities;
use crate::model::{ActivityStatus, RunDetail};

/// Parses saved `queryactivityruns` responses in UTF-8, or in UTF-16 with a byte-order mark.
pub fn parse_saved_file(bytes: &[u8]) -> Result<RunDetail, SavedResponseError> {
    parse_saved_files(&[bytes])
}

/// Parses the pages of one run from several `files`. Each file may have a different encoding.
pub fn parse_saved_files(files: &[impl AsRef<[u8]>]) -> Result<RunDetail, SavedResponseError> {
    let texts = files.iter().map(|file| encoding_rs::UTF_8.decode(file.as_ref()).0);
    let text = texts.reduce(|text, next_text| text + "\n" + next_text).unwrap_or_default();
    // Concatenated files contain one byte-order mark per original file.
    let text = if text.contains('\u{feff}') { text.replace('\u{feff}', "").into() } else { text };
    let activities = parse_saved_activities(&text)?;
    let is_running = activities.iter().any(|activity| activity.status == ActivityStatus::Active);
    // The file has no save time. Its latest timestamp is a lower bound for it.
    let latest_time =
        activities.iter().map(|activity| activity.end.unwrap_or(activity.start)).max();
    Ok(RunDetail {
        activities,
        provisional_at: latest_time.filter(|_| is_running),
        ..RunDetail::default()
    })
}
