//! The routes and their handlers.

use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use super::error::PageError;
use super::overview::OverviewPage;
use super::pipeline::PipelinePage;
use super::request::{JSON_SUFFIX, RequestContext, SharedState};
use super::run::{EvidenceErrors, RunPage};
use super::runbooks::RunbooksPage;
use crate::config::Config;
use crate::ledger::{Ledger, ReadTransaction};
use crate::model::{AGGREGATED_LABEL, Clock, NO_PIPELINE_LABEL, Pipeline, RunId};
use crate::query::overview::{ListQuery, Overview, PipelineStatus};
use crate::query::{
    DetectorSource, LoadError, PipelineView, RunDataSource, RunView, load_run_data,
};
use crate::state::AppState;

/// The dependencies of the page handlers.
#[derive(Clone)]
pub struct PagesState {
    /// The current configuration.
    pub config: watch::Receiver<Arc<Config>>,
    pub ledger: Ledger,
    /// The latest alert snapshot and source health.
    pub app_state: AppState,
    pub clock: Clock,
    /// The path prefix of every link: empty, or a path such as `/fabric`.
    pub prefix: Arc<str>,
}

/// Builds the router for every page and its JSON. Any other path gets a 404.
pub fn build_router(state: PagesState) -> Router {
    Router::new()
        .route("/", get(handle_overview))
        .route("/index.json", get(handle_overview))
        .route("/pipeline", get(handle_pipeline_lookup))
        .route("/pipeline.json", get(handle_pipeline_lookup))
        .route("/pipelines/{id}", get(handle_pipeline))
        .route("/runs/{id}", get(handle_run))
        .route("/runbooks", get(handle_runbooks))
        .fallback(async |request: RequestContext| {
            request.finish_response(Err(PageError::PageNotFound))
        })
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .with_state(SharedState::new(state))
}

type QueryResult<T> = Result<Query<T>, QueryRejection>;
type PathResult = Result<Path<String>, PathRejection>;

async fn handle_overview(request: RequestContext, query: QueryResult<ListQuery>) -> Response {
    #[derive(Serialize)]
    struct JsonResponse<'a> {
        simulated: bool,
        reload_refused: bool,
        #[serde(flatten)]
        view: &'a Overview,
    }

    let handle_request = |request: &RequestContext, transaction: &ReadTransaction| {
        let (Query(query), PagesState { app_state, clock, .. }) = (query?, request.state());
        if let Ok(id) = query.search.trim().parse::<RunId>()
            && !request.is_json
            && transaction.find_run(id)?.is_some()
        {
            return Ok(build_redirect(&request.layout.build_run_url(&id)));
        }
        let snapshot = app_state.alerts().unwrap_or_default();
        let view = &Overview::from_ledger(
            transaction,
            &snapshot,
            &app_state.health(),
            &query,
            clock.now(),
        )?;
        let (layout, reload_refused) = (&request.layout, app_state.has_failed_reload());
        let json_body = JsonResponse { simulated: layout.simulated, reload_refused, view };
        request.render_response(&json_body, || OverviewPage {
            layout,
            view,
            query: &query,
            reload_refused,
        })
    };
    request.respond_from_ledger(handle_request).await
}

#[derive(Deserialize)]
struct PipelineLabels {
    #[serde(default)]
    workspace: String,
    #[serde(default)]
    pipeline: String,
}

/// Redirects to the pipeline with the given metric labels. Alerts have no pipeline ID.
async fn handle_pipeline_lookup(
    request: RequestContext,
    labels: QueryResult<PipelineLabels>,
) -> Response {
    let handle_request = |request: &RequestContext, transaction: &ReadTransaction| {
        let Query(labels) = labels?;
        match find_pipeline(transaction, &labels)? {
            Some(pipeline) => {
                let suffix = if request.is_json { JSON_SUFFIX } else { "" };
                Ok(build_redirect(&(request.layout.build_pipeline_url(&pipeline.id) + suffix)))
            }
            // These label values aggregate a workspace.
            None if matches!(&*labels.pipeline, "" | AGGREGATED_LABEL | NO_PIPELINE_LABEL)
                && !request.is_json =>
            {
                Ok(build_redirect(&request.layout.build_search_url(&labels.workspace)))
            }
            None => Err(PageError::PipelineNotFound(format!(
                "{} / {}",
                labels.workspace, labels.pipeline
            ))),
        }
    };
    request.respond_from_ledger(handle_request).await
}

/// Labels are case-insensitively unique among existing pipelines, so those are preferred to deleted
/// ones.
fn find_pipeline(
    transaction: &ReadTransaction,
    labels: &PipelineLabels,
) -> Result<Option<Pipeline>, PageError> {
    let (workspace_label, pipeline_label) =
        (labels.workspace.to_lowercase(), labels.pipeline.to_lowercase());
    let mut workspaces = transaction.list_workspaces()?.into_iter();
    let workspace = workspaces.find(|workspace| workspace.label.to_lowercase() == workspace_label);
    let Some(workspace) = workspace else { return Ok(None) };
    let pipelines = transaction.list_workspace_pipelines(workspace.id)?.into_iter();
    let matching_pipelines =
        pipelines.filter(|pipeline| pipeline.label.to_lowercase() == pipeline_label);
    Ok(matching_pipelines.max_by_key(|pipeline| pipeline.deleted_at.unwrap_or(Timestamp::MAX)))
}

#[derive(Deserialize)]
struct PageCursor {
    before: Option<Timestamp>,
}

async fn handle_pipeline(
    request: RequestContext,
    id: PathResult,
    cursor: QueryResult<PageCursor>,
) -> Response {
    #[derive(Serialize)]
    struct JsonResponse<'a> {
        #[serde(flatten)]
        view: &'a PipelineView,
        #[serde(flatten)]
        pipeline_status: &'a PipelineStatus,
    }

    let handle_request = |request: &RequestContext, transaction: &ReadTransaction| {
        let (id, Query(PageCursor { before })) = (extract_id(id)?, cursor?);
        let build_not_found_error = || PageError::PipelineNotFound(id.clone());
        let pipeline =
            transaction.find_pipeline_by_id(id.parse().map_err(|_| build_not_found_error())?)?;
        let pipeline = pipeline.ok_or_else(build_not_found_error)?;
        let PagesState { app_state, clock, .. } = request.state();
        // One snapshot serves both views, so that they quote the same regression.
        let snapshot = app_state.alerts();
        let detector = DetectorSource::from_snapshot(snapshot.as_deref());
        let view = PipelineView::load_from_ledger(
            transaction,
            &request.config(),
            &pipeline,
            before,
            detector,
        )?;
        let view = &view.ok_or_else(build_not_found_error)?;
        let snapshot = snapshot.unwrap_or_default();
        let pipeline_status = &PipelineStatus::from_ledger(transaction, &snapshot, &pipeline)?;
        let (layout, now) = (&request.layout, clock.now());
        request.render_response(&JsonResponse { view, pipeline_status }, || PipelinePage {
            layout,
            view,
            pipeline_status,
            before,
            now,
        })
    };
    request.respond_from_ledger(handle_request).await
}

async fn handle_run(request: RequestContext, id: PathResult) -> Response {
    let handle_request = async |request: Arc<RequestContext>| {
        let (id, config, state) = (extract_id(id)?, request.config(), request.state());
        let build_not_found_error = || PageError::RunNotFound(id.clone());
        let source = RunDataSource::Ledger {
            ledger: &state.ledger,
            run: id.parse().map_err(|_| build_not_found_error())?,
            snapshot: state.app_state.alerts(),
        };
        let run_data = load_run_data(source, &config).await.map_err(|error| match error {
            LoadError::RunNotStored(_) => build_not_found_error(),
            LoadError::Ledger(error) => error.into(),
            error => PageError::from_internal(error),
        })?;
        let render_page = move || {
            let view = RunView::new(&run_data, &config.cost);
            let errors = EvidenceErrors::new(&view, &config, &request.state().app_state.health());
            request.render_response(&view, || RunPage::new(&request.layout, &view, &errors))
        };
        tokio::task::spawn_blocking(render_page).await?
    };
    request.respond_limited(handle_request).await
}

async fn handle_runbooks(mut request: RequestContext) -> Response {
    request.layout.json_url = None;
    request.finish_response(request.render_response(&(), || RunbooksPage::new(&request.layout)))
}

/// Returns the ID in the path, without the JSON suffix.
fn extract_id(id: PathResult) -> Result<String, PageError> {
    let Path(id) = id?;
    Ok(id.trim_suffix(JSON_SUFFIX).to_owned())
}

fn build_redirect(location: &str) -> Response {
    Redirect::temporary(location).into_response()
}
