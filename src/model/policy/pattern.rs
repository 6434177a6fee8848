//! Matching workspaces and pipelines by name, glob or ID.

use std::fmt;

use unicode_normalization::UnicodeNormalization;
use uuid::Uuid;
use wildmatch::WildMatch;

/// A name, a glob with `*` and `?`, or an ID. Matching ignores case and Unicode normalization form.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    normalized_text: String,
    glob: Option<WildMatch>,
    id: Option<Uuid>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let normalized_text = normalize_name(text);
        let glob = normalized_text.contains(['*', '?']).then(|| WildMatch::new(&normalized_text));
        Self { text: text.to_owned(), id: normalized_text.parse().ok(), normalized_text, glob }
    }

    /// Whether the pattern matches the item with this `id` and display `name`.
    pub fn matches(&self, id: Uuid, name: &str) -> bool {
        self.matches_target(&MatchTarget::new(id, name))
    }

    pub fn matches_target(&self, target: &MatchTarget) -> bool {
        self.id == Some(target.id) || self.matches_normalized(&target.name)
    }

    /// The pattern as written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// The normalized name or ID, or `None` for a glob.
    pub fn as_literal(&self) -> Option<&str> {
        self.glob.is_none().then_some(&self.normalized_text)
    }

    /// Whether this pattern matches everything that `other` matches. May return a false negative.
    pub fn is_superset_of(&self, other: &Self) -> bool {
        let is_narrower = self.normalized_text.contains('?') && other.normalized_text.contains('*');
        self.normalized_text == other.normalized_text
            || (!is_narrower && self.matches_normalized(&other.normalized_text))
    }

    fn matches_normalized(&self, name: &str) -> bool {
        self.glob.as_ref().map_or_else(|| self.normalized_text == name, |glob| glob.matches(name))
    }
}

/// Matches everything.
impl Default for Pattern {
    fn default() -> Self {
        Self::new("*")
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// An item's ID and name, normalized once for matching against many patterns.
pub struct MatchTarget {
    id: Uuid,
    name: String,
}

impl MatchTarget {
    pub fn new(id: Uuid, name: &str) -> Self {
        Self { id, name: normalize_name(name) }
    }
}

/// Trims `name`, converts it to lower case and applies Unicode NFKC.
pub fn normalize_name(name: &str) -> String {
    name.trim().chars().flat_map(char::to_lowercase).nfkc().collect()
}
