//! A dashboard builder: variables, links and panel layout.

use serde_json::{Value, json};

use super::panel::{Panel, build_datasource};

const TAG: &str = "fabric-latency-exporter";
const COLUMN_COUNT: u32 = 24;

pub struct DashboardBuilder {
    model: Value,
    variables: Vec<Value>,
    links: Vec<Value>,
    panels: Vec<Value>,
    next_y: u32,
}

/// How many values of a variable can be selected.
#[derive(Clone, Copy, PartialEq)]
pub enum SelectionMode {
    One,
    Many,
    /// One value that depends on other variables and is not displayed.
    Hidden,
}

impl DashboardBuilder {
    pub fn new(uid: &str, title: &str, description: &str, range: &str) -> Self {
        let model = json!({
            "uid": uid,
            "title": format!("Fabric / {title}"),
            "description": description,
            "tags": [TAG],
            "schemaVersion": 39,
            "editable": true,
            "graphTooltip": 1,
            "refresh": "1m",
            "time": {"from": format!("now-{range}"), "to": "now"},
            "timezone": "browser",
        });
        let datasource_variable = json!({
            "name": "datasource", "label": "Data source",
            "type": "datasource", "query": "prometheus",
        });
        Self {
            model,
            variables: vec![datasource_variable],
            links: Vec::new(),
            panels: Vec::new(),
            next_y: 0,
        }
    }

    /// Adds a variable that takes the values of the label of the same `name` in `series`.
    pub fn add_label_variable(
        mut self,
        name: &str,
        title: &str,
        series: &str,
        selection: SelectionMode,
    ) -> Self {
        let mut variable = json!({
            "name": name, "label": title, "type": "query", "datasource": build_datasource(),
            "query": format!("label_values({series}, {name})"),
            "refresh": 2, "sort": 5, "hide": if selection == SelectionMode::Hidden { 2 } else { 0 },
            "multi": selection == SelectionMode::Many, "includeAll": selection == SelectionMode::Many,
        });
        if selection == SelectionMode::Many {
            variable["allValue"] = json!(".*");
            variable["current"] = json!({"text": "All", "value": "$__all"});
        }
        self.variables.push(variable);
        self
    }

    /// Adds the variables for any number of workspaces, and of the pipelines that have `metric`.
    pub fn add_pipeline_variables(self, metric: &str) -> Self {
        let pipeline_series = format!(r#"{metric}{{workspace=~"$workspace"}}"#);
        self.add_label_variable(
            "workspace",
            "Workspace",
            "fabric_workspace_info",
            SelectionMode::Many,
        )
        .add_label_variable("pipeline", "Pipeline", &pipeline_series, SelectionMode::Many)
    }

    /// Adds the variable for the graphs' trailing window.
    pub fn add_window_variable(mut self) -> Self {
        let choices = ["1h", "6h", "1d", "7d"];
        self.variables.push(json!({
            "name": "window", "label": "Window", "type": "custom", "query": choices.join(","),
            "description": "Each point of a graph covers the runs that ended in this interval before it.",
            "current": {"text": "1d", "value": "1d"},
            "options": choices.map(|choice| json!({"text": choice, "value": choice, "selected": choice == "1d"})),
        }));
        self
    }

    /// Adds the variable for the exporter's address, and a link to its page at `path`.
    pub fn add_exporter_link(mut self, title: &str, path: &str) -> Self {
        let address = "http://localhost:10731";
        self.variables.push(json!({
            "name": "exporter", "label": "Exporter URL", "type": "textbox", "query": address,
            "description": "Base URL of the exporter, reachable from your browser, without a trailing slash.",
            "current": {"text": address, "value": address},
        }));
        self.links.push(json!({
            "type": "link", "title": title, "url": format!("${{exporter:raw}}{path}"),
            "icon": "external link", "tooltip": "", "tags": [],
            "asDropdown": false, "includeVars": false, "keepTime": false, "targetBlank": true,
        }));
        self
    }

    /// Adds a heading.
    pub fn add_heading(mut self, title: &str) -> Self {
        let row = json!({"type": "row", "title": title, "collapsed": false, "panels": []});
        self.add_panel(row, 0, COLUMN_COUNT, 1);
        self.next_y += 1;
        self
    }

    /// Adds panels side by side, sharing the width.
    pub fn add_row<const N: usize>(mut self, height: u32, panels: [Panel; N]) -> Self {
        let width = COLUMN_COUNT / N as u32;
        for (column, panel) in (0..).zip(panels) {
            self.add_panel(panel.into(), column * width, width, height);
        }
        self.next_y += height;
        self
    }

    fn add_panel(&mut self, mut panel: Value, x: u32, width: u32, height: u32) {
        panel["id"] = json!(self.panels.len() + 1);
        panel["gridPos"] = json!({"x": x, "y": self.next_y, "w": width, "h": height});
        self.panels.push(panel);
    }

    pub fn build(mut self) -> Value {
        self.model["templating"] = json!({"list": self.variables});
        self.model["links"] = json!(self.links);
        self.model["panels"] = json!(self.panels);
        self.model
    }
}
