//! Pins the serde and strum names in `src/`: they are the ledger's format, the public JSON, the CSV
//! columns and the label values.
//!
//! `serialized_names.txt` has one line for each type, without its Rust name or path, so a type can
//! be renamed or moved freely. `UPDATE_GOLDEN=1` adds the lines of new types and never removes one.

use std::path::Path;
use std::{env, fs};

use itertools::Itertools;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, Fields, Ident, Lit, Meta, Token};

const GOLDEN_FILE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/ledger/serialized_names.txt");

/// The source text of each key, or key prefix, in the ledger's `notes` table.
const METADATA_KEY_LITERALS: [&str; 12] = [
    r#""activity outcomes of {"#,
    r#""baselines of {"#,
    r#""capacity pause of {"#,
    r#""deadline tracking""#,
    r#"&str = "deadlines""#,
    r#""histogram bounds""#,
    r#""horizon""#,
    r#""is_backup""#,
    r#""last activity outcome fetched at""#,
    r#""restored_at""#,
    r#""stalled activity check of {"#,
    r#""workspaces_listed_at""#,
];

/// The arguments of all of an item's attributes that have one name, such as `serde` or `derive`.
struct AttributeArguments(Vec<Meta>);

impl AttributeArguments {
    fn parse(attributes: &[Attribute], name: &str) -> Self {
        let matching_attributes =
            attributes.iter().filter(|attribute| attribute.path().is_ident(name));
        let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
        Self(
            matching_attributes
                .flat_map(|attribute| attribute.parse_args_with(parser).unwrap())
                .collect(),
        )
    }

    fn has_any(&self, keys: &[&str]) -> bool {
        let mut names = self.0.iter().filter_map(|argument| argument.path().segments.last());
        names.any(|name| keys.iter().any(|key| name.ident == key))
    }

    /// The value of each `key = "value"`.
    fn get_values(&self, key: &str) -> Vec<String> {
        let matching_arguments = self.0.iter().filter(|argument| argument.path().is_ident(key));
        matching_arguments
            .map(|argument| match argument.require_name_value().map(|pair| &pair.value) {
                Ok(Expr::Lit(ExprLit { lit: Lit::Str(value), .. })) => value.value(),
                _ => panic!("only the form `{key} = \"value\"` is supported"),
            })
            .collect()
    }

    fn get_value(&self, key: &str) -> Option<String> {
        self.get_values(key).pop()
    }
}

/// Applies a `rename_all` or `serialize_all` rule to a field or variant name.
fn convert_case(identifier: &Ident, rule: Option<&str>) -> String {
    let name = identifier.to_string().trim_start_matches("r#").to_owned();
    let mut snake_case = String::new();
    for (index, character) in name.char_indices() {
        snake_case.extend((index > 0 && character.is_uppercase()).then_some('_'));
        snake_case.push(character.to_ascii_lowercase());
    }
    let capitalize_word = |word: &str| word[..1].to_uppercase() + &word[1..];
    let to_pascal_case = || snake_case.split('_').map(capitalize_word).join("");
    match rule {
        None => name,
        Some("snake_case") => snake_case,
        Some("kebab-case") => snake_case.replace('_', "-"),
        Some("SCREAMING_SNAKE_CASE") => snake_case.to_uppercase(),
        Some("lowercase") => name.to_lowercase(),
        Some("UPPERCASE") => name.to_uppercase(),
        Some("PascalCase") => to_pascal_case(),
        Some("camelCase") => snake_case[..1].to_owned() + &to_pascal_case()[1..],
        Some(rule) => panic!("the case rule {rule:?} is not supported"),
    }
}

/// A field's or variant's serde name and aliases. `None` if it is skipped.
fn format_serde_name(
    identifier: &Ident,
    attributes: &[Attribute],
    rule: Option<&str>,
) -> Option<String> {
    let serde = AttributeArguments::parse(attributes, "serde");
    if serde.has_any(&["flatten"]) {
        return Some("..".to_owned());
    }
    let name = serde.get_value("rename").unwrap_or_else(|| convert_case(identifier, rule));
    let names = [name].into_iter().chain(serde.get_values("alias")).join("|");
    (!serde.has_any(&["skip", "skip_serializing"])).then_some(names)
}

fn format_fields(fields: &Fields, rule: Option<&str>) -> String {
    let mut names = (fields.iter())
        .filter_map(|field| format_serde_name(field.ident.as_ref()?, &field.attrs, rule));
    match fields {
        Fields::Named(_) => format!(" {{{}}}", names.join(", ")),
        Fields::Unnamed(_) => "(_)".to_owned(),
        Fields::Unit => String::new(),
    }
}

/// The container attributes that decide which names appear, such as ` tag=kind`.
fn format_representation(serde: &AttributeArguments) -> String {
    let flags = ["untagged", "transparent", "from", "try_from", "into"].into_iter();
    let flags = flags.filter(|flag| serde.has_any(&[flag])).map(|flag| format!(" {flag}"));
    let tags = ["tag", "content"].map(|key| Some(format!(" {key}={}", serde.get_value(key)?)));
    flags.chain(tags.into_iter().flatten()).collect()
}

/// Collects one line for each type with serialized names, and a second if strum's differ.
#[derive(Default)]
struct NameCollector(Vec<String>);

impl Visit<'_> for NameCollector {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if !AttributeArguments::parse(&module.attrs, "cfg").has_any(&["test"]) {
            visit::visit_item_mod(self, module);
        }
    }

    fn visit_item_struct(&mut self, item: &syn::ItemStruct) {
        let [derives, serde] =
            ["derive", "serde"].map(|name| AttributeArguments::parse(&item.attrs, name));
        let has_names = matches!(item.fields, Fields::Named(_))
            && !serde.has_any(&["transparent", "from", "try_from", "into"]);
        if has_names && derives.has_any(&["Serialize", "Deserialize"]) {
            let fields = format_fields(&item.fields, serde.get_value("rename_all").as_deref());
            self.0.push(format!("struct{}{fields}", format_representation(&serde)));
        }
    }

    fn visit_item_enum(&mut self, item: &syn::ItemEnum) {
        let [derives, serde, strum] =
            ["derive", "serde", "strum"].map(|name| AttributeArguments::parse(&item.attrs, name));
        let mut lines = Vec::new();
        if derives.has_any(&["Serialize", "Deserialize"]) {
            let rule = serde.get_value("rename_all");
            let mut variants = item.variants.iter().filter_map(|variant| {
                let name = format_serde_name(&variant.ident, &variant.attrs, rule.as_deref())?;
                let name = if serde.has_any(&["untagged"]) { "_".to_owned() } else { name };
                let field_rule = AttributeArguments::parse(&variant.attrs, "serde")
                    .get_value("rename_all")
                    .or_else(|| serde.get_value("rename_all_fields"));
                Some(name + &format_fields(&variant.fields, field_rule.as_deref()))
            });
            lines.push(format!(
                "enum{} {{{}}}",
                format_representation(&serde),
                variants.join(", ")
            ));
        }
        // `Display` without `serialize_all` is message text, which may be reworded.
        if derives.has_any(&["EnumString", "IntoStaticStr", "AsRefStr"])
            || strum.has_any(&["serialize_all"])
        {
            let rule = strum.get_value("serialize_all");
            let mut variants = item.variants.iter().map(|variant| {
                let strum = AttributeArguments::parse(&variant.attrs, "strum");
                let names = [strum.get_values("to_string"), strum.get_values("serialize")].concat();
                if names.is_empty() {
                    convert_case(&variant.ident, rule.as_deref())
                } else {
                    names.join("|")
                }
            });
            lines.push(format!("enum {{{}}}", variants.join(", ")));
        }
        self.0.extend(lines.into_iter().dedup());
    }
}

fn collect_names(source: &str) -> Vec<String> {
    let mut collector = NameCollector::default();
    collector.visit_file(&syn::parse_file(source).unwrap());
    collector.0
}

/// The contents of every Rust file under `directory`.
fn read_sources(directory: &Path) -> Vec<String> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| match path.extension() {
            _ if path.is_dir() => read_sources(&path),
            Some(extension) if extension == "rs" => vec![fs::read_to_string(&path).unwrap()],
            _ => Vec::new(),
        })
        .collect()
}

fn read_crate_sources() -> Vec<String> {
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

/// The multiset difference of `lines` and `excluded_lines`, sorted.
fn subtract_lines<'a>(lines: &'a [String], excluded_lines: &[String]) -> Vec<&'a String> {
    let mut difference = lines.iter().sorted().collect_vec();
    for line in excluded_lines {
        if let Ok(index) = difference.binary_search(&line) {
            difference.remove(index);
        }
    }
    difference
}

#[test]
fn serialized_names_match_golden_file() {
    let actual = read_crate_sources().iter().flat_map(|source| collect_names(source)).collect_vec();
    let expected = fs::read_to_string(GOLDEN_FILE).unwrap().lines().map(String::from).collect_vec();
    let (removed_lines, added_lines) =
        (subtract_lines(&expected, &actual), subtract_lines(&actual, &expected));
    assert!(
        removed_lines.is_empty(),
        "No type has these serialized names any more: {removed_lines:#?}\nNew lines: {added_lines:#?}\n\
         Keep each name with #[serde(rename)] or #[strum(serialize)]. If the change is compatible \
         with stored ledgers and API clients, delete the old line from {GOLDEN_FILE}."
    );
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(GOLDEN_FILE, actual.iter().sorted().join("\n") + "\n").unwrap();
    } else {
        assert!(
            added_lines.is_empty(),
            "Pin these new types with UPDATE_GOLDEN=1: {added_lines:#?}"
        );
    }
}

#[test]
fn metadata_keys_are_unchanged() {
    let source = read_crate_sources().concat();
    for literal in METADATA_KEY_LITERALS {
        assert!(source.contains(literal), "stored ledgers use the key {literal}");
    }
}

#[test]
fn collector_detects_serialized_renames_and_ignores_rust_renames() {
    let source = r#"
        #[derive(serde::Serialize, EnumString)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        enum Status { InProgress, Failed }
        fn respond() {
            #[derive(Serialize)]
            struct Row { row_count: u32, #[serde(skip)] cache: u32, #[serde(flatten)] rest: Rest }
        }"#;
    let expected = ["enum {in_progress, failed}", "struct {row_count, ..}"];
    assert_eq!(collect_names(source), expected);
    for (old_text, new_text, is_compatible) in [
        ("Status", "State", true),
        ("cache", "memo", true),
        ("rest", "extra", true),
        ("row_count", r#"#[serde(rename = "row_count")] count"#, true),
        ("Failed", r#"#[serde(rename = "failed")] #[strum(serialize = "failed")] Error"#, true),
        ("row_count", "count", false),
        ("Failed", "Error", false),
        ("Failed", r#"#[serde(rename = "failed")] Error"#, false),
        ("Failed", r#"#[strum(serialize = "failed")] Error"#, false),
        (r#"rename_all = "snake_case""#, r#"rename_all = "camelCase""#, false),
        (r#"rename_all = "snake_case""#, r#"rename_all = "snake_case", tag = "kind""#, false),
        ("#[serde(flatten)]", "", false),
    ] {
        let actual = collect_names(&source.replace(old_text, new_text));
        assert_eq!(actual == expected, is_compatible, "{old_text} to {new_text}: {actual:?}");
    }
}
