//! Pagination. Only the query string changes between pages, never the host or the path.

use std::collections::HashSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::Request;
use crate::fabric::wire::{Batch, Fingerprint, FromJson, ListItem, Page, ParsedItems};
use crate::fabric::{Api, Error, FabricClient, Result};

const MAX_PAGE_COUNT: usize = 1000;
/// An empty page can have a continuation token, so consecutive empty pages need their own limit.
const MAX_CONSECUTIVE_EMPTY_PAGES: usize = 50;
/// Tokens can arrive percent-encoded, so `%` is not escaped.
const TOKEN_ESCAPE_SET: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'%').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Accumulates the pages of one list, and rejects a list that does not terminate.
pub(in crate::fabric) struct Paginator<T> {
    api: Api,
    max_page_count: usize,
    pub entries: ParsedItems<T>,
    seen_tokens: HashSet<Fingerprint>,
    empty_page_count: usize,
}

impl<T: ListItem> Paginator<T> {
    pub fn new(api: Api, max_page_count: usize) -> Self {
        let entries = ParsedItems::default();
        Self { api, max_page_count, entries, seen_tokens: HashSet::new(), empty_page_count: 0 }
    }

    /// Appends a page's `entries`. `next_token` identifies the following page, if there is one.
    pub fn add_page(
        &mut self,
        entries: Option<ParsedItems<T>>,
        next_token: Option<&str>,
    ) -> Result<()> {
        let entries = entries.unwrap_or_default();
        self.empty_page_count =
            if entries.total_count == 0 { self.empty_page_count + 1 } else { 0 };
        self.entries.append(entries);
        if self.entries.exceeds_item_limit() {
            return Err(Error::from_exceeded_limit(
                self.api,
                &format!("more than {} items", T::LIMIT),
            ));
        }
        let Some(next_token) = next_token else { return Ok(()) };
        if !self.seen_tokens.insert(Fingerprint::from_value(next_token)) {
            Err(Error::from_invalid_response(self.api, "repeated a page token"))
        } else if self.seen_tokens.len() >= self.max_page_count {
            Err(Error::from_exceeded_limit(
                self.api,
                &format!("more than {} pages", self.max_page_count),
            ))
        } else if self.empty_page_count > MAX_CONSECUTIVE_EMPTY_PAGES {
            let limit = format!("more than {MAX_CONSECUTIVE_EMPTY_PAGES} empty pages in a row");
            Err(Error::from_exceeded_limit(self.api, &limit))
        } else {
            Ok(())
        }
    }
}

impl FabricClient {
    /// Fetches a single item.
    pub(in crate::fabric) async fn get_one<T: ListItem>(
        &self,
        api: Api,
        url: Url,
    ) -> Result<Option<T>> {
        let SingleItem(item) = self.send_request::<SingleItem<T>>(&Request::get(api, url)).await?;
        item.map_err(|reason| {
            self.count_discarded(api, Error::from_invalid_response(api, &format!("sent {reason}")))
        })
    }

    /// Fetches every page of a list. An incomplete list is an error.
    pub(in crate::fabric) async fn list_all<T: ListItem>(
        &self,
        api: Api,
        url: Url,
    ) -> Result<Batch<T>> {
        let mut paginator = Paginator::new(api, MAX_PAGE_COUNT);
        self.read_pages(&url, &mut paginator).await?;
        Ok(self.build_batch(api, &url, paginator.entries))
    }

    pub(in crate::fabric) async fn read_pages<T: ListItem>(
        &self,
        first_url: &Url,
        paginator: &mut Paginator<T>,
    ) -> Result<()> {
        let mut request = Request::get(paginator.api, first_url.clone());
        loop {
            let page: Page<T> = self.send_request(&request).await?;
            let next_query = build_next_query(first_url, &page);
            if next_query.is_none() && page.uri.is_some() {
                let error =
                    Error::from_invalid_response(request.api, "named a next page without a token");
                return Err(self.count_discarded(request.api, error));
            }
            paginator
                .add_page(page.entries, next_query.as_deref())
                .map_err(|error| self.count_discarded(request.api, error))?;
            let Some(query) = next_query else { return Ok(()) };
            request.url.set_query(Some(&query));
        }
    }
}

/// Builds the query string of the next page. Only the query is taken from `continuationUri`, which
/// can name another host. Parameters of `first_url` that it omits are kept.
fn build_next_query<T>(first_url: &Url, page: &Page<T>) -> Option<String> {
    let uri_parts = page.uri.as_deref().and_then(|uri| uri.split_once('?'));
    let server_query = match uri_parts.filter(|(_, query)| !query.is_empty()) {
        Some((_, query)) => query.to_owned(),
        None => format!(
            "continuationToken={}",
            utf8_percent_encode(page.token.as_ref()?, TOKEN_ESCAPE_SET)
        ),
    };
    fn parse_parameter_name(pair: &str) -> Option<&str> {
        pair.split('=').next()
    }
    let original_pairs = first_url.query().into_iter().flat_map(|query| query.split('&'));
    let omitted_pairs = original_pairs.filter(|original_pair| {
        server_query
            .split('&')
            .all(|pair| parse_parameter_name(pair) != parse_parameter_name(original_pair))
    });
    Some(omitted_pairs.chain([server_query.as_str()]).collect::<Vec<_>>().join("&"))
}

struct SingleItem<T>(Result<Option<T>, &'static str>);

impl<T: ListItem> FromJson for SingleItem<T> {
    fn from_object<'de, A: serde::de::MapAccess<'de>>(object: A) -> Result<Option<Self>, A::Error> {
        Ok(T::Wire::from_object(object)?.map(|wire| Self(T::from_wire(wire))))
    }
}
