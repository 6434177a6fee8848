//! The layout that all pages share: stylesheet, Content-Security-Policy and links.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::model::{PipelineId, RunId};

const STYLESHEET: &str = concat!(
    include_str!("style/theme.css"),
    include_str!("style/layout.css"),
    include_str!("style/charts.css"),
);

/// Allows only the inline stylesheet, the inline icon and the search form.
pub(super) static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let style = BASE64_STANDARD.encode(Sha256::digest(normalize_stylesheet()));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; img-src data:; form-action 'self'; \
         base-uri 'none'"
    )
});

/// Removes carriage returns: browsers hash the stylesheet with LF line endings.
fn normalize_stylesheet() -> String {
    STYLESHEET.replace('\r', "")
}

/// The default is the layout of a standalone HTML file.
#[derive(Debug, Default)]
pub(super) struct PageLayout {
    /// The path prefix of every link. `None` in a standalone file.
    pub prefix: Option<Arc<str>>,
    /// The URL of the page's JSON representation.
    pub json_url: Option<String>,
    pub simulated: bool,
}

impl PageLayout {
    pub fn build_stylesheet(&self) -> String {
        normalize_stylesheet()
    }

    pub fn policy(&self) -> &'static str {
        &CONTENT_SECURITY_POLICY
    }

    pub fn is_served(&self) -> bool {
        self.prefix.is_some()
    }

    /// Builds the URL of `path`, which begins with a slash.
    pub fn build_url(&self, path: &str) -> String {
        format!("{}{path}", self.prefix.as_deref().unwrap_or_default())
    }

    pub fn build_pipeline_url(&self, id: &PipelineId) -> String {
        self.build_url(&format!("/pipelines/{id}"))
    }

    pub fn build_run_url(&self, id: &RunId) -> String {
        self.build_url(&format!("/runs/{id}"))
    }

    /// Builds the URL of the pipeline list with the query `parameters`.
    pub fn build_list_url<'a>(
        &self,
        parameters: impl IntoIterator<Item = (&'a str, String)>,
    ) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        self.build_url(&format!("/?{}#pipelines", query.extend_pairs(parameters).finish()))
    }

    pub fn build_search_url(&self, terms: &str) -> String {
        self.build_list_url([("q", terms.to_owned())])
    }
}
