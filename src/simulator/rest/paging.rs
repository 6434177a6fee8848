//! Pagination of REST lists. Continuation tokens are returned already percent-encoded.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::simulator::response::{ApiError, ApiResult, RequestContext};

/// Returns the requested page of `entries`. `serialize` is called only for entries on that page.
pub fn paginate_entries<T>(
    context: &RequestContext,
    entries: &[T],
    serialize: impl Fn(&T) -> Value,
) -> ApiResult {
    let start_index = (parse_continuation_token(context)?.unwrap_or(0) as usize).min(entries.len());
    let end_index = entries.len().min(start_index + context.tenant.behavior.page_size);
    let next_position = (end_index < entries.len()).then_some(end_index as i64);
    Ok(format_page(
        context,
        entries[start_index..end_index].iter().map(serialize).collect(),
        next_position,
    ))
}

/// Returns the position in the request's `continuationToken`, if it has one.
pub fn parse_continuation_token(context: &RequestContext) -> ApiResult<Option<i64>> {
    let decode_token = |token: &String| {
        let text = String::from_utf8(STANDARD.decode(token).ok()?).ok()?;
        text.strip_circumfix(',', ",0")?.parse().ok()
    };
    let build_invalid_token = || ApiError::new_bad_request("InvalidContinuationToken");
    context
        .query
        .get("continuationToken")
        .map(|token| decode_token(token).ok_or_else(build_invalid_token))
        .transpose()
}

/// Formats a page of `entries`, with a continuation token if there is a `next_position`.
pub fn format_page(context: &RequestContext, entries: Value, next_position: Option<i64>) -> String {
    let mut response = Value::from_iter([("value", entries)]);
    if let Some(next_position) = next_position {
        // This width always produces base64 padding, which a client must not percent-encode twice.
        let token = percent_encode(&STANDARD.encode(format!(",{next_position:014},0")));
        let other_parameters = context.query.iter().filter(|(key, _)| *key != "continuationToken");
        let other_parameters: String = other_parameters
            .map(|(key, value)| format!("{key}={}&", percent_encode(value)))
            .collect();
        response["continuationUri"] = format!(
            "{}{}?{other_parameters}continuationToken={token}",
            context.origin, context.path
        )
        .into();
        response["continuationToken"] = token.into();
    }
    response.to_string()
}

fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
