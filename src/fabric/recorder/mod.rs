//! Records redacted responses for a bug report.

mod redactor;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use url::Url;

use self::redactor::{Redactor, hash_structure};
use super::Api;
use super::wire::Fingerprint;

/// The maximum number of structurally distinct responses kept per route and status.
const MAX_VARIANT_COUNT: usize = 8;

/// Collects responses with their names, IDs and payloads redacted.
#[derive(Default)]
pub struct ResponseRecorder(Mutex<Recording>);

#[derive(Default)]
struct Recording {
    redactor: Redactor,
    responses: Vec<(Fingerprint, RecordedResponse)>,
}

/// A redacted response, which the parsers accept like the original.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RecordedResponse {
    /// The `api` label of the request.
    pub api: &'static str,
    /// The URL path, with `{id}` in place of each ID.
    pub route: String,
    pub status: u16,
    /// The body, with one item of each structure left in every list.
    pub body: Value,
}

impl ResponseRecorder {
    /// Returns the recorded responses in order of arrival.
    pub fn list_responses(&self) -> Vec<RecordedResponse> {
        self.0.lock().responses.iter().map(|(_, response)| response.clone()).collect()
    }

    /// `body` is `None` if the response is too large to buffer.
    pub(super) fn record_response(&self, api: Api, url: &Url, status: u16, body: Option<&[u8]>) {
        let Recording { redactor, responses } = &mut *self.0.lock();
        let body = match body.map(serde_json::from_slice::<Value>) {
            Some(Ok(json)) => redactor.redact_response(&json),
            Some(Err(_)) => "[not JSON]".into(),
            None => "[too large to record]".into(),
        };
        let (structure, response) = (
            hash_structure(&body),
            RecordedResponse { api: api.into(), route: format_route(url), status, body },
        );
        let variants: Vec<_> = (responses.iter())
            .filter(|(_, recorded_response)| {
                recorded_response.route == response.route && recorded_response.status == status
            })
            .collect();
        if variants.len() < MAX_VARIANT_COUNT
            && variants.iter().all(|(recorded_structure, _)| *recorded_structure != structure)
        {
            responses.push((structure, response));
        }
    }
}

/// Omits the segments before the API version, which belong to the user's own URL.
fn format_route(url: &Url) -> String {
    let is_version = |segment: &str| matches!(segment, "v1" | "v2");
    let is_word = |segment: &str| segment.bytes().all(|byte| byte.is_ascii_alphabetic());
    let segments =
        url.path_segments().into_iter().flatten().skip_while(|segment| !is_version(segment));
    segments
        .flat_map(|segment| {
            ["/", if is_version(segment) || is_word(segment) { segment } else { "{id}" }]
        })
        .collect()
}
