//! Deserializes and validates a value tree, and collects all errors with their origins and keys.

use config::{Value, ValueKind};
use serde::de::DeserializeOwned;

use super::deserializer::{PathSegment, REJECTED, ValueDeserializer, split_items};
use super::error::{Error, MAX_REPORTED_ERRORS, ValidationError};

/// Every error in a list entry repeats the entry's name, so the name is truncated to this length.
const MAX_ENTRY_NAME_BYTES: usize = 256;

/// Deserializes `root` as `T` and passes it to `validate`, which checks rules that span keys.
pub(super) fn deserialize_and_validate<T: DeserializeOwned, U>(
    root: Value,
    validate: impl FnOnce(T, &mut Validator) -> U,
) -> Result<U, Error> {
    let mut validator = Validator { root, path: Vec::new(), errors: Vec::new() };
    match validator.deserialize_root().map(|value| validate(value, &mut validator)) {
        Some(output) if validator.errors.is_empty() => Ok(output),
        _ => Err(Error(validator.errors)),
    }
}

pub(super) struct Validator {
    root: Value,
    /// The path to the mapping that is being validated.
    path: Vec<PathSegment>,
    errors: Vec<ValidationError>,
}

impl Validator {
    /// Runs `validate` on the mapping at `key`.
    pub fn validate_section<T>(&mut self, key: &str, validate: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(PathSegment::Key(key.to_owned()));
        let output = validate(self);
        self.path.pop();
        output
    }

    /// Runs `validate` on each of `entries`, the list at `key`, and returns the valid ones.
    pub fn validate_entries<E, T>(
        &mut self,
        key: &str,
        entries: Vec<E>,
        mut validate: impl FnMut(E, &mut Self) -> Option<T>,
    ) -> Vec<T> {
        let validate_entry = |(index, entry)| {
            self.path.extend([PathSegment::Key(key.to_owned()), PathSegment::Index(index)]);
            let output = validate(entry, self);
            self.path.truncate(self.path.len() - 2);
            output
        };
        entries.into_iter().enumerate().filter_map(validate_entry).collect()
    }

    pub fn path(&self) -> &[PathSegment] {
        &self.path
    }

    /// Formats `path` as in `deadlines[2] (daily_load)`.
    pub fn format_path(&mut self, path: &[PathSegment]) -> String {
        resolve_path(&mut self.root, path).map_or_default(|(_, text)| text)
    }

    /// Reports an error at `key` of the current mapping. It is omitted if the mapping contains a
    /// rejected value, whose absence may be its only cause.
    pub fn reject_key(&mut self, key: &str, message: impl Into<String>) {
        if self.errors.len() <= MAX_REPORTED_ERRORS {
            let (mapping, path) = resolve_path(&mut self.root, &self.path).unzip();
            let mapping = mapping.as_deref();
            if !mapping.is_some_and(has_rejected_value) {
                let value = mapping.map(|mapping| get_child(mapping, key).unwrap_or(mapping));
                let (origin, key) =
                    (value.map_or_default(find_origin), join_key(&path.unwrap_or_default(), key));
                self.errors.push(ValidationError { origin, key, message: message.into() });
            }
        }
    }

    /// Serde stops at the first error, so each invalid value is reported and marked as rejected,
    /// and deserialization restarts without it.
    fn deserialize_root<T: DeserializeOwned>(&mut self) -> Option<T> {
        // One extra error is collected, to show that the report is truncated.
        while self.errors.len() <= MAX_REPORTED_ERRORS && self.root.kind != REJECTED {
            let error = match T::deserialize(ValueDeserializer(&self.root)) {
                Ok(value) => return Some(value),
                Err(error) => error,
            };
            let (value, path) = resolve_path(&mut self.root, &error.path)?;
            let missing_value = error.missing_key.and_then(|key| get_child(value, key));
            if missing_value.is_none_or(|value| value.kind != REJECTED) {
                let key = error.missing_key.map_or(path.clone(), |key| join_key(&path, key));
                let (origin, message) = (find_origin(value), error.message);
                self.errors.push(ValidationError { origin, key, message });
            }
            value.kind = REJECTED;
        }
        None
    }
}

/// Returns the value at `path`, and the path as text.
fn resolve_path<'a>(root: &'a mut Value, path: &[PathSegment]) -> Option<(&'a mut Value, String)> {
    path.iter().try_fold((root, String::new()), |(parent, text), segment| {
        if matches!(segment, PathSegment::Index(_)) && !matches!(parent.kind, ValueKind::Array(_)) {
            parent.kind = ValueKind::Array(split_items(parent).into_owned());
        }
        match (segment, &mut parent.kind) {
            (PathSegment::Key(key), ValueKind::Table(table)) => {
                Some((table.get_mut(key)?, join_key(&text, key)))
            }
            (PathSegment::Index(index), ValueKind::Array(items)) => {
                let items = items.iter_mut().enumerate();
                let (index, item) = items.filter(|(_, item)| item.kind != REJECTED).nth(*index)?;
                let text = format!("{text}{}", format_entry_suffix(index, item));
                Some((item, text))
            }
            _ => None,
        }
    })
}

/// Identifies a list entry by index and name. A scalar item is quoted in the message instead.
fn format_entry_suffix(index: usize, entry: &Value) -> String {
    let name = get_child(entry, "pipeline").or_else(|| get_child(entry, "name"));
    match (&entry.kind, name.map(|name| &name.kind)) {
        (ValueKind::String(_), _) => String::new(),
        (_, Some(ValueKind::String(name))) => {
            let name = &name[..name.floor_char_boundary(MAX_ENTRY_NAME_BYTES)];
            format!("[{index}] ({})", name.escape_debug())
        }
        _ => format!("[{index}]"),
    }
}

fn join_key(path: &str, key: &str) -> String {
    format!("{path}{}{}", if path.is_empty() { "" } else { "." }, key.escape_debug())
}

fn get_child<'a>(mapping: &'a Value, key: &str) -> Option<&'a Value> {
    if let ValueKind::Table(table) = &mapping.kind { table.get(key) } else { None }
}

fn has_rejected_value(value: &Value) -> bool {
    match &value.kind {
        ValueKind::Table(table) => table.values().any(has_rejected_value),
        ValueKind::Array(items) => items.iter().any(has_rejected_value),
        kind => *kind == REJECTED,
    }
}

/// A container created by merging layers has no origin, so that of its first child is used.
fn find_origin(value: &Value) -> String {
    match (value.origin(), &value.kind) {
        (Some(origin), _) => origin.to_owned(),
        (None, ValueKind::Table(table)) => table.values().next().map_or_default(find_origin),
        (None, ValueKind::Array(items)) => items.first().map_or_default(find_origin),
        (None, _) => String::new(),
    }
}
