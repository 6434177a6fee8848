//! The exact error message for each kind of invalid configuration.

use fabric_latency_exporter::config::Config;

fn get_error_message(yaml: &str) -> String {
    Config::from_yaml(yaml).unwrap_err().to_string()
}

/// Pairs of lines: YAML, then the expected message.
const ERROR_CASES: &str = r#"
poll: {intervall: 5s}
poll.intervall: unknown key; did you mean `interval`? The keys here are: interval, settle, discovery, history
poll: {interval: 30}
poll.interval: "30" is not a duration; give a number and a unit, as in 30s, 5m, 2h or 90d
poll: {interval: 0s}
poll.interval: "0s" is out of range; give from 10ms to 1day
poll: {interval: [1s]}
poll.interval: expected one value, not a list or a mapping
poll: {interval 30s}
poll.interval 30s: unknown key; did you mean `interval`? The keys here are: interval, settle, discovery, history
sources: {warehouse: maybe}
sources.warehouse: "maybe" is neither true nor false
poll: {settle: {}}
poll.settle: expected one value, not a list or a mapping
poll: 30s
poll: expected settings, each as `key: value`
storage: {retention: 3M}
storage.retention: "3M" could be minutes or months; write `m`, or days as `d`
metrics: {max_detailed_pipelines: -1}
metrics.max_detailed_pipelines: "-1" is not valid; give a number from 0 to 1000000
cost: {orchestration: NaN}
cost.orchestration: "NaN" is not valid; give a number from 0 to 1000
fabric: {api_url: "http://api.example.com"}
fabric.api_url: plain http is allowed only on loopback, since it carries tokens; use https
auth: {authority: "http://127.0.0.1:8080"}
auth.authority: must begin with https://, even on loopback
fabric: {api_url: api.example.com}
fabric.api_url: is not a URL; write it in full, beginning with https://
fabric: {api_url: "https://me:hunter2@api.example.com"}
fabric.api_url: must not contain a user, a password or a query; set credentials in `auth`
fabric: {trusted_hosts: ["https://example.com"]}
fabric.trusted_hosts: is not a host; write kusto.example.com or *.example.com, with no scheme or port
auth: {method: token_file}
auth.method: needs `auth.token_file`; give the path to the token
capacity: {uri: "https://example.com", database: d}
capacity.table: is missing; give the table of capacity events
workspaces: [{name: A, source: kusto}]
workspaces[0] (A).source: "kusto" is not one of: auto, monitoring, rest
workspaces: [{name: A, exclude: maybe}]
workspaces[0] (A).exclude: "maybe" is neither true nor false
workspaces: [{name: A, labels: {cost-centre: 1}}]
workspaces[0] (A).labels.cost-centre: is not a label name; use a to z, digits and `_`, beginning with a letter
workspaces: [{name: A, labels: {severity: high}}]
workspaces[0] (A).labels.severity: is a label that the metrics or alerts already use; try `team_severity`
workspaces: [{name: *-dev}]
not valid YAML at column 21: unknown anchor; put a name that begins with * in quotes
poll: {settle: 1s, settle: 2s}
not valid YAML at column 20: "settle" is set twice; keep one
deadlines: [{pipeline: p, by: "25:00"}]
deadlines[0] (p).by: "25:00" is not a time of day; write it as 06:00, up to 23:59
deadlines: [{pipeline: p, by: 6:00, timezone: Europe/Londn}]
deadlines[0] (p).timezone: "Europe/Londn" is not a time zone; did you mean Europe/London? Give an IANA name, as in Europe/London, or a Windows one, as in GMT Standard Time
deadlines: [{pipeline: p, by: 6:00, days: [funday]}]
deadlines[0] (p).days: "funday" is not a day; write mon, tue, wed, thu, fri, sat, sun or mon-fri
deadlines: [{pipeline: p, by: 6:00, days: []}]
deadlines[0] (p).days: is empty; name some, or leave it out for all
deadlines: [{pipeline: p, by: 6:00, except: [01/02/27]}]
deadlines[0] (p).except: "01/02/27" is not a date; write year-month-day, as in 2027-12-25
deadlines: [{pipeline: p}]
deadlines[0] (p).by: is missing; give `by: "06:00"` or `within: 45m`
deadlines: [{pipeline: p, by: 6:00, within: 1h}]
deadlines[0] (p).within: cannot be combined with `by`; keep one, or define two deadlines
deadlines: [{pipeline: p, within: 1h, starts: 5:00}]
deadlines[0] (p).starts: requires `by`; `within` counts from each scheduled time
deadlines: [{by: 6:00}]
deadlines[0].pipeline: is missing; give a pipeline's name, a glob or an id
deadlines: [{pipeline: "load_*", by: 6:00}, {pipeline: LOAD_a, by: 6:00}]
deadlines[1] (LOAD_a).name: would give the same series as deadlines[0] (load_*), deadline="6:00"; give each its own `name`
deadlines: [{pipeline: a, by: 6:00}, {pipeline: b, by: 6:00}, {pipeline: A, by: 7:00, name: "6:00"}]
deadlines[2] (A).name: would give the same series as deadlines[0] (a), deadline="6:00"; give each its own `name`
pipelines: [{name: p, maintenance: [{from: 22:00}]}]
pipelines[0] (p).maintenance[0].from: and `to` go together; give two dates, two times of day, or only the days
pipelines: [{name: p, maintenance: [{from: 2027-02-03, to: 2027-02-01}]}]
pipelines[0] (p).maintenance[0].from: must come before `to`
pipelines: [{name: p, maintenance: [{days_of_month: [0]}]}]
pipelines[0] (p).maintenance[0].days_of_month: "0" is not a day of the month; give 1 to 31, or -1 for the last, and so on
"#;

#[test]
fn each_error_names_its_origin_key_and_fix() {
    let lines: Vec<_> = ERROR_CASES.trim().lines().collect();
    for pair in lines.chunks(2) {
        assert_eq!(get_error_message(pair[0]), format!("config:1: {}", pair[1]), "for {}", pair[0]);
    }
}

#[test]
fn errors_are_reported_together_with_line_numbers() {
    let yaml =
        "poll:\n  interval: soon\nstorge:\n  path: x\ndeadlines:\n  - pipeline: p\n    by: 6";
    let message = get_error_message(yaml);
    let mut origins: Vec<_> = message.lines().map(|line| &line[..8]).collect();
    origins.sort_unstable();
    assert_eq!(origins, ["config:2", "config:3", "config:7"], "{message}");
}

#[test]
fn errors_in_one_list_keep_their_indexes_and_do_not_cascade() {
    let message = get_error_message(
        "deadlines:
          - {by: 6:00}
          - {pipeline: a, by: noon, grace: long, days: 'funday, mon'}
          - {pipeline: b, by: 6:00}
          - {pipeline: b, by: 6:00}
          - {pipeline: c}",
    );
    let keys: Vec<_> = message
        .lines()
        .map(|line| line.split(": ").take(2).collect::<Vec<_>>().join(" "))
        .collect();
    let expected = [
        "config:2 deadlines[0].pipeline",
        "config:3 deadlines[1] (a).by",
        "config:3 deadlines[1] (a).grace",
        "config:3 deadlines[1] (a).days",
        "config:5 deadlines[3] (b).name",
        "config:6 deadlines[4] (c).by",
    ];
    assert_eq!(keys, expected, "{message}");
    assert!(message.contains("the same series as deadlines[2] (b)"), "{message}");
}

#[test]
fn second_document_is_rejected_unless_empty() {
    assert!(get_error_message("poll: {}\n---\ncost: {}").starts_with("config:3: not valid YAML"));
    for yaml in ["", "# comment", "---\npoll: {}\n---\n", "---\n---\ncapacity: {}\n..."] {
        Config::from_yaml(yaml).unwrap();
    }
}

#[test]
fn exponential_alias_expansion_and_deep_nesting_are_rejected() {
    let build_level =
        |depth: u32| format!("k{depth}: &k{depth} [{}]\n", format!("*k{}, ", depth - 1).repeat(10));
    let aliases: String = (1..12).map(build_level).collect();
    assert!(get_error_message(&format!("k0: &k0 x\n{aliases}")).contains("past the limit"));
    assert!(get_error_message(&"- ".repeat(10_000)).contains("past the limit"));
}

#[test]
fn secrets_are_omitted_from_errors_and_debug_output() {
    assert!(!get_error_message("auth: {client_secret: hunter2}").contains("hunter2"));
    assert!(!get_error_message("fabric: {proxy: 'socks://me:hunter2@proxy'}").contains("hunter2"));
    let config = Config::from_yaml("fabric: {proxy: 'http://me:hunter2@proxy:3128'}").unwrap();
    assert!(!format!("{config:?}").contains("hunter2"));
    assert_eq!(config.fabric.proxy.unwrap().as_url().password(), Some("hunter2"));
}
