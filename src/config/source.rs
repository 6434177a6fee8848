//! The sources of configuration: a YAML file, overridden by environment variables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use config::{ConfigError, Environment, Map, Source, Value, ValueKind};

use super::Error;
use super::file::SECTIONS;
use super::yaml::parse_yaml;

const ENV_PREFIX: &str = "FABRIC_EXPORTER_";
const MAX_FILE_MIB: u64 = 4;
/// Layers are merged under this key, so that the file's keys are not parsed as path expressions.
const ROOT_KEY: &str = "root";

pub(super) fn load_yaml_file(path: &Path) -> Result<Value, Error> {
    let name = path.display();
    let text = read_text_file(path).map_err(|message| Error::new(&name, message))?;
    parse_yaml(&text, &|line| format!("{name}:{line}"))
}

/// Decodes the file as UTF-8, or in the encoding of its byte-order mark.
pub(super) fn read_text_file(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > MAX_FILE_MIB << 20 {
        return Err(format!("is larger than the limit of {MAX_FILE_MIB} MiB; check the path"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err("is not UTF-8 text; save it as UTF-8".to_owned()),
    }
}

/// Overrides `poll.interval` in `file` with `FABRIC_EXPORTER_POLL__INTERVAL`, and so on.
pub(super) fn apply_environment(
    file: Value,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<Value, Error> {
    let overrides = collect_overrides(variables)?;
    // Merging discards the line numbers of mappings, and would hide a root that is not a mapping.
    if overrides.is_empty() || !matches!(file.kind, ValueKind::Table(_) | ValueKind::Nil) {
        return Ok(file);
    }
    let merged_config = config::Config::builder()
        .add_source(Layer(Map::from([(ROOT_KEY.to_owned(), file)])))
        .add_source(Layer(overrides))
        .build()
        .and_then(|merged_config| merged_config.cache.into_table());
    Ok(merged_config.map_err(convert_environment_error)?.shift_remove(ROOT_KEY).unwrap_or_default())
}

/// Returns the values of the variables that set a key, by path expression.
fn collect_overrides(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<Map<String, Value>, Error> {
    // Sorted by name, so that a list is set before a key in one of its entries.
    let variables: BTreeMap<String, String> = variables
        .into_iter()
        .map(|(name, text)| (name.to_string_lossy().into(), text.to_string_lossy().trim().into()))
        .filter(|(name, _): &(String, _)| name.starts_with(ENV_PREFIX))
        .collect();
    let environment = Environment::with_prefix(ENV_PREFIX)
        .prefix_separator("")
        .separator("__")
        .ignore_empty(true)
        .source(Some(variables.into_iter().collect()));
    let mut overrides = Map::new();
    for (key, value) in environment.collect().map_err(convert_environment_error)? {
        let name = format_variable_name(&key);
        if !key.contains('.') && !SECTIONS.contains(&key.as_str()) {
            // This is a flag, or is set by Kubernetes for a Service named `fabric-exporter`.
            let is_service_link = key.contains("_port") || key.contains("_service_");
            match key.split_once('_') {
                Some((section, key)) if SECTIONS.contains(&section) && !is_service_link => {
                    let expected_name = format_variable_name(&format!("{section}.{key}"));
                    return Err(Error::new(
                        name,
                        format!("needs two underscores; write {expected_name}"),
                    ));
                }
                _ => continue,
            }
        }
        let segments = key.split('.').map(|segment| match segment.parse::<u8>() {
            Ok(index) => format!("[{index}]"),
            Err(_) => format!(".{segment}"),
        });
        let value = match value.to_string() {
            text if text.starts_with(['[', '{']) => parse_yaml(&text, &|_| name.clone())?,
            text => Value::new(Some(&name), text),
        };
        overrides.insert(format!("{ROOT_KEY}{}", segments.collect::<String>()), value);
    }
    Ok(overrides)
}

fn format_variable_name(key: &str) -> String {
    format!("{ENV_PREFIX}{}", key.replace('.', "__").to_uppercase())
}

fn convert_environment_error(error: ConfigError) -> Error {
    Error::new("environment variables", error)
}

/// Values by path expression. Each is merged over the previous layers.
#[derive(Clone, Debug)]
struct Layer(Map<String, Value>);

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        Ok(self.0.clone())
    }
}
