//! The result of parsing each accepted spelling of a configuration.

use std::fs;

use fabric_latency_exporter::config::{Config, RunSourceMode};
use fabric_latency_exporter::model::policy::{
    CompletionRequirement, DeadlineRule, DueTime, MaintenanceSchedule,
};
use fabric_latency_exporter::model::{
    Pipeline, PipelineId, PipelineKey, Seconds, SeriesMode, Workspace, WorkspaceId,
};
use jiff::Timestamp;
use jiff::civil::{date, time};
use uuid::Uuid;

const ID: Uuid = Uuid::from_u128(0xabcdef);

fn parse_config(yaml: &str) -> Config {
    Config::from_yaml(yaml).unwrap()
}

fn parse_deadline(keys: &str) -> DeadlineRule {
    parse_config(&format!("deadlines: [{{pipeline: p, {keys}}}]")).deadlines.remove(0)
}

fn is_monitored(config: &Config, name: &str) -> bool {
    config.find_workspace_settings(WorkspaceId(ID), name).is_some()
}

fn build_finance_pipeline(pipeline: &str) -> (Workspace, Pipeline) {
    let workspace = Workspace {
        id: WorkspaceId(Uuid::nil()),
        name: "Finance".into(),
        label: "Finance".into(),
        capacity: None,
        counting_from: Timestamp::UNIX_EPOCH,
        discovered_at: None,
        history_gaps: 0,
    };
    let pipeline = Pipeline {
        key: PipelineKey(1),
        id: PipelineId(ID),
        workspace: workspace.id,
        name: pipeline.into(),
        label: pipeline.into(),
        deleted_at: None,
        series: SeriesMode::Dedicated,
        listed_at: None,
        last_success: None,
        last_end: None,
        last_duration: None,
        last_layers: None,
        running_since: None,
    };
    (workspace, pipeline)
}

#[test]
fn times_zones_and_days_accept_common_spellings() {
    for by in ["6:00", "06:00", "'06:00:00'", "6am", "6:00 AM"] {
        let due = DueTime::By { time: time(6, 0, 0, 0), starts: None };
        assert_eq!(parse_deadline(&format!("by: {by}")).due, due, "{by}");
    }
    for zone in ["Europe/London", "europe/london", "GMT Standard Time", "gmt standard time"] {
        let zone = parse_deadline(&format!("by: 6:00, timezone: {zone}")).timezone;
        assert_eq!(zone.iana_name(), Some("Europe/London"));
    }
    for zone in ["Pacific Standard Time (Mexico)", "E. Australia Standard Time", "UTC+12"] {
        let parse_zone =
            |zone: &str| parse_deadline(&format!("by: 6:00, timezone: {zone}")).timezone;
        assert_eq!(parse_zone(zone), parse_zone(&zone.to_lowercase()));
    }
    for days in ["[Saturday, SUN, Mon]", "[Weekends, mon]", "sat-mon", "'sat, sun, monday'"] {
        let rule = parse_deadline(&format!("by: 6:00, days: {days}, except: 2027-01-09"));
        // 4 January 2027 is a Monday.
        let due_days: Vec<_> = (4..=16).filter(|&day| rule.is_due_on(date(2027, 1, day))).collect();
        assert_eq!(due_days, [4, 10, 11, 16], "{days}");
    }
    let rule = parse_deadline("within: 1H 30Min, require: No-Failed-Activities");
    assert_eq!(rule.due, DueTime::Within(Seconds::from_minutes(90)));
    assert_eq!(rule.require, CompletionRequirement::NoFailedActivities);
}

#[test]
fn first_matching_workspace_entry_applies() {
    let config =
        parse_config("workspaces: [{name: '*-dev', exclude: yes}, {name: 'f*', source: REST}]");
    assert!(!is_monitored(&config, "finance-DEV") && !is_monitored(&config, "Sales"));
    let settings = config.find_workspace_settings(WorkspaceId(ID), "Finance").unwrap();
    assert_eq!((settings.rank, settings.source), (1, RunSourceMode::Rest));

    let exclusion_config = parse_config("workspaces: [{name: '*-dev', exclude: true}]");
    assert!(
        is_monitored(&exclusion_config, "Sales") && !is_monitored(&exclusion_config, "sales-dev")
    );
}

#[test]
fn personal_workspace_is_selected_only_by_name_or_id() {
    let is_listed = |entries: &str| {
        let config = parse_config(&format!("workspaces: [{entries}]"));
        config.find_workspace_settings(WorkspaceId(ID), "My workspace").unwrap().is_listed
    };
    assert_eq!(
        ["", "'*'", "My workspace", &ID.to_string()].map(is_listed),
        [false, false, true, true]
    );
}

#[test]
fn names_that_look_like_numbers_or_booleans_keep_their_text() {
    let config = parse_config("workspaces: [007, 1.10, true, \"Cafe\u{301}\"]");
    assert!(["007", "1.10", "True", "CAF\u{c9}"].iter().all(|name| is_monitored(&config, name)));
    assert!(!["7", "1.1", "Cafe"].iter().any(|name| is_monitored(&config, name)));
    assert!(is_monitored(&parse_config(&format!("workspaces: [{ID:X}]")), "anything"));

    // Multibyte text, anchors and tags before a scalar must not shift its source text.
    let yaml =
        "workspaces: [日本, 1e3, no, 0x1F, .inf, 1_000, +1, &a 007, *a, !!int '8', !x 09, 1e999]";
    let rules = parse_config(yaml).workspaces;
    let names: Vec<_> = rules.iter().map(|rule| rule.name.as_str()).collect();
    assert_eq!(names.join(" "), "日本 1e3 no 0x1F .inf 1_000 +1 007 007 8 09 1e999");

    let labelled_config = parse_config("workspaces: [{name: a, labels: {Cost_Centre: 0042}}]");
    assert_eq!(
        labelled_config.find_workspace_settings(WorkspaceId(ID), "a").unwrap().labels["Cost_Centre"],
        "0042"
    );
}

#[test]
fn matching_pipeline_entries_are_merged() {
    let config = parse_config(
        "pipelines:
          - {name: load_a, baseline_since: 2027-01-04, detailed: false}
          - {workspace: finance, name: 'load_*', detailed: true, maintenance: {days: sun}}
          - {workspace: Sales, name: '*', baseline_since: 2020-01-01}",
    );
    let [load_a, load_b] = ["load_a", "load_b"]
        .map(build_finance_pipeline)
        .map(|(workspace, pipeline)| config.resolve_pipeline_settings(&workspace, &pipeline));
    assert_eq!(
        (load_a.is_detailed, load_a.baseline_since),
        (false, "2027-01-04T00:00Z".parse().ok())
    );
    assert_eq!((load_b.is_detailed, load_b.baseline_since), (true, None));
    assert!(load_a.maintenance.contains("2027-01-10T12:00Z".parse().unwrap()));
}

#[test]
fn deadline_labels_are_unique_per_pipeline() {
    let config = parse_config(&format!(
        "deadlines:
          - &morning {{pipeline: load, by: 6:00, grace: 1m}}
          - {{<<: *morning, pipeline: {ID}, grace: 2m}}
          - {{<<: *morning, by: 18:00}}"
    ));
    let (workspace, pipeline) = build_finance_pipeline("Load");
    let rules =
        config.find_deadline_rules(&workspace, &pipeline).map(|rule| (rule.label(), rule.grace));
    let minute = Seconds::from_minutes(1);
    assert_eq!(rules.collect::<Vec<_>>(), [("6:00", minute), ("18:00", minute)]);
}

/// Asserts that `window` covers exactly the half-open interval from `start` to `end`.
#[track_caller]
fn assert_window(window: &str, start: &str, end: &str) {
    let (workspace, pipeline) = build_finance_pipeline("p");
    let config = parse_config(&format!("pipelines: [{{name: p, maintenance: [{{{window}}}]}}]"));
    let windows: MaintenanceSchedule =
        config.resolve_pipeline_settings(&workspace, &pipeline).maintenance;
    let [start, end] = [start, end].map(|text| text.parse::<Timestamp>().unwrap());
    let boundaries = [start - Seconds::new(1), start, end - Seconds::new(1), end];
    assert_eq!(boundaries.map(|instant| windows.contains(instant)), [false, true, true, false]);
}

#[test]
fn maintenance_windows_start_and_end_in_local_time() {
    assert_window("days_of_month: [-2, last]", "2028-02-28T00:00Z", "2028-03-01T00:00Z");
    assert_window("days_of_month: [-2, last]", "2027-02-27T00:00Z", "2027-03-01T00:00Z");
    assert_window("months: dec, timezone: Asia/Tokyo", "2027-11-30T15:00Z", "2027-12-31T15:00Z");
    assert_window("from: 1:00, to: 2:30", "2027-05-05T01:00Z", "2027-05-05T02:30Z");
    // Daylight saving time starts in London during this night.
    assert_window(
        "days: sat, from: 22:00, to: 4:00, timezone: Europe/London",
        "2027-03-27T22:00Z",
        "2027-03-28T03:00Z",
    );
    assert_window(
        "from: 6 Oct 2027 6pm, to: 'October 7, 2027'",
        "2027-10-06T18:00Z",
        "2027-10-08T00:00Z",
    );
    assert_window("from: 2027-03-06, to: 2027-03-07", "2027-03-06T00:00Z", "2027-03-08T00:00Z");
    assert_window(
        "from: 2027-07-01 18:00, to: 2027-07-02T06:00:00Z, timezone: Europe/Paris",
        "2027-07-01T16:00Z",
        "2027-07-02T06:00Z",
    );
}

#[test]
fn file_accepts_bom_utf16_and_crlf() {
    let text = "\u{feff}workspaces:\r\n  - name: Café\r\npoll:\r\n  settle:\u{a0}0s\r\n";
    let little_endian_bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big_endian_bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [text.as_bytes(), &little_endian_bytes, &big_endian_bytes] {
        fs::write(&file, bytes).unwrap();
        let config = Config::from_file(file.path()).unwrap();
        assert!(is_monitored(&config, "café") && !is_monitored(&config, "other"));
        assert_eq!(config.poll.settle, Seconds::ZERO);
    }
    fs::write(&file, b"workspaces: [Caf\xe9]").unwrap();
    assert!(Config::from_file(file.path()).unwrap_err().to_string().ends_with("save it as UTF-8"));
}

#[test]
fn optional_sources_are_enabled_by_default() {
    let sources = parse_config("sources: {spark_sessions: false, warehouse: }").sources;
    assert_eq!(
        (sources.spark_sessions, sources.warehouse, sources.activity_log),
        (false, true, true)
    );
}

#[test]
fn default_discovery_interval_scales_with_poll_interval() {
    let poll_settings = ["interval: 2s", "interval: 5m", "interval: 2s, discovery: 1h"];
    let discovery_intervals =
        poll_settings.map(|poll| parse_config(&format!("poll: {{{poll}}}")).poll.discovery);
    assert_eq!(discovery_intervals, [1, 15, 60].map(Seconds::from_minutes));
}

#[test]
fn default_stale_after_is_at_least_three_poll_intervals() {
    let stale_after_values = ["30s", "10m"].map(|interval| {
        let deadline = "deadlines: [{pipeline: load, within: 1h}]";
        parse_config(&format!("poll: {{interval: {interval}}}\n{deadline}")).deadlines[0]
            .stale_after
    });
    assert_eq!(stale_after_values, [5, 30].map(Seconds::from_minutes));
}
