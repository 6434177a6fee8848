//! Configuration errors, and suggestions for misspelled names.

use std::fmt;

use itertools::Itertools;

use crate::model::policy::normalize_name;

pub(super) const MAX_REPORTED_ERRORS: usize = 100;

/// All errors found in a configuration, displayed one per line.
#[derive(Debug, thiserror::Error)]
pub struct Error(pub(super) Vec<ValidationError>);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.iter().take(MAX_REPORTED_ERRORS).format("\n"))?;
        if self.0.len() > MAX_REPORTED_ERRORS {
            write!(f, "\nOnly the first {MAX_REPORTED_ERRORS} errors are shown.")?;
        }
        Ok(())
    }
}

impl Error {
    /// An error that has no key. `origin` is a file, an environment variable or a flag.
    pub(crate) fn new(origin: impl fmt::Display, message: impl fmt::Display) -> Self {
        let (origin, message) = (origin.to_string(), message.to_string());
        Self(vec![ValidationError { origin, key: String::new(), message }])
    }
}

#[derive(Debug)]
pub(super) struct ValidationError {
    /// The file and line, or the environment variable.
    pub origin: String,
    /// The path to the key, such as `deadlines[0].by`.
    pub key: String,
    pub message: String,
}

impl fmt::Display for ValidationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.origin, &self.key, &self.message];
        let line = parts.iter().filter(|part| !part.is_empty()).join(": ");
        // A newline in a key or a path would look like the start of another error.
        f.write_str(&line.replace('\n', "\\n"))
    }
}

/// Returns the candidate most similar to `name`, if any is similar enough to suggest.
pub fn find_similar_name<T: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = T>,
) -> Option<T> {
    const MIN_SIMILARITY: f64 = 0.75;
    // The maximum length of a name in Fabric. The comparison is slow for much longer input.
    const MAX_COMPARED_CHARS: usize = 256;
    let name: String = normalize_name(name).chars().take(MAX_COMPARED_CHARS).collect();
    candidates
        .into_iter()
        .map(|candidate| {
            (strsim::jaro_winkler(&name, &normalize_name(candidate.as_ref())), candidate)
        })
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, candidate)| candidate)
}
