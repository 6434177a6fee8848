//! Constructors for each panel type.

use serde_json::{Value, json};

use super::panel::{Panel, build_pipeline_link, unit};

fn build_latest_reducer() -> Value {
    json!({"calcs": ["lastNotNull"], "values": false})
}

fn build_legend(is_visible: bool) -> Value {
    json!({"showLegend": is_visible, "displayMode": "list", "placement": "bottom", "calcs": []})
}

fn build_constant_threshold(colour: &str) -> Value {
    json!({"mode": "absolute", "steps": [{"color": colour, "value": null}]})
}

/// A single current value.
pub fn build_stat(
    title: &str,
    description: &str,
    unit: &str,
    expression: impl Into<String>,
) -> Panel {
    let options = json!({
        "reduceOptions": build_latest_reducer(), "orientation": "auto", "colorMode": "value", "graphMode": "none",
        "justifyMode": "auto", "textMode": "value", "wideLayout": true,
        "showPercentChange": false, "percentChangeColorMode": "standard",
    });
    (Panel::new("stat", title, description, options).with_query_format("time_series", true))
        .with_default("unit", unit)
        .with_default("color", json!({"mode": "thresholds"}))
        .with_default("thresholds", build_constant_threshold("text"))
        .with_empty_text("Unknown")
        .add_query(title, expression)
}

/// Current values as bars.
pub fn build_bar_gauge(title: &str, description: &str, unit: &str) -> Panel {
    let options = json!({
        "reduceOptions": build_latest_reducer(), "orientation": "horizontal", "displayMode": "basic",
        "valueMode": "text", "namePlacement": "left", "showUnfilled": true, "sizing": "manual",
        "minVizWidth": 8, "minVizHeight": 16, "maxVizHeight": 28, "legend": build_legend(false),
    });
    (Panel::new("bargauge", title, description, options).with_query_format("time_series", true))
        .with_default("unit", unit)
        .with_default("min", 0)
        .with_default("color", json!({"mode": "fixed", "fixedColor": "blue"}))
}

/// Lines over time.
pub fn build_graph(title: &str, description: &str, unit: &str) -> Panel {
    let options =
        json!({"legend": build_legend(true), "tooltip": {"mode": "multi", "sort": "desc"}});
    let line_style = json!({
        "drawStyle": "line", "lineInterpolation": "stepAfter", "lineWidth": 2, "showPoints": "auto",
    });
    Panel::new("timeseries", title, description, options)
        .with_default("unit", unit)
        .with_default("min", 0)
        .with_default("color", json!({"mode": "palette-classic"}))
        .with_default("custom", line_style)
}

/// Stacked areas over time.
pub fn build_stacked_graph(title: &str, description: &str, unit: &str) -> Panel {
    let area_style = json!({
        "drawStyle": "line", "lineInterpolation": "stepAfter", "lineWidth": 0, "fillOpacity": 90,
        "showPoints": "never", "stacking": {"mode": "normal", "group": "A"},
    });
    build_graph(title, description, unit).with_default("custom", area_style)
}

/// A histogram's cumulative buckets over time.
pub fn build_heatmap(title: &str, description: &str, unit: &str, buckets: String) -> Panel {
    let options = json!({
        "calculate": false, "cellGap": 1, "showValue": "never", "filterValues": {"le": 0.01},
        "color": {
            "mode": "scheme", "scheme": "Blues", "fill": "blue", "steps": 32, "exponent": 0.5,
            "reverse": false, "min": 0,
        },
        "rowsFrame": {"layout": "le"}, "yAxis": {"unit": unit}, "cellValues": {"decimals": 0},
        "exemplars": {"color": "red"}, "legend": {"show": false}, "tooltip": {"mode": "single"},
    });
    let mut panel =
        Panel::new("heatmap", title, description, options).with_query_format("heatmap", false);
    panel.model["maxDataPoints"] = json!(120);
    panel.with_default("unit", unit::COUNT).add_query("{{le}}", buckets)
}

/// States over time, displayed through `mappings`.
pub fn build_state_timeline(title: &str, description: &str, mappings: Value) -> Panel {
    let options = json!({
        "legend": build_legend(true), "tooltip": {"mode": "single", "sort": "none"},
        "mergeValues": true, "rowHeight": 0.8, "showValue": "auto", "perPage": 12,
    });
    Panel::new("state-timeline", title, description, options)
        .with_default("unit", unit::NONE)
        .with_default("color", json!({"mode": "fixed", "fixedColor": "text"}))
        .with_default("mappings", mappings)
        .with_default("custom", json!({"fillOpacity": 80, "lineWidth": 0}))
}

/// A table of current values, with one row per label set.
pub struct TableBuilder {
    panel: Panel,
    /// Each column's field and heading.
    columns: Vec<(String, &'static str)>,
}

fn build_cell_options(kind: &str) -> Value {
    json!({"type": kind})
}

impl TableBuilder {
    /// A table that begins with a column for each of `labels`.
    pub fn new(title: &str, description: &str, labels: &[&'static str]) -> Self {
        let options = json!({"showHeader": true, "frameIndex": 0, "cellHeight": "sm"});
        let column_style = json!({
            "align": "auto", "inspect": false, "minWidth": 90, "cellOptions": build_cell_options("auto"),
        });
        let panel = (Panel::new("table", title, description, options)
            .with_query_format("table", true))
        .with_default("unit", unit::NONE)
        .with_default("thresholds", build_constant_threshold("text"))
        .with_default("custom", column_style);
        Self { panel, columns: labels.iter().map(|&label| (label.to_owned(), label)).collect() }
    }

    /// Adds a query that only gives labels.
    pub fn add_label_query(mut self, expression: impl Into<String>) -> Self {
        self.panel = self.panel.add_query("", expression);
        self
    }

    /// Adds a column of values.
    pub fn add_value_column(
        self,
        heading: &'static str,
        unit: &str,
        expression: impl Into<String>,
    ) -> Self {
        self.add_column(heading, &[("unit", json!(unit))], expression.into())
    }

    /// Adds a column of states, displayed through `mappings`, and sorts by it.
    pub fn add_state_column(
        mut self,
        heading: &'static str,
        mappings: Value,
        expression: String,
    ) -> Self {
        self.panel.model["options"]["sortBy"] = json!([{"displayName": heading, "desc": true}]);
        let properties = [
            ("mappings", mappings),
            ("custom.cellOptions", build_cell_options("color-background")),
        ];
        self.add_column(heading, &properties, expression)
    }

    fn add_column(
        mut self,
        heading: &'static str,
        properties: &[(&str, Value)],
        expression: String,
    ) -> Self {
        let ref_id = char::from(b'A' + self.panel.query_count() as u8);
        self.columns.push((format!("Value #{ref_id}"), heading));
        self.panel = self.panel.add_query("", expression).with_override(heading, properties);
        self
    }

    /// Links `pipeline` to its dashboard, and adds a column that leads to the exporter's page.
    pub fn with_pipeline_links(mut self) -> Self {
        let url = "${exporter:raw}/pipelines/${__value.raw}";
        let link_text_mappings =
            json!([{"type": "regex", "options": {"pattern": ".+", "result": {"text": "open"}}}]);
        let page_links =
            json!([{"title": "Runs on the exporter", "url": url, "targetBlank": true}]);
        self.columns.push(("pipeline_id".to_owned(), "runs"));
        self.panel = (self.panel)
            .with_override("pipeline", &[("links", json!([build_pipeline_link("__data.fields")]))])
            .with_override("runs", &[("links", page_links), ("mappings", link_text_mappings)]);
        self
    }

    pub fn build(mut self) -> Panel {
        if self.panel.query_count() == 1 {
            // Grafana only numbers the values of several queries.
            let values = self.columns.iter_mut().filter(|(field, _)| field == "Value #A");
            values.for_each(|(field, _)| *field = "Value".to_owned());
        }
        let iter_fields = || self.columns.iter().map(|(field, _)| field.as_str());
        let field_names: Value = iter_fields().collect();
        let renamed_columns =
            self.columns.iter().filter(|(field, heading)| field != heading).cloned();
        self.panel.model["transformations"] = json!([
            {"id": "merge", "options": {}},
            {"id": "filterFieldsByName", "options": {"include": {"names": field_names}}},
            {"id": "organize", "options": {
                "indexByName": iter_fields().zip(0..).collect::<Value>(),
                "renameByName": renamed_columns.collect::<Value>(),
            }},
        ]);
        self.panel
    }
}
