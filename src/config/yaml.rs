//! Parses YAML into a tree of untyped values that record their line. Scalars keep their source
//! text, so a pipeline named `007` or `1.10` keeps its name.

use std::fmt;

use config::{Map, Value, ValueKind};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DuplicateKeyPolicy, Location, MergeKeyPolicy, MessageFormatter, NonFiniteFloatPolicy, Spanned,
    UserMessageFormatter,
};

use super::Error;

// The limits apply after each alias is expanded into a copy of its anchor's value.
const MAX_DEPTH: usize = 16;
/// One value can use 2 kB of memory during loading.
const MAX_VALUE_COUNT: usize = 200_000;
const MAX_TEXT_MIB: usize = 8;

/// Parses one document. `format_origin` converts a line number to the origin shown in errors.
pub(super) fn parse_yaml(
    text: &str,
    format_origin: &dyn Fn(u64) -> String,
) -> Result<Value, Error> {
    // Text pasted from a wiki or a chat often contains no-break spaces.
    let text = text.trim_start_matches('\u{feff}').replace('\u{a0}', " ");
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            // The parser counts keys as nodes too.
            max_nodes: 2 * MAX_VALUE_COUNT,
            max_aliases: MAX_VALUE_COUNT,
            max_anchors: MAX_VALUE_COUNT,
            max_total_scalar_bytes: MAX_TEXT_MIB << 20,
            enforce_alias_anchor_ratio: false,
        },
        // The parser would treat the keys `007` and `7` as duplicates, and ignore an empty `<<`.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        null_as_string: true,
        with_snippet: false,
    };
    let mut builder = TreeBuilder { text: &text, format_origin, value_count: 0 };
    let mut documents: Vec<Spanned<Node>> =
        serde_saphyr::from_str_multiple_with_options(&text, options)
            .map_err(|error| builder.convert_parser_error(&error))?;
    if let Some(second_document) = documents.get(1) {
        let message = "a second document starts here; remove the `---` above it";
        return Err(builder.build_syntax_error(second_document.defined, message));
    }
    documents.pop().map_or_else(|| Ok(Value::default()), |root| builder.build_value(root, None))
}

enum Node {
    Null,
    Text(String),
    /// A scalar that the parser converted to a number or a boolean.
    Typed,
    Sequence(Vec<Spanned<Node>>),
    Mapping(Vec<(Spanned<String>, Spanned<Node>)>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_typed_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: de::Error>(self, _: $type) -> Result<Node, E> {
            Ok(Node::Typed)
        }
    )*};
}

impl<'de> de::Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_typed_scalars! {
        visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128),
        visit_f64(f64)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Node::Sequence)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Node::Mapping)
    }
}

struct TreeBuilder<'a> {
    text: &'a str,
    format_origin: &'a dyn Fn(u64) -> String,
    value_count: usize,
}

impl TreeBuilder<'_> {
    /// The origin of the value is the line of `key`, if it has one.
    fn build_value(&mut self, node: Spanned<Node>, key: Option<Location>) -> Result<Value, Error> {
        // A comma-separated string is split into values later.
        let comma_count =
            if let Node::Text(text) = &node.value { text.matches(',').count() } else { 0 };
        self.value_count += 1 + comma_count;
        if self.value_count > MAX_VALUE_COUNT {
            return Err(self.build_limit_error(node.referenced, None));
        }
        let kind = match node.value {
            Node::Null => ValueKind::Nil,
            Node::Text(text) => text.into(),
            Node::Typed => self.get_source_text(node.defined).unwrap_or_default().into(),
            Node::Sequence(items) => {
                let items = items.into_iter().map(|item| self.build_value(item, None));
                ValueKind::Array(items.collect::<Result<_, _>>()?)
            }
            Node::Mapping(entries) => ValueKind::Table(self.build_table(entries)?),
        };
        Ok(Value::new(Some(&(self.format_origin)(key.unwrap_or(node.defined).line())), kind))
    }

    fn build_table(
        &mut self,
        entries: Vec<(Spanned<String>, Spanned<Node>)>,
    ) -> Result<Map<String, Value>, Error> {
        let merge_key =
            entries.iter().find(|(key, _)| key.value == "<<").map(|(key, _)| key.defined);
        let mut table = Map::new();
        for (key, node) in entries {
            if table.contains_key(&key.value) {
                let message = format!("{:?} is set twice; keep one", key.value);
                return Err(self.build_syntax_error(key.defined, &message));
            }
            table.insert(key.value, self.build_value(node, Some(key.defined))?);
        }
        let Some((sources, location)) = table.shift_remove("<<").zip(merge_key) else {
            return Ok(table);
        };
        let sources =
            if let ValueKind::Array(items) = sources.kind { items } else { vec![sources] };
        for source in sources {
            let ValueKind::Table(defaults) = source.kind else {
                let message =
                    "`<<` requires a mapping or a list of mappings, as in `<<: *defaults`";
                return Err(self.build_syntax_error(location, message));
            };
            for (key, value) in defaults {
                table.entry(key).or_insert(value);
            }
        }
        Ok(table)
    }

    fn get_source_text(&self, location: Location) -> Option<&str> {
        let start = usize::try_from(location.span().byte_offset()?).ok()?;
        let length = usize::try_from(location.span().byte_len()?).ok()?;
        // A tag makes a quoted scalar typed, as in `!!int "5"`.
        Some(self.text.get(start..start + length)?.trim_matches(['"', '\'']))
    }

    fn convert_parser_error(&self, error: &serde_saphyr::Error) -> Error {
        let location = error.location().unwrap_or(Location::UNKNOWN);
        if let Some(breach) = error.budget_breach() {
            return self.build_limit_error(location, Some(breach));
        }
        let message = match error.original_error() {
            serde_saphyr::Error::UnknownAnchor { .. } => "unknown anchor".into(),
            error => UserMessageFormatter.format_message(error),
        };
        let hint = match &message {
            message if message.contains("anchor") => "put a name that begins with * in quotes",
            message if message.contains("escape") => "put a path with backslashes in single quotes",
            message if message.contains("tab") => "indent with spaces",
            _ => "check the indentation, quotes and brackets on this line and the previous one",
        };
        self.build_syntax_error(location, &format!("{message}; {hint}"))
    }

    fn build_syntax_error(&self, location: Location, message: &str) -> Error {
        let message = format!("not valid YAML at column {}: {message}", location.column());
        Error::new((self.format_origin)(location.line()), message)
    }

    fn build_limit_error(&self, location: Location, breach: Option<&BudgetBreach>) -> Error {
        let limit = match breach {
            Some(BudgetBreach::Depth { .. }) => format!("{MAX_DEPTH} levels"),
            Some(BudgetBreach::ScalarBytes { .. }) => format!("{MAX_TEXT_MIB} MiB of text"),
            _ => format!("{MAX_VALUE_COUNT} values"),
        };
        let message = format!(
            "the document is past the limit of {limit} with its aliases expanded; \
             reduce the values or the aliases that repeat them"
        );
        Error::new((self.format_origin)(location.line()), message)
    }
}
