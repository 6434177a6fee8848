//! The JSON Schema of the configuration file, for editors.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::{Transform, transform_subschemas};
use serde_json::{Value, json};

use super::file::ConfigFile;

/// Returns the contents of `config/schema.json`.
pub fn generate_json_schema() -> String {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<ConfigFile>();
    ShorthandTransform.transform(&mut schema);
    // A workspace entry may be just a name.
    if let Some(Value::Array(forms)) = schema.pointer_mut("/properties/workspaces/anyOf")
        && let Some(entry) = forms.first_mut().and_then(|list| list.get_mut("items"))
    {
        *entry = json!({ "anyOf": [entry.take(), { "type": ["string", "number", "boolean"] }] });
    }
    format!("{:#}\n", schema.as_value())
}

/// Adds the shorthand forms that the deserializer accepts.
struct ShorthandTransform;

impl Transform for ShorthandTransform {
    fn transform(&mut self, schema: &mut Schema) {
        transform_subschemas(self, schema);
        // Defaults would be serialized in their internal form, such as `60.0` for `60s`.
        schema.remove("default");
        // A list may be null, one item or a comma-separated string.
        if let Some(item) = schema.remove("items") {
            schema.remove("type");
            let forms =
                json!([{ "type": "array", "items": item }, item, { "type": ["string", "null"] }]);
            schema.insert("anyOf".to_owned(), forms);
        } else if schema.get("type") == Some(&json!("object")) && schema.get("required").is_none() {
            schema.insert("type".to_owned(), json!(["object", "null"]));
        }
    }
}
