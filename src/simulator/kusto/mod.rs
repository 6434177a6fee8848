//! The Eventhouse endpoint `/v2/rest/query`. Table rows are generated on demand.

mod capacity;
mod expression;
mod ingestion;
mod monitoring;
mod parse;
mod tables;
mod tokens;
mod value;

use axum::http::StatusCode;
use serde::{Deserialize, Serializer};
use serde_json::{Value, json};

use self::ingestion::Ingestion;
use self::monitoring::MonitoringSource;
use self::parse::Query;
use self::tables::Table;
use self::value::IngestedRow;
use super::response::{ApiError, ApiResult, RequestContext, build_kusto_error};
use super::tenant::Access;

/// The name of the database that contains capacity events.
pub const CAPACITY_DATABASE: &str = "Capacity events";
/// The table of event envelopes, with a `type` and a dynamic `data` column.
pub const CAPACITY_ENVELOPE_TABLE: &str = "CapacityEventsRaw";
/// The table of capacity summaries, with one column per member of `data`.
pub const CAPACITY_FLAT_TABLE: &str = "CapacitySummary";

const MAX_RESULT_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
struct QueryRequest {
    db: String,
    csl: String,
    #[serde(default)]
    properties: Value,
}

pub fn handle_query(context: &RequestContext) -> ApiResult {
    let build_bad_request = |detail: String| {
        ApiError::new_kusto(StatusCode::BAD_REQUEST, "General_BadRequest", &detail)
    };
    let convert_parse_error = |error: serde_json::Error| build_bad_request(error.to_string());
    let request: QueryRequest =
        serde_json::from_slice(context.body).map_err(convert_parse_error)?;
    let properties = match request.properties {
        Value::String(text) => serde_json::from_str(&text).map_err(convert_parse_error)?,
        properties => properties,
    };
    let parameters = properties["Parameters"].as_object().cloned().unwrap_or_default();
    let (source, tables) = resolve_database(context, &request.db)?;
    let query =
        parse::parse_query(&request.csl, &parameters, &tables).map_err(build_bad_request)?;
    let (rows, is_truncated) = execute_query(context, source, &query);
    Ok(format_frames(&query, &String::from_utf8_lossy(&rows), is_truncated))
}

/// Returns the monitoring source of the database `name`, if it has one, and its tables.
fn resolve_database<'a>(
    context: &RequestContext<'a>,
    name: &str,
) -> ApiResult<(Option<MonitoringSource<'a>>, Vec<Table>)> {
    if name == CAPACITY_DATABASE {
        return Ok((None, vec![Table::CapacityEnvelopes, Table::CapacitySummaries]));
    }
    let source = context.tenant.workspaces.iter().find_map(|workspace| {
        let mut databases = workspace.list_databases();
        let database =
            databases.find(|database| name == database.name || name.parse() == Ok(database.id));
        Some((workspace, database?))
    });
    let (status, code) = match source.map(|source| (source, source.0.access)) {
        Some((source, Access::Open)) => {
            let mut tables = vec![Table::JobEvents];
            tables.extend(context.tenant.behavior.activity_log.then_some(Table::ActivityLog));
            tables.extend(source.0.warehouse.map(|_| Table::WarehouseExecutions));
            return Ok((Some(source), tables));
        }
        Some((_, Access::Paused)) => (StatusCode::NOT_FOUND, "CapacityNotActive"),
        Some(_) => (StatusCode::FORBIDDEN, "Forbidden"),
        None => (StatusCode::NOT_FOUND, "EntityNotFound"),
    };
    Err(ApiError::new_kusto(status, code, &format!("{code}: database '{name}' cannot be read")))
}

/// Returns the result rows as JSON, each followed by a comma, and whether a limit truncated them.
fn execute_query(
    context: &RequestContext,
    source: Option<MonitoringSource>,
    query: &Query,
) -> (Vec<u8>, bool) {
    let (mut json_rows, mut row_count, mut is_truncated) = (Vec::new(), 0, false);
    let mut max_key = None;
    let mut write_row = |ingested_row: IngestedRow| {
        if let Some(key) = &query.top_by
            && query.filter.matches_row(ingested_row)
            && let value::Value::Time(time) = key.evaluate_row(ingested_row)
            && Some(time) > max_key
        {
            (max_key, row_count) = (Some(time), 0);
            json_rows.clear();
        }
        if row_count == query.row_limit || is_truncated || !query.filter.matches_row(ingested_row) {
            return;
        }
        is_truncated = row_count == context.tenant.behavior.kusto_row_limit
            || json_rows.len() > MAX_RESULT_BYTES;
        if !is_truncated {
            let cells =
                query.columns.iter().map(|column| column.expression.evaluate_row(ingested_row));
            serde_json::Serializer::new(&mut json_rows)
                .collect_seq(cells)
                .expect("cells are plain JSON");
            json_rows.push(b',');
            row_count += 1;
        }
    };
    let ingestion = &mut Ingestion { context, sink: &mut write_row };
    let period = ingestion.compute_event_range(
        query.filter.compute_time_bounds(context.tenant.behavior.ingestion_time),
    );
    match (source, query.table) {
        _ if query.row_limit == 0 => {}
        (None, table) => capacity::scan_capacity_events(ingestion, table, period),
        (Some(source), Table::WarehouseExecutions) => {
            monitoring::scan_queries(ingestion, source, period)
        }
        (Some(source), table) => monitoring::scan_run_events(ingestion, source, table, period),
    }
    (json_rows, is_truncated)
}

fn format_frames(query: &Query, rows: &str, is_truncated: bool) -> String {
    let build_column = |name: &str, kind: &str| json!({"ColumnName": name, "ColumnType": kind});
    let header = json!({"FrameType": "DataSetHeader", "IsProgressive": false, "Version": "v2.0"});
    let format_table = |id: u8, kind: &str, name: &str, columns: Value, rows: &str| {
        format!(
            r#"{{"FrameType":"DataTable","TableId":{id},"TableKind":"{kind}","TableName":"{name}","Columns":{columns},"Rows":[{rows}]}}"#
        )
    };
    let columns = json!([
        build_column("TableId", "int"),
        build_column("Key", "string"),
        build_column("Value", "dynamic")
    ]);
    let properties = format_table(
        0,
        "QueryProperties",
        "@ExtendedProperties",
        columns,
        r#"[1,"Visualization","{}"]"#,
    );
    let columns =
        query.columns.iter().map(|binding| build_column(&binding.name, binding.kind)).collect();
    let format_result = |rows| format_table(1, "PrimaryResult", "PrimaryResult", columns, rows);
    if is_truncated {
        let detail = "Query result set has exceeded the internal record count limit \
                      (E_QUERY_RESULT_SET_TOO_LARGE; 80DA0003).";
        let errors = json!([build_kusto_error("LimitsExceeded", detail)]);
        let result = format_result(&format!(r#"{rows}{{"OneApiErrors":{errors}}}"#));
        let completion_frame =
            r#""FrameType":"DataSetCompletion","HasErrors":true,"Cancelled":false"#;
        return format!(
            r#"[{header},{properties},{result},{{{completion_frame},"OneApiErrors":{errors}}}]"#
        );
    }
    let result = format_result(rows.trim_end_matches(','));
    let columns = json!([
        build_column("Level", "int"),
        build_column("LevelName", "string"),
        build_column("StatusCode", "int")
    ]);
    let kind = "QueryCompletionInformation";
    let completion = format_table(2, kind, kind, columns, r#"[4,"Info",0]"#);
    let completion_frame =
        r#"{"FrameType":"DataSetCompletion","HasErrors":false,"Cancelled":false}"#;
    format!("[{header},{properties},{result},{completion},{completion_frame}]")
}
