//! A panel builder: queries, units, colours and links.

use serde_json::{Value, json};

/// Grafana's names for units.
pub mod unit {
    pub const SECONDS: &str = "s";
    pub const SHARE: &str = "percentunit";
    pub const COUNT: &str = "short";
    pub const BYTES: &str = "bytes";
    pub const CU_SECONDS: &str = "si:CU-s";
    /// For milliseconds since the epoch.
    pub const TIME: &str = "dateTimeAsLocalNoDateIfToday";
    /// For milliseconds since the epoch.
    pub const AGO: &str = "dateTimeFromNow";
    pub const NONE: &str = "none";
}

pub fn build_datasource() -> Value {
    json!({"type": "prometheus", "uid": "${datasource}"})
}

/// A link to the Pipeline dashboard, with the names taken from the fields or labels of `source`.
pub fn build_pipeline_link(source: &str) -> Value {
    let url = format!(
        "/d/fabric-pipeline?var-workspace=${{{source}.workspace:percentencode}}\
         &var-pipeline=${{{source}.pipeline:percentencode}}\
         &${{datasource:queryparam}}&${{exporter:queryparam}}&${{__url_time_range}}"
    );
    json!({"title": "Pipeline dashboard", "url": url})
}

/// Maps the values 0, 1, 2... to the text and colour at that index of `states`.
pub fn build_value_mappings(states: &[(&str, &str)]) -> Value {
    let options = states.iter().enumerate().map(|(index, (text, colour))| {
        (index.to_string(), json!({"text": text, "color": colour, "index": index}))
    });
    json!([{"type": "value", "options": options.collect::<Value>()}])
}

/// One panel. `visuals` has a constructor for each kind.
pub struct Panel {
    pub(super) model: Value,
    /// The fields of each query target, other than its expression.
    target: Value,
}

impl Panel {
    pub(super) fn new(kind: &str, title: &str, description: &str, options: Value) -> Self {
        let model = json!({
            "type": kind, "title": title, "description": description, "datasource": build_datasource(),
            "options": options, "targets": [], "fieldConfig": {"defaults": {}, "overrides": []},
        });
        Self { model, target: Value::Null }.with_query_format("time_series", false)
    }

    /// Sets the result `format` of the panel's queries, and makes them instant queries if
    /// `is_instant`.
    pub(super) fn with_query_format(mut self, format: &str, is_instant: bool) -> Self {
        self.target = json!({
            "datasource": build_datasource(), "format": format, "instant": is_instant, "range": !is_instant,
        });
        self
    }

    pub fn add_query(mut self, legend: &str, expression: impl Into<String>) -> Self {
        let mut target = self.target.clone();
        target["refId"] = json!(char::from(b'A' + self.query_count() as u8));
        target["expr"] = json!(expression.into());
        target["legendFormat"] = json!(legend);
        push_item(&mut self.model["targets"], target);
        self
    }

    pub(super) fn query_count(&self) -> usize {
        self.model["targets"].as_array().unwrap().len()
    }

    /// Sets the field default `key` to `value`.
    pub fn with_default(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.model["fieldConfig"]["defaults"][key] = value.into();
        self
    }

    /// Sets properties of the field or series with that `name`.
    pub fn with_override(mut self, name: &str, properties: &[(&str, Value)]) -> Self {
        let properties: Vec<_> =
            properties.iter().map(|(id, value)| json!({"id": id, "value": value})).collect();
        let rule = json!({"matcher": {"id": "byName", "options": name}, "properties": properties});
        push_item(&mut self.model["fieldConfig"]["overrides"], rule);
        self
    }

    /// Gives each named series its colour.
    pub fn with_colours(self, colours: &[(&str, &str)]) -> Self {
        colours.iter().fold(self, |panel, (name, colour)| {
            panel.with_override(name, &[("color", json!({"mode": "fixed", "fixedColor": colour}))])
        })
    }

    /// Orders the series by `names` instead of alphabetically.
    pub fn with_series_order(mut self, names: &[&str]) -> Self {
        let order: Value = ["Time"].iter().chain(names).copied().zip(0..).collect();
        self.model["transformations"] = json!([
            {"id": "joinByField", "options": {"mode": "outer"}},
            {"id": "organize", "options": {"indexByName": order}},
        ]);
        self
    }

    /// Changes from green to `colour` at `limit`.
    pub fn with_threshold(self, limit: f64, colour: &str) -> Self {
        let steps = json!([{"color": "green", "value": null}, {"color": colour, "value": limit}]);
        self.with_default("thresholds", json!({"mode": "absolute", "steps": steps}))
    }

    /// Replaces "No data" with `text`.
    pub fn with_empty_text(self, text: &str) -> Self {
        self.with_default("noValue", text)
    }

    /// Adds a query by pipeline. Each series links to its Pipeline dashboard.
    pub fn add_pipeline_query(self, expression: impl Into<String>) -> Self {
        self.add_query("{{workspace}} / {{pipeline}}", expression)
            // Without a display name, Grafana omits the label of a single bar.
            .with_default("displayName", "${__field.labels.workspace} / ${__field.labels.pipeline}")
            .with_default("links", json!([build_pipeline_link("__field.labels")]))
    }
}

impl From<Panel> for Value {
    fn from(panel: Panel) -> Self {
        panel.model
    }
}

fn push_item(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}
